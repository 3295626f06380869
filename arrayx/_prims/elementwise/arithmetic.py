"""Arithmetic, rounding, signs and extremes, element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward, Routine
from arrayx._core.array import Array
from arrayx._prims.elementwise import complex_lowerings as cx, kinks
from arrayx._prims.elementwise.casts import cast, imag, make_complex, real
from arrayx._prims.elementwise.logic import choose, isnan, signbit
from arrayx._prims.elementwise.pointwise import (
    ANY,
    NUMERIC,
    QUOTIENT,
    REAL,
    REAL_FLOATING,
    REAL_NUMERIC,
    SIGNED,
    Pointwise,
    as_ufunc,
    binary,
    flat,
    unary,
)

add = binary(
    "add",
    numpy=np.add,
    rounds=False,
    xla=lambda j, x, y: j.np.add(x, y),
    domain=ANY,
    derivatives=(lambda g: g, lambda g: g),
    singular=False,
)

subtract = binary(
    "subtract",
    numpy=np.subtract,
    rounds=False,
    xla=lambda j, x, y: j.np.subtract(x, y),
    domain=SIGNED,
    derivatives=(lambda g: g, lambda g: -g),
    singular=False,
)

negative = unary(
    "negative",
    numpy=np.negative,
    rounds=False,
    xla=lambda j, x: j.lax.neg(x),
    domain=SIGNED,
    derivative=lambda g: -g,
    singular=False,
)

multiply = binary(
    "multiply",
    numpy=np.multiply,
    xla=lambda j, x, y: j.np.multiply(x, y),
    domain=ANY,
    derivatives=(lambda y: y, lambda x: x),
)

divide = binary(
    "divide",
    numpy=np.divide,
    xla=lambda j, x, y: j.divide(x, y),
    domain=QUOTIENT,
    derivatives=(lambda g, y: g / y, lambda g, y, out: -(g * out) / y),
    cost=0.5,
)

reciprocal = unary(
    "reciprocal",
    numpy=np.reciprocal,
    xla=lambda j, x: j.divide(j.np.ones_like(x), x),
    domain=QUOTIENT,
    derivative=lambda out: -(out * out),
)

square = unary("square", numpy=np.square, xla=lambda j, x: x * x, domain=NUMERIC, derivative=lambda x: x + x)

sqrt = unary(
    "sqrt",
    numpy=np.sqrt,
    xla=lambda j, x: (
        cx.function(j, x, lambda j, z: j.lax.sqrt(z), np.sqrt, "none", False)
        if cx.is_complex(x)
        else j.sqrt(x)
    ),
    derivative=lambda g, out: g / (out + out),
    cost=0.5,
)

# The root that ends a standard deviation. Its subgradient at zero is zero.
norm_root = unary(
    "norm_root",
    numpy=np.sqrt,
    xla=lambda j, x: j.sqrt(x),
    domain=REAL_FLOATING,
    derivative=lambda g, out: choose(out == 0, 0, g / (out + out)),
)

conj: Pointwise = unary(
    "conj",
    numpy=np.conj,
    rounds=False,
    xla=lambda j, x: j.np.conj(x),
    domain=NUMERIC,
    vjp=(lambda g: g.conj(),),
    forward=Forward.LINEAR,
    singular=False,
)

absolute = unary(
    "abs",
    numpy=np.abs,
    rounds=False,
    xla=lambda j, x: cx.absolute(j, x) if cx.is_complex(x) else j.np.abs(x),
    domain=ANY,
    result=dtypes.real_of,
    vjp=(lambda g, x: kinks.guarded(g * sign(x), g, x, x, "abs"),),
)


def _sign(x: NDArray, **options: Any) -> Any:
    if x.dtype.kind != "c":
        return np.sign(x, **options)
    # NumPy returns a unit number for an infinite part beside a NaN; the standard asks for NaN.
    return as_ufunc(lambda z: np.where(np.isnan(z), z.dtype.type(complex(np.nan, np.nan)), np.sign(z)))(
        x, **options
    )


_sign.on_real = np.sign  # type: ignore[attr-defined]  # for the executor


def _sign_vjp(g: Array, x: Array, out: Array) -> Array:
    if x.dtype.kind != "c":
        return flat(g)
    along_circle = imag(g * out.conj()) / absolute(x)
    return choose(x == 0, 0, make_complex(-imag(out), real(out)) * along_circle)


sign: Pointwise = unary(
    "sign",
    numpy=_sign,
    rounds=False,
    xla=lambda j, x: (
        cx.function(j, x, cx.sign, _sign, "odd", False)
        if cx.is_complex(x)
        else j.np.where(x == 0, 0, j.np.sign(x))
    ),
    domain=SIGNED,
    vjp=(_sign_vjp,),
    mask=(lambda g, x: g if x.dtype.kind == "c" else flat(g),),
    selects=True,
)


def _rounding(name: str, numpy: Routine, lower: Routine, **fields: Any) -> Pointwise:
    def xla(j: Any, x: Any) -> Any:
        if cx.is_complex(x):
            return j.lax.complex(lower(j, x.real), lower(j, x.imag))
        return x if x.dtype.kind in "biu" else lower(j, x)

    return unary(name, numpy=numpy, xla=xla, rounds=False, derivative=flat, **{"domain": REAL, **fields})


floor = _rounding("floor", np.floor, lambda j, x: j.lax.floor(x))
ceil = _rounding("ceil", np.ceil, lambda j, x: j.lax.ceil(x))
trunc = _rounding("trunc", np.trunc, lambda j, x: j.np.trunc(x))
round_even = _rounding(
    "round",
    lambda x, **options: np.minimum(x, x, **options) if x.dtype.kind in "biu" else np.rint(x, **options),
    lambda j, x: j.lax.round(x, j.lax.RoundingMethod.TO_NEAREST_EVEN),
    domain=ANY,
)


def _floor_divide(x: Any, y: Any, **options: Any) -> Any:
    if x.dtype.kind in "iu" or not (np.count_nonzero(np.isinf(x)) or np.count_nonzero(np.isinf(y))):
        return np.floor_divide(x, y, **options)
    # With an infinite operand NumPy follows Python, and the standard follows floor(x / y).
    infinite = np.isinf(x) | np.isinf(y)
    return as_ufunc(lambda: np.where(infinite, np.divide(x, y), np.floor_divide(x, y)))(**options)


def _lower_divmod(j: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """Python's floored quotient and remainder. Integer division by zero gives zero, as in NumPy."""
    x, y = j.np.broadcast_arrays(x, y)
    rest = j.lax.rem(x, y)
    overshoots = (rest != 0) & ((rest < 0) != (y < 0))
    remainder = j.np.where(overshoots, rest + y, rest)
    if x.dtype.kind in "iu":
        quotient = j.lax.div(x, y) - overshoots.astype(x.dtype)
        return j.np.where(y == 0, 0, quotient), j.np.where(y == 0, 0, remainder)
    nearly = j.divide(x - rest, y) - overshoots.astype(x.dtype)
    quotient = j.lax.floor(nearly)
    quotient = j.np.where(nearly - quotient > 0.5, quotient + 1, quotient)
    quotient = j.np.where(nearly == 0, j.np.copysign(nearly, x / y), quotient)
    quotient = j.np.where((y == 0) | j.np.isinf(x) | j.np.isinf(y), x / y, quotient)
    return quotient, j.np.where(rest == 0, j.np.copysign(rest, y), remainder)


floor_divide = binary(
    "floor_divide",
    numpy=_floor_divide,
    xla=lambda j, x, y: _lower_divmod(j, x, y)[0],
    domain=REAL_NUMERIC,
    derivatives=(flat, flat),
    cost=6.0,
)

remainder = binary(
    "remainder",
    numpy=np.remainder,
    xla=lambda j, x, y: _lower_divmod(j, x, y)[1],
    domain=REAL_NUMERIC,
    derivatives=(lambda g: g, lambda x, y: -floor_divide(x, y)),
    cost=6.0,
)

copysign = binary(
    "copysign",
    numpy=np.copysign,
    rounds=False,
    xla=lambda j, x, y: j.np.copysign(x, y),
    domain=REAL_FLOATING,
    derivatives=(lambda x, y: choose(signbit(y), -sign(x), sign(x)), flat),
)

nextafter = binary(
    "nextafter",
    numpy=np.nextafter,
    rounds=False,
    xla=lambda j, x, y: j.np.nextafter(x, y),
    domain=REAL_FLOATING,
    derivatives=(lambda g: g, flat),
    cost=3.0,
)


def _extreme(name: str, largest: bool, share_of_tie: float) -> Pointwise:
    """The larger or smaller operand. At a tie `x` gets `share_of_tie` of the gradient, and `y` the rest."""

    def reaches(a: Array, b: Array, share: float) -> Array:
        ahead, behind = (a, b) if largest else (b, a)
        return (ahead >= behind if share else ahead > behind) | isnan(a)

    def rule(g: Array, a: Array, b: Array, share: float) -> Array:
        if 0 < share < 1:
            g = choose(a == b, g * share, g)
        return choose(reaches(a, b, share), g, 0)

    return binary(
        name,
        numpy=np.maximum if largest else np.minimum,
        rounds=False,
        xla=lambda j, x, y: (j.np.maximum if largest else j.np.minimum)(x, y),
        domain=REAL,
        derivatives=(
            lambda g, x, y: rule(g, x, y, share_of_tie),
            lambda g, x, y: rule(g, y, x, 1 - share_of_tie),
        ),
        mask=(
            lambda g, x, y: g & reaches(x, y, share_of_tie),
            lambda g, x, y: g & reaches(y, x, 1 - share_of_tie),
        ),
        selects=True,
        singular=False,
    )


maximum = _extreme("maximum", largest=True, share_of_tie=0.5)
minimum = _extreme("minimum", largest=False, share_of_tie=0.5)
clip_below = _extreme("clip_below", largest=True, share_of_tie=1)
clip_above = _extreme("clip_above", largest=False, share_of_tie=1)


def as_weights(mask: Array, like: Array) -> Array:
    """A boolean array as zeros and ones in the real dtype of `like`."""
    return cast(mask, dtypes.real_of(like.dtype))
