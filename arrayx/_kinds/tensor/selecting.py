"""PyTorch's ways to pick and to place elements by indices and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrayx._api.arguments.operands import as_array
from arrayx._api.extensions import torch_functions, torch_scatters
from arrayx._api.standard import creation, indexing, manipulation, searching
from arrayx._base.shapes import as_axis
from arrayx._core.array import Array
from arrayx._kinds import shorthands as shorthands
from arrayx._kinds.tensor.dialect import is_torch, promoted, result_type
from arrayx._kinds.tensor.table import FUNCTIONS, only_method, operation
from arrayx._prims.structure import gathering


def _vector(index: Any) -> Any:
    return index[None] if isinstance(index, Array) and not index.ndim else index


@operation()
def gather(input: Array, dim: int, index: Array, *, sparse_grad: bool = False) -> Array:
    """For each place in `index`, the element of `input` there, but at position `index` along `dim`."""
    return torch_functions.gather(input, dim, index)


@operation()
def index_select(input: Array, dim: int, index: Array) -> Array:
    """The slices along `dim` at a vector of indices."""
    return torch_functions.index_select(input, dim, _vector(index))


@operation()
def take(input: Array, index: Array) -> Array:
    """The elements at flat positions, in the shape of `index`."""
    return indexing.take(manipulation.flat(input), index, axis=0)


@operation()
def take_along_dim(input: Array, indices: Array, dim: int | None = None) -> Array:
    """`gather` with broadcasting. Without `dim`, both are flattened."""
    return (
        take(input, manipulation.flat(indices))
        if dim is None
        else indexing.take_along_axis(input, indices, dim)
    )


@operation(in_place=True)
def scatter(
    input: Array, dim: int, index: Array, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Array:
    """A copy with `src` stored where `gather` would read; or with `reduce`, added or multiplied in."""
    src = value if src is None else src
    if reduce is None:
        return torch_functions.scatter(input, dim, index, src)
    if reduce not in ("add", "multiply"):
        raise ValueError(f"scatter: reduce must be None, 'add' or 'multiply', not {reduce!r}")
    return torch_scatters.scatter_reduce(input, dim, index, src, "sum" if reduce == "add" else "prod")


@operation(in_place=True)
def index_copy(input: Array, dim: int, index: Array, source: Array) -> Array:
    """A copy with the slices of `source` stored where `index_select` would read."""
    axis = as_axis(dim, input.ndim, "index_copy")
    places = torch_functions.checked_index("index_copy", input, _vector(index), axis)
    return gathering.scatter(input, source.to(input.dtype), places, axis=axis, add=False)


@operation(in_place=True)
def index_fill(input: Array, dim: int, index: Array, value: Any) -> Array:
    """A copy with one value in the slices along `dim` at some indices."""
    chosen = index.new_zeros(input.shape[dim], dtype=bool)
    chosen[index] = True
    return input.masked_fill(chosen.reshape(-1, *[1] * (input.ndim - 1 - dim % input.ndim)), value)


@operation(in_place=True)
def index_put(input: Array, indices: Sequence[Array], values: Array, accumulate: bool = False) -> Array:
    """A copy with `values` stored at `input[indices]`. With `accumulate` they are added, also where indices repeat."""
    positions = creation.arange(input.size, device=input.device).reshape(input.shape)[tuple(indices)]
    return put(input, positions, values.broadcast_to(positions.shape), accumulate)


@operation(in_place=True)
def put(input: Array, index: Array, source: Array, accumulate: bool = False) -> Array:
    """A copy with the elements of `source` at the flat positions `index`."""
    flat, places = manipulation.flat(input), manipulation.flat(index)
    store = flat.scatter_add if accumulate else flat.scatter
    return store(0, places + (places < 0) * len(flat), manipulation.flat(source)).reshape(input.shape)


@operation(in_place=True)
def masked_scatter(input: Array, mask: Array, source: Array) -> Array:
    """A copy with the first elements of `source`, in order, where the mask is true."""
    input, mask = manipulation.broadcast_arrays(input, mask)
    places = searching.nonzero(manipulation.flat(mask))[0]
    if len(places) > source.size:
        raise ValueError(
            f"masked_scatter: the mask has {len(places)} places, and source only {source.size} elements"
        )
    return put(input, places, manipulation.flat(source)[: len(places)])


@only_method
def fill_diagonal_(input: Array, fill_value: Any, wrap: bool = False) -> Array:
    """Set the elements whose indices are all equal. With `wrap`, a tall matrix starts again below."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise ValueError(f"fill_diagonal_: expected a matrix, or axes of one size, not shape {input.shape}")
    rows = [k for k in range(len(input) if wrap else min(input.shape)) if (k + 1) % (input.shape[1] + 1)]
    input[(rows, *[[k % (input.shape[1] + 1) for k in rows]] * (input.ndim - 1))] = fill_value
    return input


@operation()
def nonzero(input: Array, *, as_tuple: bool = False) -> Any:
    """The index of each non-zero element as a row; or, with `as_tuple`, an array of them for each axis."""
    found = shorthands.nonzero(_vector(input), as_tuple=as_tuple)
    return found if input.ndim or as_tuple else found[:, :0]


@operation()
def argwhere(input: Array) -> Array:
    """The index of each non-zero element as a row."""
    return nonzero(input)  # type: ignore[no-any-return]


def _where(condition: Array, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds, and `other` elsewhere. Without those, `nonzero(condition, as_tuple=True)`."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if is_torch(condition) and not (is_torch(input) or is_torch(other)):
        dtype = result_type(input, other)
        input, other = (as_array(x, "where").to(dtype) for x in (input, other))
    return searching.where(condition, *promoted(input, other))


FUNCTIONS["where"] = _where
_where.__name__ = _where.__qualname__ = "where"


@only_method
def where(input: Array, condition: Array, other: Any) -> Array:
    """This array where the condition holds, and `other` elsewhere."""
    return searching.where(condition, *promoted(input, other))
