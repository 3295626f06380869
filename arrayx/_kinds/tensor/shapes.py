"""PyTorch's ways to reshape, split, join and reorder."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from arrayx._api.extensions import numpy_functions, torch_functions
from arrayx._api.standard import creation, elementwise, manipulation
from arrayx._base.shapes import as_axis, as_int
from arrayx._core.array import Array
from arrayx._kinds import shorthands as shorthands, torch_methods
from arrayx._kinds.formulas import of_numpy
from arrayx._kinds.tensor.dialect import promoted
from arrayx._kinds.tensor.table import FUNCTIONS, only_function, only_method, operation
from arrayx.linalg import _products as products


def _listed(values: tuple[Any, ...], keyword: Any) -> Any:
    """Sizes or axes that were given one by one, as one sequence, or by name."""
    return keyword if keyword is not None else values[0] if len(values) == 1 else values


@only_function
def reshape(input: Array, shape: Sequence[int]) -> Array:
    """The same elements in another shape: a view where the layout allows, else a copy."""
    return manipulation.reshape(input, shape)


@only_function
def permute(input: Array, dims: Sequence[int]) -> Array:
    """A view with the axes in the given order."""
    return manipulation.permute_dims(input, dims)


@operation()
def broadcast_to(input: Array, size: Sequence[int]) -> Array:
    """`expand`: a view that repeats axes of size 1."""
    return torch_methods.expand(input, size)


@operation()
def flatten(input: Array, start_dim: Any = 0, end_dim: int = -1) -> Array:
    """The axes from `start_dim` to `end_dim` merged into one: a view where the layout allows."""
    is_order = isinstance(start_dim, str)  # NumPy's argument
    return input.flatten(order=start_dim) if is_order else torch_methods.flatten(input, start_dim, end_dim)


only_method(torch_methods.transpose)  # it also takes NumPy's forms, which PyTorch refuses


@operation("swapdims")
def transpose(input: Array, dim0: int, dim1: int) -> Array:
    """A view with two axes exchanged."""
    return manipulation.swapaxes(input, dim0, dim1) if input.ndim else input[...]


only_function(transpose, "transpose swapaxes")


@operation()
def squeeze(input: Array, dim: Any = None) -> Array:
    """A view without the given axes where they have size 1; by default, without all that have."""
    return torch_methods.squeeze(input, dim if input.ndim or dim not in (0, -1) else None)


@only_method
def squeeze_(input: Array, dim: Any = None) -> Array:
    """`squeeze` in place. Returns this array."""
    return shorthands.squeeze_(input, dim if input.ndim else None)


@operation("movedim moveaxis")
def movedim(input: Array, source: Any, destination: Any) -> Array:
    """A view with some axes in other places."""
    return manipulation.moveaxis(input, source, destination)


@operation()
def adjoint(input: Array) -> Array:
    """The conjugate of `mT`. Of real numbers it is a view."""
    return elementwise.conj(input.mT) if input.dtype.kind == "c" else input.mT


@operation()
def select(input: Array, dim: int, index: int) -> Array:
    """A view of one slice along an axis, without that axis."""
    return input[(*[slice(None)] * as_axis(dim, input.ndim, "select"), as_int(index, "select", "index"))]


@operation("split split_with_sizes")
def split(
    tensor: Array, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Array, ...]:
    """Views of consecutive pieces along an axis: of the listed sizes, or all of one size but the last."""
    return torch_functions.split(tensor, split_size_or_sections if split_size is None else split_size, dim)


@operation()
def tensor_split(input: Array, indices_or_sections: Any, dim: int = 0) -> tuple[Array, ...]:
    """Views of the pieces between some indices along an axis, or of so many pieces of nearly one size."""
    cuts = indices_or_sections.tolist() if isinstance(indices_or_sections, Array) else indices_or_sections
    axis = as_axis(dim, input.ndim, "tensor_split")
    if not isinstance(cuts, Sequence):
        if cuts < 1:
            raise ValueError(f"tensor_split: the number of pieces must be positive, not {cuts}")
        size, longer = divmod(input.shape[axis], cuts)
        cuts = [k * size + min(k, longer) for k in range(1, cuts)]
    return tuple(
        input[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])
    )


@operation()
def vsplit(input: Array, indices_or_sections: Any) -> tuple[Array, ...]:
    """`tensor_split` along the first axis."""
    return tensor_split(input, indices_or_sections, 0)


@operation()
def hsplit(input: Array, indices_or_sections: Any) -> tuple[Array, ...]:
    """`tensor_split` along the second axis, or the only one."""
    return tensor_split(input, indices_or_sections, min(input.ndim - 1, 1))


@only_method
def repeat(input: Array, *sizes: Any) -> Array:
    """Copies of the whole array side by side."""
    return torch_methods.repeat(input, *sizes)


@operation()
def tile(input: Array, *counts: Any, dims: Any = None) -> Array:
    """`repeat`, where missing counts at the front are 1."""
    return manipulation.tile(input, _listed(counts, dims))


@operation()
def repeat_interleave(
    input: Array, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Array:
    """Each element or slice repeated. Without `repeats`, each index as often as `input` says."""
    if repeats is None:
        input, repeats = creation.arange(len(input), dtype=input.dtype, device=input.device), input
    return manipulation.repeat(input, repeats, dim)


@operation()
def flip(input: Array, *axes: Any, dims: Any = None) -> Array:
    """A copy with the order reversed along the given axes."""
    return shorthands.flipped(input, *(axes if dims is None else [dims]))


@operation()
def fliplr(input: Array) -> Array:
    """`flip` along the second axis."""
    return flip(input, 1)


@operation()
def flipud(input: Array) -> Array:
    """`flip` along the first axis."""
    return flip(input, 0)


@operation()
def rot90(input: Array, k: int = 1, dims: Sequence[int] = (0, 1)) -> Array:
    """A copy that is turned `k` times by a right angle, from the first of `dims` toward the second."""
    return of_numpy("rot90")(input, k, tuple(dims)).clone()  # type: ignore[no-any-return]


@operation()
def roll(input: Array, shifts: Any, dims: Any = None) -> Array:
    """A copy that is shifted along some axes, or as if flat. What leaves at one end comes in at the other."""
    return manipulation.roll(input, shifts, None if isinstance(dims, tuple | list) and not dims else dims)


@operation()
def diagonal(input: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    """A view of one diagonal over two axes, which makes the last axis."""
    return products.diagonal(manipulation.moveaxis(input, (dim1, dim2), (-2, -1)), offset=offset)


@operation()
def diag(input: Array, diagonal: int = 0) -> Array:
    """A matrix with a vector on a diagonal, or a copy of a matrix's diagonal."""
    found = numpy_functions.diag(input, diagonal)
    return found if input.ndim == 1 else found.clone()


@operation()
def diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    """Matrices over two axes, with the vectors along the last axis of `input` on a diagonal."""
    size = input.shape[-1] + abs(offset)
    padded = manipulation.concat([input, input.new_zeros((*input.shape[:-1], abs(offset)))], -1)
    on_it = creation.eye(size, k=offset, dtype=bool, device=input.device)
    matrices = (padded[..., :, None] if offset > 0 else padded[..., None, :]).masked_fill(~on_it, 0)
    return manipulation.moveaxis(matrices, (-2, -1), (dim1, dim2)).contiguous()


@operation()
def diagflat(input: Array, offset: int = 0) -> Array:
    """A matrix with all elements on a diagonal."""
    return diag(manipulation.flat(input), offset)


@operation(in_place=True)
def tril(input: Array, diagonal: int = 0) -> Array:
    """Each matrix with zeros above a diagonal."""
    return creation.tril(input, diagonal)


@operation(in_place=True)
def triu(input: Array, diagonal: int = 0) -> Array:
    """Each matrix with zeros below a diagonal."""
    return creation.triu(input, diagonal)


@only_method
def sum_to_size(input: Array, *size: Any) -> Array:
    """The sum over the axes along which an array of that size broadcasts to this one."""
    shape = tuple(size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size)
    extra = input.ndim - len(shape)
    axes = [k for k in range(input.ndim) if k < extra or shape[k - extra] == 1]
    return FUNCTIONS["sum"](input, tuple(axes), True).reshape(shape) if axes else input[...]


def _alike(tensors: Any, op: str) -> Any:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{op}: expected a list or tuple of arrays, not {type(tensors).__name__}")
    if len({getattr(x, "dtype", None) for x in tensors}) < 2:
        return tensors
    return [
        y.reshape(x.shape) for x, y in zip(tensors, promoted(*[x if x.ndim else x[None] for x in tensors]))
    ]


def cat(tensors: Sequence[Array], dim: int = 0) -> Array:
    """The arrays one after the other along an axis. An empty vector fits any shape."""
    parts = _alike(tensors, "cat")
    filled = [x for x in parts if getattr(x, "shape", None) != (0,)]
    return manipulation.concat(filled or parts, dim if filled else 0)


only_function(cat, "cat concat concatenate")


@only_function
def stack(tensors: Sequence[Array], dim: int = 0) -> Array:
    """Arrays of one shape along a new axis."""
    return manipulation.stack(_alike(tensors, "stack"), dim)


def _joining(name: str, doc: str, *more: str) -> None:
    def apply(tensors: Sequence[Array]) -> Array:
        return of_numpy(name)(_alike(tensors, name))  # type: ignore[no-any-return]

    apply.__name__, apply.__doc__ = name, doc
    only_function(apply, " ".join([name, *more]))


def _widening(rank: int) -> None:
    def apply(*tensors: Any) -> Any:
        given = tensors[0] if len(tensors) == 1 else tensors
        widen = of_numpy(apply.__name__)
        return widen(given) if isinstance(given, Array) else tuple(map(widen, given))

    apply.__name__, apply.__doc__ = f"atleast_{rank}d", f"A view of each array that has {rank} or more axes."
    only_function(apply)


_joining("vstack", "`cat` along the first axis, with vectors as rows.", "row_stack")
_joining("hstack", "`cat` along the second axis, or the only one.")
_joining("dstack", "`cat` along the third axis, which is added where it is missing.")
_joining("column_stack", "`cat` along the second axis, with vectors as columns.")
for _rank in (1, 2, 3):
    _widening(_rank)


@only_function
def broadcast_tensors(*tensors: Array) -> tuple[Array, ...]:
    """Views of the arrays that all have one shape."""
    return tuple(manipulation.broadcast_arrays(*tensors))


@only_function
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Array, ...]:
    """Grids with one axis for each vector, in their order; with `indexing="xy"`, with the first two exchanged."""
    vectors = list(tensors[0] if len(tensors) == 1 and not isinstance(tensors[0], Array) else tensors)
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in vectors):
        raise ValueError(f"meshgrid: expected vectors, and an indexing of 'ij' or 'xy', not {indexing!r}")
    grids = broadcast_tensors(*[x.reshape(-1, *[1] * (len(vectors) - 1 - k)) for k, x in enumerate(vectors)])
    return tuple(grid.swapaxes(0, 1) for grid in grids) if indexing == "xy" and len(grids) > 1 else grids


@only_function
def cartesian_prod(*tensors: Array) -> Array:
    """A row for each way to take one element of each vector."""
    return tensors[0] if len(tensors) == 1 else stack(meshgrid(*tensors), -1).flatten(0, -2)


@only_function
def block_diag(*tensors: Array) -> Array:
    """A matrix with the given ones along its diagonal."""
    blocks = [of_numpy("atleast_2d")(x) for x in _alike(tensors, "block_diag")]
    edges = list(itertools.accumulate((x.shape[1] for x in blocks), initial=0))
    return cat(
        [
            cat([x.new_zeros(len(x), start), x, x.new_zeros(len(x), edges[-1] - end)], 1)
            for x, (start, end) in zip(blocks, itertools.pairwise(edges))
        ]
    )
