"""Finding and selecting elements."""

from __future__ import annotations

from typing import Literal, Unpack

from arrayx._api.aliasing.indexing import true_positions, unravel
from arrayx._api.arguments.operands import Operand, as_array, in_domain, promoted
from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._api.standard.indexing import as_indices
from arrayx._base import dtypes
from arrayx._base.shapes import Axes
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes import reductions, sorting
from arrayx._prims.elementwise import logic
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import REAL
from arrayx._prims.structure import gathering


def _position(prim: Primitive, over: Reduction) -> Array:
    in_domain(over.x.dtype, REAL, prim.name)
    if len(over.axes) == 1:
        return over.finish(prim(over.x, axes=over.axes))
    rows = over.as_last_axis(over.x)
    return over.finish(prim(rows, axes=(rows.ndim - 1,)))


def argmax(
    x: Array, /, axis: int | None = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]
) -> Array:
    """The position of the first largest element along an axis, or in the flattened array."""
    return _position(reductions.argmax, Reduction("argmax", x, axis, keepdims, aliases))


def argmin(
    x: Array, /, axis: int | None = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]
) -> Array:
    """The position of the first smallest element along an axis, or in the flattened array."""
    return _position(reductions.argmin, Reduction("argmin", x, axis, keepdims, aliases))


def count_nonzero(
    x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]
) -> Array:
    """How many elements over the given axes are not zero."""
    over = Reduction("count_nonzero", x, axis, keepdims, aliases)
    return over.finish(reductions.reduce_sum(cast(cast(over.x, dtypes.bool), dtypes.int64), axes=over.axes))


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """The indices of the non-zero elements in C order, as one array for each axis."""
    x = as_array(x, "nonzero")
    if not x.ndim:
        raise ValueError("nonzero: a 0-d array has no indices; reshape it to one dimension")
    return unravel(true_positions(cast(x, dtypes.bool), "nonzero"), x.shape)


def searchsorted(
    x1: Array, x2: Operand, /, *, side: Literal["left", "right"] = "left", sorter: Array | None = None
) -> Array:
    """Where each of `x2` would go in the sorted vector `x1`: before its equals, or after for side "right".

    `sorter` gives the indices that sort `x1`, if it is not sorted.
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    table = as_array(x1, "searchsorted")
    if type(x2) is int and table.dtype in dtypes.LIMITS:
        lowest, highest = dtypes.LIMITS[table.dtype]
        x2, side = (lowest, "left") if x2 < lowest else (highest, "right") if x2 > highest else (x2, side)
    table, values = promoted("searchsorted", table, x2, domain=REAL)
    if table.ndim != 1:
        raise ValueError(f"searchsorted: the sorted array must be a vector, not of shape {table.shape}")
    if sorter is not None:
        order = as_indices(sorter, "searchsorted")
        if order.shape != table.shape:
            raise ValueError(f"searchsorted: sorter has shape {order.shape}, and the array {table.shape}")
        table = gathering.gather(table, order, axis=0)
    return sorting.searchsorted(table, values, side=side)


def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere. What is not selected adds nothing to a gradient."""
    return logic.where(cast(as_array(condition, "where"), dtypes.bool), *promoted("where", x1, x2))
