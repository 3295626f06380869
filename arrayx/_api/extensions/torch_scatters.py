"""PyTorch's ways to combine values that go to one place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from arrayx._api.arguments.operands import Operand, as_array, in_domain
from arrayx._api.extensions.torch_functions import checked_cells, checked_index, covering
from arrayx._api.interop.conversion import as_stored
from arrayx._api.standard import elementwise
from arrayx._api.standard.sorting import argsort
from arrayx._base import dtypes
from arrayx._base.shapes import as_axis, with_size
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import REAL
from arrayx._prims.structure import gathering, layout
from arrayx._prims.structure.slicing import slice_along

Combine = Callable[[Array, Array], Array]
_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def index_add(x: Array, /, dim: int, index: Array, source: Array, *, alpha: Operand = 1) -> Array:
    """A copy of `x` with `alpha` times `source` added where `index_select` would read. Repeated indices add up."""
    op = "index_add"
    x = as_array(x, op)
    axis = as_axis(dim, x.ndim, op)
    places, values = checked_index(op, x, index, axis), as_stored(source, x, op)
    if places.ndim > 1 or values.shape != with_size(x.shape, axis, places.size):
        raise ValueError(
            f"{op}: along axis {axis} of shape {x.shape}, an index of shape {places.shape} does not fit a source of "
            f"shape {values.shape}"
        )
    if isinstance(alpha, Array) or alpha != 1:
        values = values * as_stored(alpha, x, op)
    return gathering.scatter(x, values, layout.reshape(places, shape=(places.size,)), axis=axis, add=True)


def _combined(x: Array, values: Array, index: Array, axis: int, combine: Combine) -> Array:
    """`x` with each place that `index` names replaced by the combination of the values that go there."""
    order = argsort(index, axis)
    index, values = (gathering.take_along(part, order, axis) for part in (index, values))
    # Sorted, those values are neighbours. Each takes in twice as many before it at every pass, so the last has all.
    reach = 1
    while reach < index.shape[axis]:
        head, early, late = slice(reach), slice(-reach), slice(reach, None)
        together = slice_along(index, axis, early) == slice_along(index, axis, late)
        own = slice_along(values, axis, late)
        merged = choose(together, combine(slice_along(values, axis, early), own), own)
        values, reach = layout.concat(slice_along(values, axis, head), merged, axis=axis), 2 * reach
    return gathering.scatter(x, values, *gathering.indices_along(index.shape, index, axis), axis=0, add=False)


def _added(x: Array, values: Array, cells: list[Array]) -> Array:
    return gathering.scatter(x, values, *cells, axis=0, add=True)


def _extreme(
    x: Array, values: Array, cells: list[Array], axis: int, combine: Combine, counts_x: Array
) -> Array:
    best = _combined(x.detach(), values.detach(), cells[axis], axis, combine)
    best = choose(counts_x, combine(x.detach(), best), best)
    if x.dtype not in dtypes.INEXACT:
        return best
    # The winners share the gradient evenly, through terms that are zero.
    own, given = counts_x & (x == best), values == gathering.gather(best, *cells, axis=0)
    terms = [
        choose(won & part.isfinite(), part - part.detach(), 0) for won, part in ((own, x), (given, values))
    ]
    winners = _added(cast(own, x.dtype), cast(given, x.dtype), cells)
    return best + _added(terms[0], terms[1], cells) / winners.clip(1)


def scatter_reduce(
    x: Array,
    /,
    dim: int,
    index: Array,
    src: Array,
    reduce: Literal["sum", "prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Array:
    """A copy of `x` in which each place that `scatter` would write to has the reduction of all that goes there.

    That includes what was there, if `include_self`. The mean of integers is rounded down.
    """
    op = "scatter_reduce"
    x = as_array(x, op)
    if reduce not in _REDUCTIONS:
        raise ValueError(f"{op}: reduce must be one of {', '.join(_REDUCTIONS)}, not {reduce!r}")
    axis = as_axis(dim, x.ndim, op)
    cells = checked_cells(op, x, index, axis)
    shape = cells[axis].shape
    wide, values = (
        at_least_single(x),
        at_least_single(layout.broadcast(covering(op, x, src, shape), shape=shape)),
    )
    counts = _added(
        layout.uniform(0, x.shape, dtypes.int64, x), layout.uniform(1, shape, dtypes.int64, x), cells
    )
    counts_x = (counts == 0) | bool(include_self)
    if reduce in ("amax", "amin"):
        in_domain(x.dtype, REAL, op)
        combine = elementwise.maximum if reduce == "amax" else elementwise.minimum
        result = _extreme(wide, values, cells, axis, combine, counts_x)
    elif reduce == "prod":
        ones = layout.uniform(1, x.shape, wide.dtype, x)
        result = choose(counts_x, wide, ones) * _combined(
            ones, values, cells[axis], axis, elementwise.multiply
        )
    else:
        result = _added(choose(counts_x, wide, 0), values, cells)
    if reduce == "mean":
        counts = counts + counts_x
        result = result / cast(counts, wide.dtype) if x.dtype in dtypes.INEXACT else result // counts
    return cast(result, x.dtype)
