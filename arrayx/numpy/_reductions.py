"""Sums, extremes and moments along axes, and their forms that pass over NaN."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.numpy import _ufuncs
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    DTypeLike,
    Unsupported,
    as_array,
    as_dtype,
    axes_of,
    cast_to,
    flat_or_along,
    fusing,
    inexact,
    is_inexact,
    native,
    optional_dtype,
    ordered,
)


def _axes(x: Array, axis: Axes) -> Axes:
    return () if not x.ndim and axis in (0, -1) else axis


def _one_axis(x: Array, axis: int | None) -> int | None:
    return None if axis is None or _axes(x, operator.index(axis)) == () else axis


def _total(
    function: Callable[..., Array],
    ufunc: Any,
    x: Array,
    axis: Axes,
    dtype: DTypeLike,
    keepdims: bool,
    initial: Any,
    where: ArrayLike,
) -> Array:
    if initial is None and where is True and dtype is None:
        return function(x, _axes(x, axis), keepdims=keepdims)
    return ufunc.reduce(x, axis, optional_dtype(dtype), None, keepdims, initial, where)  # type: ignore[no-any-return]


@fusing
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    if isinstance(a, Iterator):
        raise TypeError("sum: expected an array, not an iterator; use Python's own sum()")
    return _total(ax.sum, _ufuncs.add, as_array(a), axis, dtype, keepdims, initial, where)


@fusing
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return _total(ax.prod, _ufuncs.multiply, as_array(a), axis, dtype, keepdims, initial, where)


@fusing
def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return _total(ax.max, _ufuncs.maximum, ordered(a), axis, None, keepdims, initial, where)


@fusing
def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return _total(ax.min, _ufuncs.minimum, ordered(a), axis, None, keepdims, initial, where)


amax, amin = max, min


@fusing
def all(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True
) -> Array:
    return _total(ax.all, _ufuncs.logical_and, as_array(a), axis, None, keepdims, None, where)


@fusing
def any(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True
) -> Array:
    return _total(ax.any, _ufuncs.logical_or, as_array(a), axis, None, keepdims, None, where)


@fusing
def ptp(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    x = ordered(a)
    return _ufuncs.subtract(max(x, axis, keepdims=keepdims), min(x, axis, keepdims=keepdims))  # type: ignore[no-any-return]


@fusing
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return ax.count_nonzero(as_array(a), axis, keepdims=keepdims)


@fusing
def argmax(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    x = ordered(a)
    return ax.argmax(x, _one_axis(x, axis), keepdims=keepdims)


@fusing
def argmin(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    x = ordered(a)
    return ax.argmin(x, _one_axis(x, axis), keepdims=keepdims)


def _mask(x: Array, where: ArrayLike, skips_nan: bool = False) -> Array | None:
    """Which elements count, or None if all do."""
    mask = None if where is True else ax.broadcast_to(as_array(where), x.shape)
    if skips_nan and is_inexact(x):
        return ~x.isnan() if mask is None else mask & ~x.isnan()
    return mask


def _mean(x: Array, axis: Axes, dtype: DTypeLike, keepdims: bool, mask: Array | None) -> Array:
    x = cast_to(x, dtype)
    if mask is None:
        return ax.mean(x, axis, dtype=optional_dtype(dtype), keepdims=keepdims)
    total = ax.where(mask, x, 0).sum(axis, dtype=ax.result_type(x, ax.float64), keepdims=keepdims)
    return cast_to(
        total / mask.sum(axis, keepdims=keepdims), x.dtype if dtype or is_inexact(x) else ax.float64
    )


@fusing
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    x = as_array(a)
    return _mean(x, axis, dtype, keepdims, _mask(x, where))


def _spread(
    function: Callable[..., Array],
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike,
    ddof: float,
    keepdims: bool,
    where: ArrayLike,
    centre: ArrayLike,
    correction: float | None,
    skips_nan: bool = False,
) -> Array:
    if correction is not None and ddof:
        raise ValueError(f"{function.__name__}: ddof and correction are the same argument; give one")
    x, ddof = inexact(a), ddof if correction is None else correction
    if dtype is not None and as_dtype(dtype).kind != "f":
        raise Unsupported
    wanted, mask = optional_dtype(dtype) or ax.finfo(x).dtype, _mask(x, where, skips_nan)
    count: Any = math.prod(x.shape[k] for k in axes_of(x, axis))
    if mask is None and centre is None and count > ddof:
        x = cast_to(x, ax.result_type(x, wanted))
        return cast_to(function(x, axis, correction=ddof, keepdims=keepdims), wanted)
    x = cast_to(x, ax.result_type(x, ax.float64))
    gaps = x - (_mean(x, axis, None, True, mask) if centre is None else as_array(centre))
    if mask is not None:
        gaps, count = ax.where(mask, gaps, 0), mask.sum(axis, keepdims=keepdims)
    freedom = ax.where(count > ddof, count - ddof, math.nan if skips_nan and mask is not None else 0.0)
    if function is ax.std:  # a norm has a gradient where all gaps are zero
        return cast_to(ax.linalg.vector_norm(gaps, axis=axis, keepdims=keepdims) / ax.sqrt(freedom), wanted)
    return cast_to((gaps * gaps.conj()).real.sum(axis, keepdims=keepdims) / freedom, wanted)


@fusing
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    return _spread(ax.var, a, axis, dtype, ddof, keepdims, where, mean, correction)


@fusing
def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    return _spread(ax.std, a, axis, dtype, ddof, keepdims, where, mean, correction)


def _running(
    function: Callable[..., Array], x: Array, axis: int | None, dtype: DTypeLike, initial: bool = False
) -> Array:
    return function(cast_to(x, dtype), axis, dtype=optional_dtype(dtype), include_initial=initial)


@fusing
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Array:
    return _running(ax.cumulative_sum, *flat_or_along(as_array(a), axis), dtype)


@fusing
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Array:
    return _running(ax.cumulative_prod, *flat_or_along(as_array(a), axis), dtype)


@fusing
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    return _running(ax.cumulative_sum, as_array(x), axis, dtype, include_initial)


@fusing
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    return _running(ax.cumulative_prod, as_array(x), axis, dtype, include_initial)


def _nan_as(value: float, a: ArrayLike) -> Array:
    x = as_array(a)
    return ax.where(x.isnan(), value, x) if is_inexact(x) else x


@fusing
def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return sum(_nan_as(0, a), axis, dtype, None, keepdims, initial, where)


@fusing
def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return prod(_nan_as(1, a), axis, dtype, None, keepdims, initial, where)


@fusing
def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Array:
    return cumsum(_nan_as(0, a), axis, dtype)


@fusing
def nancumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Array:
    return cumprod(_nan_as(1, a), axis, dtype)


@fusing
def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return _total(ax.nanmax, _ufuncs.fmax, ordered(a), axis, None, keepdims, initial, where)


@fusing
def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return _total(ax.nanmin, _ufuncs.fmin, ordered(a), axis, None, keepdims, initial, where)


def _with_a_number(op: str, worst: float, a: ArrayLike, axis: int | None) -> Array:
    x = ordered(a)
    has_one = ~x.isnan().all(axis) if x.size else True
    return ax.require(_nan_as(worst, x), has_one, f"{op}: All-NaN slice encountered")


@native
def nanargmax(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return argmax(_with_a_number("nanargmax", -math.inf, a, axis), axis, keepdims=keepdims)


@native
def nanargmin(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return argmin(_with_a_number("nanargmin", math.inf, a, axis), axis, keepdims=keepdims)


@fusing
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    x = as_array(a)
    if is_inexact(x) and dtype is not None and as_dtype(dtype).kind in "biu":
        raise TypeError("nanmean: the dtype must be able to hold NaN")
    return _mean(x, axis, dtype, keepdims, _mask(x, where, skips_nan=True))


@fusing
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    return _spread(ax.var, a, axis, dtype, ddof, keepdims, where, mean, correction, skips_nan=True)


@fusing
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    return _spread(ax.std, a, axis, dtype, ddof, keepdims, where, mean, correction, skips_nan=True)
