"""PyTorch's ways to pick, place and split."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from arrayx._api.aliasing.views import view
from arrayx._api.arguments.operands import Operand, as_array, either
from arrayx._api.interop.conversion import as_stored
from arrayx._api.standard.indexing import as_indices
from arrayx._api.standard.sorting import argsort
from arrayx._base import dtypes, keys
from arrayx._base.shapes import Shape, as_axis, as_int, as_ints, broadcast
from arrayx._core.array import Array
from arrayx._prims.checks import within
from arrayx._prims.elementwise import logic
from arrayx._prims.structure import gathering, layout, slicing


def _axis(op: str, x: Array, dim: int | None, axis: int | None, default: int | None = None) -> int:
    given = either(op, dim, axis, default)
    if given is None:
        raise TypeError(f"{op}: the axis, dim, is missing")
    return as_axis(given, x.ndim, op)


def checked_index(op: str, x: Array, index: Any, axis: int) -> Array:
    if index is None:
        raise TypeError(f"{op}: index is missing")
    return within(as_indices(index, op), size=x.shape[axis], op=op)


def checked_cells(op: str, x: Array, index: Any, axis: int) -> list[Array]:
    """Index arrays for every axis of `x`. Along the others, `index` may stop short of it."""
    index = checked_index(op, x, index, axis)
    if index.ndim != x.ndim or any(a > b for k, (a, b) in enumerate(zip(index.shape, x.shape)) if k != axis):
        raise ValueError(
            f"{op}: an index of shape {index.shape} does not fit shape {x.shape} along axis {axis}"
        )
    return gathering.indices_along(index.shape, index, axis)


def gather(
    x: Array, /, dim: int | None = None, index: Array | None = None, *, axis: int | None = None
) -> Array:
    """For each place in `index`, the element of `x` there, but at position `index` along `dim`."""
    x = as_array(x, "gather")
    return gathering.gather(x, *checked_cells("gather", x, index, _axis("gather", x, dim, axis)), axis=0)


def index_select(
    x: Array, /, dim: int | None = None, index: Array | None = None, *, axis: int | None = None
) -> Array:
    """`take` along `dim`, for which a negative index is an error."""
    x = as_array(x, "index_select")
    axis = _axis("index_select", x, dim, axis)
    return gathering.gather(x, checked_index("index_select", x, index, axis), axis=axis)


def covering(op: str, x: Array, src: Any, shape: Shape) -> Array:
    """The part of `src` that an index of some shape takes, in the dtype of `x`."""
    if src is None:
        raise TypeError(f"{op}: src is missing")
    values = as_stored(src, x, op)
    if not values.ndim or values.shape == shape:
        return values
    if values.ndim != len(shape) or any(have < want for have, want in zip(values.shape, shape)):
        raise ValueError(f"{op}: src of shape {values.shape} does not cover the index of shape {shape}")
    return slicing.select(values, key=keys.whole(shape))


def _scattered(
    op: str, x: Array, dim: int | None, axis: int | None, index: Any, src: Any, add: bool
) -> Array:
    x = as_array(x, op)
    axis = _axis(op, x, dim, axis)
    cells = checked_cells(op, x, index, axis)
    return gathering.scatter(x, covering(op, x, src, cells[axis].shape), *cells, axis=0, add=add)


def scatter(
    x: Array,
    /,
    dim: int | None = None,
    index: Array | None = None,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
    axis: int | None = None,
) -> Array:
    """A copy of `x` with `src` stored where `gather` would read. Of repeated indices, the last one stays."""
    return _scattered("scatter", x, dim, axis, index, value if src is None else src, add=False)


def scatter_add(
    x: Array,
    /,
    dim: int | None = None,
    index: Array | None = None,
    src: Operand | None = None,
    *,
    axis: int | None = None,
) -> Array:
    """A copy of `x` with `src` added where `gather` would read. Repeated indices add up."""
    return _scattered("scatter_add", x, dim, axis, index, src, add=True)


def _mask(op: str, mask: Array) -> Array:
    mask = as_array(mask, op)
    if mask.dtype is not dtypes.bool:
        raise TypeError(f"{op}: the mask must be boolean, not {mask.dtype.name}; compare it, as in mask != 0")
    return mask


def masked_select(x: Array, /, mask: Array) -> Array:
    """A vector of the elements where the boolean `mask` is true. The two broadcast together."""
    x, mask = as_array(x, "masked_select"), _mask("masked_select", mask)
    shape = broadcast("masked_select", x.shape, mask.shape)
    return x.broadcast_to(shape)[mask.broadcast_to(shape)]


def masked_fill(x: Array, /, mask: Array, value: Operand) -> Array:
    """A copy of `x` with `value` where the boolean `mask`, which broadcasts to it, is true."""
    x, mask = as_array(x, "masked_fill"), _mask("masked_fill", mask)
    return logic.where(mask, as_stored(value, x, "masked_fill"), x)


class TopK(NamedTuple):
    """Elements, and where they were."""

    values: Array
    indices: Array


def topk(
    x: Array, /, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, *, axis: int | None = None
) -> TopK:
    """The `k` largest or smallest elements along an axis, always in order. Of equal ones, the first come first."""
    x = as_array(x, "topk")
    axis = _axis("topk", x, dim, axis, -1)
    if not 0 <= as_int(k, "topk", "k") <= x.shape[axis]:
        raise ValueError(
            f"topk: k is {k}, but shape {x.shape} has {x.shape[axis]} elements along axis {axis}; "
            "lower k, or choose another dim"
        )
    indices = layout.copy(slicing.slice_along(argsort(x, axis, descending=largest), axis, slice(k)))
    return TopK(gathering.take_along(x, indices, axis), indices)


def split(
    x: Array, /, split_size_or_sections: int | Sequence[int], dim: int = 0, *, axis: int | None = None
) -> tuple[Array, ...]:
    """Views of consecutive pieces along an axis: of the listed sizes, or all of one size but the last."""
    x = as_array(x, "split")
    axis = _axis("split", x, dim, axis, 0)
    total, sizes = x.shape[axis], as_ints(split_size_or_sections, "split", "each size")
    if not isinstance(split_size_or_sections, Sequence) and len(sizes) == 1 and sizes[0] > 0:
        sizes = tuple(min(sizes[0], total - start) for start in range(0, total, sizes[0])) or (0,)
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(f"split: sizes {sizes} do not make up the {total} elements along axis {axis}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(view(x, slicing.select, {"key": keys.along(x.shape, axis, slice(*ends))}) for ends in edges)


def chunk(x: Array, /, chunks: int, dim: int = 0, *, axis: int | None = None) -> tuple[Array, ...]:
    """`split` into at most `chunks` views, all of one size but the last."""
    x = as_array(x, "chunk")
    axis = _axis("chunk", x, dim, axis, 0)
    if as_int(chunks, "chunk", "chunks") < 1:
        raise ValueError(f"chunk: the number of chunks must be positive, not {chunks}")
    return split(x, -(-x.shape[axis] // chunks) or [0] * chunks, axis)
