"""Arithmetic and mathematical functions, element by element."""

from __future__ import annotations

from arrayx._api.aliasing.views import view
from arrayx._api.arguments.operands import Operand, as_array, binary, in_domain, known_number, promoted, unary
from arrayx._base import dtypes
from arrayx._base.memory import LARGE
from arrayx._base.sizes import at_most
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.tracers import set_committed
from arrayx._prims.elementwise import arithmetic, casts, special, transcendental
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import REAL
from arrayx._prims.structure import layout


def add(x1: Operand, x2: Operand, /) -> Array:
    """Sum of each pair of elements."""
    return binary(arithmetic.add, x1, x2)


def subtract(x1: Operand, x2: Operand, /) -> Array:
    """`x1` minus `x2`, element by element."""
    return binary(arithmetic.subtract, x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Array:
    """Product of each pair of elements."""
    return binary(arithmetic.multiply, x1, x2)


def divide(x1: Operand, x2: Operand, /) -> Array:
    """True quotient of each pair of elements. Integers give float64."""
    return binary(arithmetic.divide, x1, x2)


def floor_divide(x1: Operand, x2: Operand, /) -> Array:
    """Quotient rounded toward minus infinity. An integer divided by zero gives zero."""
    return binary(arithmetic.floor_divide, x1, x2)


def remainder(x1: Operand, x2: Operand, /) -> Array:
    """What `floor_divide` leaves over. It has the sign of `x2`, like Python's `%`."""
    return binary(arithmetic.remainder, x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Array:
    """The larger of each pair of elements, or NaN if either is."""
    return binary(arithmetic.maximum, x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Array:
    """The smaller of each pair of elements, or NaN if either is."""
    return binary(arithmetic.minimum, x1, x2)


def copysign(x1: Operand, x2: Operand, /) -> Array:
    """The magnitude of `x1` with the sign bit of `x2`."""
    return binary(arithmetic.copysign, x1, x2)


def nextafter(x1: Operand, x2: Operand, /) -> Array:
    """The neighbouring floating-point number of `x1`, on the side of `x2`."""
    return binary(arithmetic.nextafter, x1, x2)


def negative(x: Operand, /) -> Array:
    """Each element with its sign reversed."""
    return unary(arithmetic.negative, x)


def abs(x: Operand, /) -> Array:
    """Magnitude of each element. It is real for complex input."""
    return unary(arithmetic.absolute, x)


def sign(x: Operand, /) -> Array:
    """Each element divided by its magnitude, and zero for zero."""
    return unary(arithmetic.sign, x)


def square(x: Operand, /) -> Array:
    """Each element times itself."""
    return unary(arithmetic.square, x)


def sqrt(x: Operand, /) -> Array:
    """Principal square root of each element."""
    return unary(arithmetic.sqrt, x)


def reciprocal(x: Operand, /) -> Array:
    """One over each element."""
    return unary(arithmetic.reciprocal, x)


def conj(x: Operand, /) -> Array:
    """Complex conjugate of each element, as a new array."""
    return unary(arithmetic.conj, x)


def floor(x: Operand, /) -> Array:
    """Each element rounded down to a whole number, in the same dtype."""
    return unary(arithmetic.floor, x)


def ceil(x: Operand, /) -> Array:
    """Each element rounded up to a whole number, in the same dtype."""
    return unary(arithmetic.ceil, x)


def trunc(x: Operand, /) -> Array:
    """Each element without its fractional part."""
    return unary(arithmetic.trunc, x)


def round(x: Operand, /) -> Array:
    """Each element rounded to the nearest whole number, and halves to the even one."""
    return unary(arithmetic.round_even, x)


def exp(x: Operand, /) -> Array:
    """e to the power of each element."""
    return unary(transcendental.exp, x)


def expm1(x: Operand, /) -> Array:
    """`exp(x) - 1`, without the loss of digits near zero."""
    return unary(transcendental.expm1, x)


def log(x: Operand, /) -> Array:
    """Natural logarithm of each element."""
    return unary(transcendental.log, x)


def log1p(x: Operand, /) -> Array:
    """`log(1 + x)`, without the loss of digits near zero."""
    return unary(transcendental.log1p, x)


def log2(x: Operand, /) -> Array:
    """Logarithm to base 2 of each element."""
    return unary(transcendental.log2, x)


def log10(x: Operand, /) -> Array:
    """Logarithm to base 10 of each element."""
    return unary(transcendental.log10, x)


def sin(x: Operand, /) -> Array:
    """Sine of each angle, in radians."""
    return unary(transcendental.sin, x)


def cos(x: Operand, /) -> Array:
    """Cosine of each angle, in radians."""
    return unary(transcendental.cos, x)


def tan(x: Operand, /) -> Array:
    """Tangent of each angle, in radians."""
    return unary(transcendental.tan, x)


def asin(x: Operand, /) -> Array:
    """Inverse sine of each element, in radians."""
    return unary(transcendental.asin, x)


def acos(x: Operand, /) -> Array:
    """Inverse cosine of each element, in radians."""
    return unary(transcendental.acos, x)


def atan(x: Operand, /) -> Array:
    """Inverse tangent of each element, in radians."""
    return unary(transcendental.atan, x)


def sinh(x: Operand, /) -> Array:
    """Hyperbolic sine of each element."""
    return unary(transcendental.sinh, x)


def cosh(x: Operand, /) -> Array:
    """Hyperbolic cosine of each element."""
    return unary(transcendental.cosh, x)


def tanh(x: Operand, /) -> Array:
    """Hyperbolic tangent of each element."""
    return unary(transcendental.tanh, x)


def asinh(x: Operand, /) -> Array:
    """Inverse hyperbolic sine of each element."""
    return unary(transcendental.asinh, x)


def acosh(x: Operand, /) -> Array:
    """Inverse hyperbolic cosine of each element."""
    return unary(transcendental.acosh, x)


def atanh(x: Operand, /) -> Array:
    """Inverse hyperbolic tangent of each element."""
    return unary(transcendental.atanh, x)


def atan2(x1: Operand, x2: Operand, /) -> Array:
    """The angle of the point whose y is `x1` and whose x is `x2`, between -pi and pi."""
    return binary(transcendental.atan2, x1, x2)


def hypot(x1: Operand, x2: Operand, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way."""
    return binary(transcendental.hypot, x1, x2)


def logaddexp(x1: Operand, x2: Operand, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow or underflow on the way."""
    return binary(special.logaddexp, x1, x2)


def pow(x1: Operand, x2: Operand, /) -> Array:
    """`x1` to the power of `x2`. Integers cannot take negative integer powers."""
    if (
        isinstance(x1, Array)
        and isinstance(x2, Array)
        and x1.dtype is x2.dtype
        and at_most(LARGE, x1.size * 8)
    ):
        if x1.device is x2.device and (known := known_number(x2)) is not None and known in (2, 3, 4):
            out = pow(x1, known)
            set_committed(out, out._committed or x2._committed)
            return out
    if type(x2) in (int, float) and x2 in (2, 3, 4) and isinstance(x1, Array):
        # These exponents are part of the program's structure, so that it can multiply instead.
        if (
            x1.dtype in dtypes.FLOATING
            or (x2 == 2 and x1.dtype.kind == "c")
            or (type(x2) is int and x1.dtype.kind in "iu")
        ):
            return unary(arithmetic.square, x1) if x2 == 2 else transcendental.small_power(x1, n=int(x2))  # type: ignore[arg-type]
    return binary(transcendental.power, x1, x2)


def positive(x: Operand, /) -> Array:
    """A copy of the array: unary plus."""
    return layout.copy(as_array(x, "positive"))


def real(x: Operand, /) -> Array:
    """The real part of each element, as a view."""
    x = as_array(x, "real")
    return view(x, casts.real, {}) if x.dtype.kind == "c" else x


def imag(x: Operand, /) -> Array:
    """The imaginary part of each element: a view of a complex array, and new zeros for any other."""
    x = as_array(x, "imag")
    if x.dtype.kind == "c":
        return view(x, casts.imag, {})
    return choose(scalar(False, dtypes.bool, x), x, 0)  # selecting nothing keeps it on the tape


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Each element held within `[min, max]`. Where the bounds cross, `max` wins.

    The result has the dtype of `x`, unless `x` is an integer array and a bound is floating.
    """
    result = x = as_array(x, "clip")
    in_domain(x.dtype, REAL, "clip")
    for prim, bound in ((arithmetic.clip_below, min), (arithmetic.clip_above, max)):
        if bound is None:
            continue
        if type(bound) is int and result.dtype in dtypes.LIMITS:
            lowest, highest = dtypes.LIMITS[result.dtype]
            if bound < lowest if prim is arithmetic.clip_below else bound > highest:
                continue
        result = prim(*promoted("clip", result, bound, domain=REAL))
    if result is x:
        return layout.copy(x)
    if result.dtype is x.dtype or dtypes.RANK[result.dtype] != dtypes.RANK[x.dtype]:
        return result
    if x.dtype in dtypes.LIMITS:  # a bound beyond the dtype would wrap around
        result = clip(result, *dtypes.LIMITS[x.dtype])
    return casts.cast(result, x.dtype)
