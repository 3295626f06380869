"""Element-wise functions that are no ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.direct_calls import FUSES
from arrayx.numpy._calls import (
    ArrayLike,
    Unsupported,
    as_array,
    cast_to,
    count_up,
    flat_or_along,
    fusing,
    inexact,
    is_inexact,
    native,
    native_in,
    operand,
    optional_dtype,
    ordered,
    viewing,
)

_like_a_ufunc = native_in(np, FUSES, "same_kind")


@viewing
def real(val: ArrayLike) -> Array:
    return as_array(val).real


@viewing
def imag(val: ArrayLike) -> Array:
    return as_array(val).imag


@fusing
def angle(z: ArrayLike, deg: bool = False) -> Array:
    x = as_array(z)
    radians = ax.atan2(x.imag if x.dtype.kind == "c" else 0, x.real)
    return radians * (180 / math.pi) if deg else radians


@fusing
def iscomplex(x: ArrayLike) -> Array:
    return as_array(x).imag != 0


@fusing
def isreal(x: ArrayLike) -> Array:
    return as_array(x).imag == 0


@viewing
def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    x = as_array(a)
    if x.dtype.kind != "c":
        return x
    return x.real if (abs(x.imag) < (tol * ax.finfo(x).eps if tol > 1 else tol)).all() else x


@fusing
def isposinf(x: ArrayLike, out: Any = None) -> Array:
    return ordered(x) == math.inf


@fusing
def isneginf(x: ArrayLike, out: Any = None) -> Array:
    return ordered(x) == -math.inf


@fusing
def fix(x: ArrayLike, out: Any = None) -> Array:
    return ax.trunc(as_array(x))


@_like_a_ufunc
def round(a: ArrayLike, decimals: int = 0, out: Any = None) -> Array:
    x, decimals = as_array(a), operator.index(decimals)
    if x.dtype is ax.bool or abs(decimals) > 308:
        raise Unsupported
    if not decimals or (decimals > 0 and not is_inexact(x)):
        return ax.round(x)
    if x.dtype.kind == "c":
        result = x.copy()
        result.real[...], result.imag[...] = round(x.real, decimals), round(x.imag, decimals)
        return result
    scale = 10.0 ** abs(decimals)
    return cast_to(ax.round(x * scale) / scale if decimals > 0 else ax.round(x / scale) * scale, x.dtype)


around = round


@_like_a_ufunc
def clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    out: Any = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
    **kwargs: Any,
) -> Array:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("clip: give the bounds as a_min and a_max, or as min and max")
    if kwargs.keys() - {"dtype", "casting", "order"}:
        raise Unsupported
    x = ordered(a)
    low, high = (
        None if bound is None else operand(bound)
        for bound in (a_min if min is None else min, a_max if max is None else max)
    )
    dtype = optional_dtype(kwargs.get("dtype")) or ax.result_type(
        x, *[b for b in (low, high) if b is not None]
    )
    return ax.clip(ordered(cast_to(x, dtype)), low, high)


@fusing
def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: ArrayLike = 0.0, posinf: ArrayLike = None, neginf: ArrayLike = None
) -> Array:
    if not copy and isinstance(x, np.ndarray):
        raise Unsupported
    result = as_array(x).copy() if copy else as_array(x)
    for part in (
        (result.real, result.imag) if result.dtype.kind == "c" else (result,) if is_inexact(result) else ()
    ):
        limit = ax.finfo(part).max
        high, low = limit if posinf is None else posinf, -limit if neginf is None else neginf
        finite = ax.where(part == math.inf, operand(high), ax.where(part == -math.inf, operand(low), part))
        part[...] = ax.where(part.isnan(), operand(nan), finite)
    return result


@fusing
def sinc(x: ArrayLike) -> Array:
    values = inexact(x)
    if values.dtype.kind != "c":
        return ax.special.sinc(values)
    return ax.where(values == 0, 1, ax.sin(math.pi * values) / (math.pi * values))


@fusing
def i0(x: ArrayLike) -> Array:
    values = inexact(ordered(x))
    half = ax.exp(abs(values) / 2)  # the whole would overflow before the result does
    large = ax.where(values.isinf(), math.inf, ax.special.i0e(values) * half * half)
    return ax.where(abs(values) > 700, large, ax.special.i0(values))


@fusing
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Array:
    return ax.isclose(operand(a), operand(b), operand(rtol), operand(atol), equal_nan)


@fusing
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> bool:
    return ax.allclose(operand(a), operand(b), operand(rtol), operand(atol), equal_nan)


@fusing
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    x, y = as_array(a1), as_array(a2)
    return x.shape == y.shape and bool(((x == y) | (x.isnan() & y.isnan()) if equal_nan else x == y).all())


@fusing
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    x, y = as_array(a1), as_array(a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1]))
    return fits and bool((x == y).all())


def _bit_places(op: str, x: Array, order: str) -> Array:
    if order not in ("big", "little"):
        raise ValueError(f"{op}: bitorder must be 'big' or 'little', not {order!r}")
    return count_up(8, x).astype(ax.uint8)[:: -1 if order == "big" else 1]


@native
def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    x, axis = flat_or_along(as_array(a), axis)
    if is_inexact(x):
        raise TypeError(f"packbits: expected integers or booleans, not {x.dtype.name}")
    bits = ax.pad(ax.moveaxis(x != 0, axis, -1), (0, -x.shape[axis] % 8))
    groups = bits.reshape(*bits.shape[:-1], bits.shape[-1] // 8, 8)
    return ax.moveaxis((groups << _bit_places("packbits", x, bitorder)).sum(-1, dtype=ax.uint8), -1, axis)


@native
def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    x, axis = flat_or_along(as_array(a), axis)
    if x.dtype is not ax.uint8:
        raise TypeError(f"unpackbits: expected uint8, not {x.dtype.name}")
    bits = (ax.moveaxis(x, axis, -1)[..., None] >> _bit_places("unpackbits", x, bitorder)) & 1
    bits = bits.flatten(-2)
    if count is not None:
        count = operator.index(count)
        bits = ax.pad(bits, (0, count if count < 0 else count - bits.shape[-1]))
    return ax.moveaxis(bits, -1, axis)
