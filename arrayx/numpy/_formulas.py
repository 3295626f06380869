"""NumPy's element-wise functions that the standard lacks. Each gets arrays of the dtype that it computes in."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import arrayx as ax
from arrayx import Array

F = TypeVar("F", bound=Callable[..., Any])
_LN2 = math.log(2)


def in_double(function: F) -> F:
    """A formula of several steps, which rounds once if its operands are narrower."""

    @functools.wraps(function)
    def call(*operands: Array) -> Any:
        return function(*[x.astype(ax.float64, copy=False) if x.is_floating_point() else x for x in operands])

    return cast(F, call)


@in_double
def cbrt(x: Array) -> Array:
    root = ax.sign(x) * abs(x) ** (1 / 3)
    # A third is not exact, so one step of Newton's method follows.
    return ax.where(ax.isfinite(x) & (x != 0), root - (root - x / (root * root)) / 3, ax.copysign(root, x))


def exp2(x: Array) -> Array:
    return 2**x


@in_double
def logaddexp2(x: Array, y: Array) -> Array:
    gap = ax.where(x == y, 0, x - y)  # also for two equal infinities
    beyond = ax.maximum(x, y) + ax.log1p(2 ** -abs(gap)) / _LN2
    return ax.where((x == y) & ax.isfinite(x), y + ax.log1p(2 ** (x - y)) / _LN2, beyond)


def fmod(x: Array, y: Array) -> Array:
    if x.is_floating_point():
        direction = ax.copysign(1, x.detach())
        return (x * direction) % abs(y) * direction
    rest = x % y
    return ax.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


def fmax(x: Array, y: Array) -> Array:
    return ax.where(ax.isnan(x), y, ax.where(ax.isnan(y), x, ax.maximum(x, y)))


def fmin(x: Array, y: Array) -> Array:
    return ax.where(ax.isnan(x), y, ax.where(ax.isnan(y), x, ax.minimum(x, y)))


def heaviside(x: Array, at_zero: Array) -> Array:
    return ax.where(x == 0, at_zero, ax.where(ax.isnan(x), x, (x > 0).astype(x.dtype)))


def floor_divide(x: Any, y: Any) -> Array:
    """Beside an infinity, the standard gives the true quotient, and NumPy the one that goes with the remainder."""
    quotient = ax.floor_divide(x, y)
    if not quotient.is_floating_point():
        return quotient
    if isinstance(y, Array) or abs(y) == math.inf:
        quotient = ax.where(
            (abs(y) == math.inf) & (x != 0) & (quotient == 0) & ax.signbit(quotient), -1, quotient
        )
    return ax.where((abs(x) == math.inf) & (y != 0) & quotient.isinf(), math.nan, quotient)


def divmod(x: Array, y: Array) -> tuple[Array, Array]:
    return floor_divide(x, y), x % y


def modf(x: Array) -> tuple[Array, Array]:
    whole = ax.trunc(x)
    part = ax.where(ax.isinf(x), 0, x - whole)
    return ax.where(part == 0, ax.copysign(0, x.detach()) - (part.detach() - part), part), whole


@in_double
def ldexp(x: Array, exponent: Array) -> Array:
    # In three factors, each of which is finite. The last takes the most, so that a subnormal result rounds once.
    total = exponent.clip(-2200, 2200).astype(x.dtype)
    last = total.clip(-1000, 1000)
    first = ax.trunc((total - last) / 2)
    return x * 2**first * 2 ** (total - last - first) * 2**last


@in_double
def frexp(x: Array) -> tuple[Array, Array]:
    ordinary = ax.isfinite(x) & (x != 0)
    guess = ax.where(ordinary, ax.floor(ax.log2(abs(x.detach()))) + 1, 0).astype(ax.int32)
    size = abs(ldexp(x.detach(), -guess))  # the logarithm may have been rounded across a whole number
    exponent = guess + (ordinary & (size >= 1)).astype(ax.int32) - (ordinary & (size < 0.5)).astype(ax.int32)
    return ldexp(x, -exponent), exponent


def spacing(x: Array) -> Array:
    x = x.detach()
    away = ax.full_like(x, math.inf)
    step = ax.nextafter(x, away if x.dtype is ax.float16 else ax.where(x < 0, -away, away)) - x
    return ax.where(ax.isinf(x), math.nan, step)


def gcd(x: Array, y: Array) -> Array:
    def step(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        a, b = pair
        return ax.where(b == 0, a, b), a % b

    pair = tuple(part.copy() for part in ax.broadcast_arrays(abs(x), abs(y)))
    return abs(ax.while_loop(lambda pair: ax.any(pair[1] != 0), step, pair)[0])  # type: ignore[no-any-return]


def lcm(x: Array, y: Array) -> Array:
    return abs(x) // gcd(x, y) * abs(y)


def bitwise_count(x: Array) -> Array:
    bits = abs(x.astype(ax.uint64 if x.dtype.kind == "u" else ax.int64)).astype(ax.uint64)
    bits = bits - ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56


def reciprocal(x: Array) -> Array:
    is_whole = x.dtype.kind in "iu"
    return ax.where(abs(x) == 1, x, 0) if is_whole else ax.reciprocal(x)


def matvec(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def vecmat(vectors: Array, matrices: Array) -> Array:
    return ((vectors.conj() if vectors.dtype.kind == "c" else vectors)[..., None, :] @ matrices)[..., 0, :]
