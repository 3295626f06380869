"""Truth over axes, and differences."""

from __future__ import annotations

from typing import Unpack

from arrayx._api.arguments.operands import Operand, as_array, either, promoted
from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._api.standard.manipulation import concat
from arrayx._base import dtypes
from arrayx._base.shapes import Axes, as_axis, as_int, with_size
from arrayx._core.array import Array
from arrayx._prims.along_axes import reductions
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import slice_along


def all(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """Whether every element over the given axes is non-zero. It is true of no elements."""
    over = Reduction("all", x, axis, keepdims, aliases)
    return over.finish(reductions.reduce_all(cast(over.x, dtypes.bool), axes=over.axes))


def any(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """Whether some element over the given axes is non-zero."""
    over = Reduction("any", x, axis, keepdims, aliases)
    return over.finish(reductions.reduce_any(cast(over.x, dtypes.bool), axes=over.axes))


def diff(
    x: Array,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
    dim: int | None = None,
) -> Array:
    """Each element less the one before it along an axis, taken `n` times, after adding the given ends."""
    x = as_array(x, "diff")
    axis = as_axis(either("diff", axis, dim, -1), x.ndim, "diff")
    if as_int(n, "diff", "n") < 0:
        raise ValueError(f"diff: n must not be negative, and is {n}")
    if prepend is not None or append is not None:
        parts = promoted("diff", *[part for part in (prepend, x, append) if part is not None])
        edge = with_size(x.shape, axis, 1)
        x = concat([part if part.ndim else layout.broadcast(part, shape=edge) for part in parts], axis)
    for _ in range(min(n, x.shape[axis] + 1)):
        later, earlier = slice_along(x, axis, slice(1, None)), slice_along(x, axis, slice(None, -1))
        x = later != earlier if x.dtype is dtypes.bool else later - earlier
    return x if n else layout.copy(x)
