"""Sums, products, extremes and moments."""

from __future__ import annotations

import builtins
import math
from typing import Any, Unpack

from arrayx._api.arguments.operands import as_array, converted, either, in_domain
from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._base import dtypes
from arrayx._base.dtypes import DType, DTypeLike, as_dtype
from arrayx._base.layouts import Sparse
from arrayx._base.shapes import Axes, as_axis, with_size
from arrayx._base.sizes import Undecided
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes import reductions
from arrayx._prims.elementwise import arithmetic, casts
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import QUOTIENT, REAL
from arrayx._prims.structure import layout

# Dtypes that are added up and averaged as they are.
_WIDE = frozenset((dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128))


def _total_dtype(x: Array, dtype: DTypeLike | None, op: str) -> DType:
    if dtype is not None:
        return as_dtype(dtype, op)
    own = x.dtype
    return own if own in dtypes.INEXACT else dtypes.uint64 if own.kind == "u" else dtypes.int64


def widened(x: Array, dtype: DType, op: str) -> Array:
    """`x` in `dtype`, and then in float32 if that has too few digits to accumulate in."""
    if x.dtype is not dtype:
        x = converted(x, dtype, op)
    return casts.at_least_single(x)


def _total(prim: Primitive, over: Reduction, dtype: DTypeLike | None) -> Array:
    if dtype is None and over.x.dtype in _WIDE:
        return over.finish(over.by(prim, over.x))
    wanted = _total_dtype(over.x, dtype, prim.name)
    return over.finish(cast(over.by(prim, widened(over.x, wanted, prim.name)), wanted))


def sum(
    x: Array,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    **aliases: Unpack[Aliases],
) -> Array:
    """The sum over the given axes, or over all. Booleans and integers are summed in 64 bits by default."""
    if isinstance(x, Sparse):
        return x.sum(axis, dtype=dtype, keepdims=keepdims, **aliases)
    return _total(reductions.reduce_sum, Reduction("sum", x, axis, keepdims, aliases), dtype)


def prod(
    x: Array,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    **aliases: Unpack[Aliases],
) -> Array:
    """The product over the given axes, or over all. Booleans and integers use 64 bits by default."""
    return _total(reductions.reduce_prod, Reduction("prod", x, axis, keepdims, aliases), dtype)


def _extreme(prim: Primitive, over: Reduction) -> Array:
    in_domain(over.x.dtype, REAL, prim.name)
    return over.finish(over.by(prim, over.x))


def max(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """The largest element over the given axes, or NaN if there is one. `argmax` gives its position."""
    return _extreme(reductions.reduce_max, Reduction("max", x, axis, keepdims, aliases))


def min(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """The smallest element over the given axes, or NaN if there is one. `argmin` gives its position."""
    return _extreme(reductions.reduce_min, Reduction("min", x, axis, keepdims, aliases))


def mean(
    x: Array,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    **aliases: Unpack[Aliases],
) -> Array:
    """The arithmetic mean over the given axes, which is NaN for no elements. Integers give float64.

    In single precision it overflows where the sum does, as NumPy's does, unless a `dtype` is given.
    """
    over = Reduction("mean", x, axis, keepdims, aliases)
    if dtype is None and over.x.dtype in _WIDE:
        return over.finish(over.by(reductions.plain_mean, over.x))
    wanted = QUOTIENT[over.x.dtype] if dtype is None else as_dtype(dtype, "mean")
    x = widened(over.x, wanted, "mean")
    if wanted in dtypes.INEXACT:
        return over.finish(cast(over.by(reductions.reduce_mean, x), wanted))
    return over.finish(cast(reductions.reduce_sum(x, axes=over.axes) / over.count, wanted))


def _variance(
    op: str, over: Reduction, correction: float, ddof: float | None, unbiased: bool | None
) -> tuple[Array, DType]:
    """The variance in float64, and the dtype that is due."""
    wanted = QUOTIENT[over.x.dtype]
    x = widened(over.x, wanted, op)
    parts = [casts.real(x), casts.imag(x)] if wanted.kind == "c" else [x]
    first, *rest = [reductions.squared_deviations(part, axes=over.axes) for part in parts]
    correction = either(op, correction, ddof, 0.0, "correction and ddof")
    correction = float(either(op, correction, unbiased, 0.0, "correction and unbiased"))
    freedom: Any = over.count - correction
    try:
        freedom = freedom if over.count > correction else math.nan
    except Undecided:
        freedom = scalar(freedom, dtypes.float64, first)
        freedom = choose(freedom > 0, freedom, math.nan)
    return builtins.sum(rest, first) / freedom, dtypes.real_of(wanted)


def var(
    x: Array,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    keepdims: bool = False,
    ddof: float | None = None,
    unbiased: bool | None = None,
    **aliases: Unpack[Aliases],
) -> Array:
    """The variance over the given axes: squared deviations summed, over their count less `correction`.

    PyTorch's `unbiased=True` is a correction of 1.
    """
    over = Reduction("var", x, axis, keepdims, aliases)
    return over.finish(cast(*_variance("var", over, correction, ddof, unbiased)))


def std(
    x: Array,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    keepdims: bool = False,
    ddof: float | None = None,
    unbiased: bool | None = None,
    **aliases: Unpack[Aliases],
) -> Array:
    """The standard deviation: the square root of `var`."""
    over = Reduction("std", x, axis, keepdims, aliases)
    variance, dtype = _variance("std", over, correction, ddof, unbiased)
    return over.finish(cast(arithmetic.norm_root(variance), dtype))


def _running(
    prim: Primitive, x: Array, axis: int | None, dtype: DTypeLike | None, initial: int | None
) -> Array:
    x = as_array(x, prim.name)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{prim.name}: an array of shape {x.shape} needs an axis; pass axis=, or flatten it")
    if not x.ndim:
        x = layout.reshape(x, shape=(1,))
    axis = as_axis(0 if axis is None else axis, x.ndim, prim.name)
    wanted = _total_dtype(x, dtype, prim.name)
    result = cast(prim(widened(x, wanted, prim.name), axis=axis), wanted)
    if initial is None:
        return result
    return layout.concat(layout.uniform(initial, with_size(x.shape, axis, 1), wanted, x), result, axis=axis)


def cumulative_sum(
    x: Array,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    dim: int | None = None,
) -> Array:
    """The running sum along an axis, after a leading zero if `include_initial`."""
    axis = either("cumulative_sum", axis, dim, None)
    return _running(reductions.cumulative_sum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Array,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    dim: int | None = None,
) -> Array:
    """The running product along an axis, after a leading one if `include_initial`."""
    axis = either("cumulative_prod", axis, dim, None)
    return _running(reductions.cumulative_prod, x, axis, dtype, 1 if include_initial else None)
