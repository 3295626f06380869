"""Sine, cosine and their kin in plain arithmetic, which XLA vectorises on the host; its own call the C library.

An angle is reduced in turns, exactly and without a branch: it is multiplied by pieces of 1/2π so short that no
product rounds, and the whole turns are dropped from each. Results are within 3 units in the last place.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.sizes import at_most

_MANY = 1 << 14  # elements, from which the longer compilation pays
_BITS = 1280


@cache
def _turns_per_radian() -> int:
    """1/2π with `_BITS` binary places, from Machin's formula."""
    one = 1 << (_BITS + 32)

    def atan_of_inverse(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(_BITS // 4))

    return (one << _BITS) // (32 * atan_of_inverse(5) - 8 * atan_of_inverse(239))


def _pieces(exponent: int, width: int, count: int) -> list[float]:
    """The fraction of 2**exponent / 2π as `count` pieces of `width` bits, and then the rest."""
    places = _BITS - exponent
    rest = _turns_per_radian() % (1 << places)
    pieces = []
    for k in range(1, count + 1):
        top, rest = divmod(rest, 1 << (places - width * k))
        pieces.append(math.ldexp(top, -width * k))
    return [*pieces, rest / (1 << places)]


@cache
def _table() -> NDArray:
    """`_pieces` for the last place of each exponent field of a double from 1022, which 0.5 has."""
    return np.array([_pieces(field - 1075, 26, 5) for field in range(1022, 2048)]).T.copy()


def _nearest(j: Any, x: Any) -> Any:
    return j.lax.round(x, j.lax.RoundingMethod.TO_NEAREST_EVEN)


def _fraction(j: Any, x: Any) -> Any:
    return x - _nearest(j, x)


def _reduce_single(j: Any, x: Any) -> tuple[Any, Any]:
    """The nearest number of quarter turns, and the angle that is left."""
    wide = x.astype(np.float64)
    first, *middle, last = [wide * piece for piece in _pieces(0, 29, 5)]
    turns = _fraction(j, first)
    for product in middle:
        turns += _fraction(j, product)
    quarters = _nearest(j, 4 * turns)
    return quarters.astype(np.int32), ((turns - quarters * 0.25 + last) * math.tau).astype(np.float32)


def _reduce_double(j: Any, x: Any) -> tuple[Any, Any]:
    bitcast = j.lax.bitcast_convert_type
    bits = bitcast(x, np.int64)
    row = j.np.maximum(((bits >> 52) & 2047).astype(np.int32) - 1022, 0)
    w = [
        j.np.asarray(column).at[row].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for column in _table()
    ]
    # The mantissa as a signed whole number, in two halves.
    whole = (bits & ~(2047 << 52)) | (1075 << 52)
    high = bitcast(whole & -(1 << 27), np.float64)
    low = bitcast(whole, np.float64) - high
    turns = _fraction(j, _fraction(j, low * w[0]) + _fraction(j, high * w[1]))
    turns += _fraction(j, low * w[1]) + _fraction(j, high * w[2])
    quarters = _nearest(j, 4 * turns)
    turns, error = turns - quarters * 0.25, low * w[4] + high * w[5] + low * w[5]
    for term in (low * w[2], high * w[3], low * w[3], high * w[4]):
        total = turns + term  # rounds only where `turns` is the larger
        turns, error = total, error + (term - (total - turns))
    angle = turns * math.tau + (error * math.tau + turns * _TAU_REST)
    small = j.np.abs(x) < math.pi / 4
    return j.np.where(small, 0, quarters.astype(np.int32)), j.np.where(small, x, angle + (x - x))


_TAU_REST = 2 * math.sin(math.pi)  # what `math.tau` lacks of 2π


def _series(square: Any, first_power: int, terms: int) -> Any:
    """The alternating sum of square**k / (first_power + 2k)!."""
    *coefficients, total = [(-1) ** k / math.factorial(first_power + 2 * k) for k in range(terms)]
    for coefficient in reversed(coefficients):
        total = total * square + coefficient
    return total


def _parts(j: Any, x: Any) -> tuple[Any, Any, Any]:
    """The quarter turns in `x`, and the sine and cosine of the rest."""
    single = x.dtype == np.float32
    quarters, angle = (_reduce_single if single else _reduce_double)(j, x)
    square, terms = angle * angle, 4 if single else 8
    sine = j.np.where(x == 0, x, angle - angle * square * _series(square, 3, terms))
    return quarters, sine, 1 - square * _series(square, 2, terms + single)


def _sine(j: Any, quarters: Any, sine: Any, cosine: Any) -> Any:
    value = j.np.where(quarters & 1 == 1, cosine, sine)
    return j.np.where(quarters & 2 == 2, -value, value)


def pays(j: Any, x: Any) -> bool:
    return bool(j.host and not at_most(x.size, _MANY - 1) and x.dtype in (np.float32, np.float64))


def sin(j: Any, x: Any) -> Any:
    return _sine(j, *_parts(j, x))


def cos(j: Any, x: Any) -> Any:
    quarters, sine, cosine = _parts(j, x)
    return _sine(j, quarters + 1, sine, cosine)


def tan(j: Any, x: Any) -> Any:
    quarters, sine, cosine = _parts(j, x)
    odd = quarters & 1 == 1
    return j.np.where(odd, -cosine, sine) / j.np.where(odd, sine, cosine)


def _folded_arcsine(j: Any, x: Any) -> tuple[Any, Any]:
    """Whether |x| > 1/2; and the arcsine of sqrt((1 - |x|) / 2) if so, else that of |x|."""
    size = j.np.abs(x)
    far = size > 0.5
    square = j.np.where(far, (1 - size) * 0.5, size * size)
    root = j.np.where(far, j.lax.sqrt(square), size)
    *coefficients, total = _arcsine_coefficients(6 if x.dtype == np.float32 else 13)
    for coefficient in reversed(coefficients):
        total = total * square + coefficient
    return far, root + root * square * total


@cache
def _arcsine_coefficients(count: int) -> list[float]:
    """A polynomial for (asin(x) - x) / x**3 in x**2 up to 1/4: the Taylor series, shortened in Chebyshev's basis."""
    taylor = [math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(1, 40)]
    series = np.polynomial.Polynomial(taylor).convert(domain=(0, 0.25), kind=np.polynomial.Chebyshev)
    return list(map(float, series.truncate(count).convert(kind=np.polynomial.Polynomial).coef))


def asin(j: Any, x: Any) -> Any:
    far, angle = _folded_arcsine(j, x)
    return j.np.copysign(j.np.where(far, math.pi / 2 - 2 * angle, angle), x)


def acos(j: Any, x: Any) -> Any:
    far, angle = _folded_arcsine(j, x)
    outer = j.np.where(x < 0, math.pi - 2 * angle, 2 * angle)
    return j.np.where(far, outer, math.pi / 2 - j.np.copysign(angle, x))


BY_NAME = {function.__name__: function for function in (sin, cos, tan, asin, acos)}
