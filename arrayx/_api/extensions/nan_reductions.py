"""Reductions that pass over NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Unpack

from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._api.standard import statistics
from arrayx._base import dtypes
from arrayx._base.dtypes import DTypeLike
from arrayx._base.shapes import Axes
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import QUOTIENT


def _with_nan_as(x: Array, value: float) -> Array:
    return choose(x.isnan(), value, x) if x.dtype in dtypes.INEXACT else x


def nansum(
    x: Array,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    **aliases: Unpack[Aliases],
) -> Array:
    """The sum of the elements that are not NaN."""
    over = Reduction("nansum", x, axis, keepdims, aliases)
    return over.finish(statistics.sum(_with_nan_as(over.x, 0), over.axes, dtype=dtype))


def nanmean(
    x: Array,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    **aliases: Unpack[Aliases],
) -> Array:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    over = Reduction("nanmean", x, axis, keepdims, aliases)
    wanted = QUOTIENT[over.x.dtype] if dtype is None else dtypes.as_dtype(dtype, "nanmean")
    total = statistics.sum(_with_nan_as(over.x, 0), over.axes, dtype=dtypes.promote(wanted, dtypes.float64))
    return over.finish(cast(total / statistics.sum(~over.x.isnan(), over.axes), wanted))


def _extreme(reduce: Callable[[Array, Axes], Array], worst: float, over: Reduction) -> Array:
    result = reduce(_with_nan_as(over.x, worst), over.axes)
    return over.finish(
        choose(over.x.isnan().all(over.axes), math.nan, result) if result.dtype in dtypes.INEXACT else result
    )


def nanmax(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """The largest element that is not NaN, or NaN if there is none."""
    return _extreme(statistics.max, -math.inf, Reduction("nanmax", x, axis, keepdims, aliases))


def nanmin(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """The smallest element that is not NaN, or NaN if there is none."""
    return _extreme(statistics.min, math.inf, Reduction("nanmin", x, axis, keepdims, aliases))
