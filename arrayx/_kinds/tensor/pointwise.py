"""PyTorch's element-wise operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from arrayx._api.arguments.operands import as_array
from arrayx._api.extensions import networks, value_checks
from arrayx._api.interop.host_calls import is_tracked
from arrayx._api.standard import elementwise, logic, manipulation, searching
from arrayx._base import dtypes
from arrayx._base.dtypes import HALVES, INEXACT
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import in_transform
from arrayx._core.payloads import has_values
from arrayx._core.tracers import is_traced
from arrayx._kinds import shorthands as shorthands
from arrayx._kinds.formulas import of_numpy
from arrayx._kinds.tensor.dialect import in_dtype, inexact, is_torch, promoted, result_type
from arrayx._kinds.tensor.memory import read_only
from arrayx._kinds.tensor.table import offer, only_function, operation
from arrayx._prims.elementwise.casts import make_complex
from arrayx.special import _functions as special


def _found(names: str, source: Any) -> tuple[Callable[..., Any], str]:
    """A function and its docstring. One of `arrayx.numpy` is given by its name, and looked up when it is called."""
    if not isinstance(source, str):
        return source, source.__doc__
    return lambda *operands: of_numpy(source)(*operands), f"`{names.split()[0]}` of each element."


def _kept(result: Array, x: Any) -> Array:
    """SciPy's functions widen half precision, and PyTorch's do not."""
    return (
        result.to(x.dtype)
        if is_torch(x) and x.dtype in HALVES and result.dtype in dtypes.FLOATING
        else result
    )


def unary(names: str, source: Any, floating: bool = True, in_place: bool = True) -> None:
    function, doc = _found(names, source)

    def apply(input: Array) -> Array:
        return _kept(function(inexact(input) if floating else input), input)

    apply.__name__, apply.__doc__ = names.split()[0], doc
    apply.__qualname__ = apply.__name__
    offer(apply, names, in_place)


def _check_divisor(x: Any, y: Any, op: str) -> None:
    """PyTorch refuses an integer's division by zero on the host. A pending divisor is not waited for."""
    if (is_torch(x) or is_torch(y)) and result_type(x, y) not in INEXACT:
        if isinstance(y, Array) and (
            is_traced(current := live(y)) or not has_values(current) or in_transform()
        ):
            return
        if not (y.all() if isinstance(y, Array) else y):
            raise RuntimeError(f"{op}: an integer is divided by zero; for inf or nan, cast it to a float")


def binary(
    names: str, source: Any, floating: bool = False, in_place: bool = True, divides: bool = False
) -> None:
    function, doc = _found(names, source)

    def apply(input: Array, other: Any) -> Array:
        x, y = promoted(input, other, floating=floating)
        if divides:
            _check_divisor(x, y, names)
        return _kept(function(x, y), x)

    apply.__name__, apply.__doc__ = names.split()[0], doc
    apply.__qualname__ = apply.__name__
    offer(apply, names, in_place)


for _name in (
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "reciprocal",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
):
    unary(_name, getattr(elementwise, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    unary(f"a{_name} arc{_name}", getattr(elementwise, f"a{_name}"))
for _name in ("erf", "erfc", "erfinv", "digamma", "i0", "sinc"):
    unary(_name, getattr(special, _name))
for _name in ("exp2", "deg2rad", "rad2deg"):
    unary(_name, _name)
unary("lgamma", special.gammaln)
unary("sigmoid", networks.sigmoid)
unary("rsqrt", networks.rsqrt)
unary("isreal", "isreal", floating=False, in_place=False)
unary("signbit", logic.signbit, in_place=False)
unary("absolute", elementwise.abs, floating=False)
unary("negative", elementwise.negative, floating=False)
unary("fix", elementwise.trunc, floating=False)
unary("bitwise_not", logic.bitwise_invert, floating=False)
unary("logical_not", logic.logical_not, floating=False)

binary("eq", logic.equal)
binary("ne not_equal", logic.not_equal)
binary("lt less", logic.less)
binary("le less_equal", logic.less_equal)
binary("gt greater", logic.greater)
binary("ge greater_equal", logic.greater_equal)
for _name in ("and", "or", "xor", "left_shift", "right_shift"):
    binary(f"bitwise_{_name}", getattr(logic, f"bitwise_{_name}"))
for _name in ("and", "or", "xor"):
    binary(f"logical_{_name}", getattr(logic, f"logical_{_name}"))
for _name in ("maximum", "minimum"):
    binary(_name, getattr(elementwise, _name))
for _name in ("hypot", "copysign", "nextafter", "logaddexp"):
    binary(_name, getattr(elementwise, _name), floating=True)
for _name in ("fmax", "fmin", "gcd", "lcm"):
    binary(_name, _name)
binary("floor_divide", elementwise.floor_divide, divides=True)
binary("remainder", elementwise.remainder, divides=True)
binary("fmod", "fmod", divides=True)
binary("atan2 arctan2", elementwise.atan2, floating=True)
binary("logaddexp2", "logaddexp2", floating=True, in_place=False)
binary("xlogy", special.xlogy, floating=True)
binary("igamma", special.gammainc, floating=True)
binary("igammac", special.gammaincc, floating=True)


@operation()
def angle(input: Array) -> Array:
    """The phase of each element. That of a real zero is 0, whatever its sign."""
    x = inexact(input)
    return of_numpy("angle")(x if x.dtype.kind == "c" else x + 0)  # type: ignore[no-any-return]


@operation(in_place=True)
def add(input: Array, other: Any, *, alpha: Any = 1) -> Array:
    """`input + alpha * other`."""
    return shorthands.add(*promoted(input, other), alpha=alpha)


@operation("sub subtract", in_place=True)
def sub(input: Array, other: Any, *, alpha: Any = 1) -> Array:
    """`input - alpha * other`."""
    return shorthands.sub(*promoted(input, other), alpha=alpha)


def _scaled(function: Callable[[Any, Any], Array], x: Any, y: Any, floating: bool) -> Array:
    """A product or a quotient. Beside half precision, a single number keeps the range of float32."""
    if (is_torch(x) or is_torch(y)) and not (getattr(x, "ndim", 0) and getattr(y, "ndim", 0)):
        if (dtype := result_type(x, y)) in HALVES:
            return function(in_dtype(x, dtypes.float32), in_dtype(y, dtypes.float32)).to(dtype)
    return function(*promoted(x, y, floating=floating))


@operation("mul multiply", in_place=True)
def mul(input: Array, other: Any) -> Array:
    """The product of each pair."""
    return _scaled(elementwise.multiply, input, other, False)


@operation("div divide true_divide", in_place=True)
def div(input: Array, other: Any, *, rounding_mode: str | None = None) -> Array:
    """The quotient of each pair: as it is, rounded down with "floor", or toward zero with "trunc"."""
    if rounding_mode is None:
        return _scaled(elementwise.divide, input, other, True)
    x, y = promoted(input, other)
    _check_divisor(x, y, "div")
    if rounding_mode == "floor":
        return elementwise.floor_divide(x, y)
    if rounding_mode != "trunc":
        raise ValueError(f"div: rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}")
    if result_type(x, y) in INEXACT:
        return elementwise.trunc(elementwise.divide(x, y))
    return elementwise.floor_divide(x - of_numpy("fmod")(x, y), y)


@operation(in_place=True)
def pow(input: Array, exponent: Any) -> Array:
    """Each element to a power."""
    return elementwise.pow(*promoted(input, exponent))


@operation(in_place=True)
def float_power(input: Array, exponent: Any) -> Array:
    """`pow` in double precision."""
    dtype = dtypes.promote(result_type(input, exponent), dtypes.float64)
    return elementwise.pow(in_dtype(input, dtype), in_dtype(exponent, dtype))


@operation(in_place=True)
def ldexp(input: Array, other: Any) -> Array:
    """`input * 2 ** other`."""
    x, y = promoted(input, other, floating=True)
    return x * 2.0**y  # type: ignore[no-any-return]


@operation(in_place=True)
def heaviside(input: Array, values: Array) -> Array:
    """0 below zero, 1 above it, and `values` at it."""
    return searching.where(input == 0, values, (input > 0).to(input.dtype))


@operation(in_place=True)
def sign(input: Array) -> Array:
    """-1, 0 or 1 for each element. That of NaN is 0."""
    if input.dtype is dtypes.bool:
        return input.clone()
    signs = elementwise.sign(input)
    return searching.where(input.isnan(), 0, signs) if input.dtype in dtypes.FLOATING else signs


offer(sign, "sgn", in_place=True)


@operation()
def positive(input: Array) -> Array:
    """The array itself."""
    return input


@operation("conj_physical", in_place=True)
def conj(input: Array) -> Array:
    """The conjugate of each element. Of real numbers it is the array itself."""
    return elementwise.conj(input) if input.dtype.kind == "c" else input


offer(conj)


@operation(in_place=True)
def frac(input: Array) -> Array:
    """The part of each element after the point, with its sign."""
    return input - elementwise.trunc(input)


@operation(in_place=True)
def round(input: Array, *, decimals: int = 0) -> Array:
    """The nearest number with so many decimals. A tie goes to the even one."""
    return of_numpy("round")(input, decimals) if decimals else elementwise.round(input)


@operation("clamp clip", in_place=True)
def clamp(input: Array, min: Any = None, max: Any = None) -> Array:
    """Each element held within `[min, max]`. Where the bounds cross, `max` wins."""
    return elementwise.clip(*promoted(input, min, max))


@operation(in_place=True)
def clamp_min(input: Array, min: Any) -> Array:
    """`clamp` from below."""
    return clamp(input, min)


@operation(in_place=True)
def clamp_max(input: Array, max: Any) -> Array:
    """`clamp` from above."""
    return clamp(input, None, max)


@operation(in_place=True)
def lerp(input: Array, end: Any, weight: Any) -> Array:
    """`input + weight * (end - input)`."""
    return networks.lerp(*promoted(input, end, weight))


@operation(in_place=True)
def addcmul(input: Array, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Array:
    """`input + value * tensor1 * tensor2`."""
    x, a, b, scale = promoted(input, tensor1, tensor2, value)
    return networks.addcmul(x, a, b, value=scale)


@operation(in_place=True)
def addcdiv(input: Array, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Array:
    """`input + value * tensor1 / tensor2`."""
    x, a, b, scale = promoted(input, tensor1, tensor2, value, floating=True)
    return networks.addcdiv(x, a, b, value=scale)


@operation(in_place=True)
def logit(input: Array, eps: float | None = None) -> Array:
    """The inverse of `sigmoid`. With `eps`, of the elements held that far from 0 and 1."""
    x = inexact(input)
    return _kept(special.logit(x if eps is None else x.clip(eps, 1 - eps)), x)


@only_function
def polygamma(n: int, input: Array) -> Array:
    """The `n`-th derivative of `digamma`."""
    x = inexact(input)
    return special.polygamma(n, x).to(x.dtype)


@operation(in_place=True)
def nan_to_num(
    input: Array, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """Numbers in the place of NaN and the infinities: by default 0, and the ends of the dtype's range."""
    return of_numpy("nan_to_num")(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)  # type: ignore[no-any-return]


@operation()
def isposinf(input: Array) -> Array:
    """Whether each element is infinite and positive."""
    return input == math.inf


@operation()
def isneginf(input: Array) -> Array:
    """Whether each element is infinite and negative."""
    return input == -math.inf


@operation()
def equal(input: Array, other: Array) -> bool:
    """Whether two arrays have one shape and equal elements."""
    return input.shape == other.shape and bool(logic.equal(*promoted(input, other)).all())


@operation()
def isclose(
    input: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`, for each pair."""
    return value_checks.isclose(input, other, rtol, atol, equal_nan)


@operation()
def allclose(
    input: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every pair."""
    return value_checks.allclose(input, other, rtol, atol, equal_nan)


@only_function
def complex(real: Array, imag: Array) -> Array:
    """Complex numbers from their parts."""
    dtype = dtypes.promote(result_type(real, imag), dtypes.float32)
    return make_complex(*[in_dtype(as_array(part, "complex"), dtype) for part in (real, imag)])


@only_function
def polar(abs: Array, angle: Array) -> Array:
    """Complex numbers from their sizes and angles."""
    return complex(abs * elementwise.cos(angle), abs * elementwise.sin(angle))


@only_function
def view_as_real(input: Array) -> Array:
    """A view of complex numbers, with their two parts along a new last axis."""
    if input.dtype.kind != "c":
        raise TypeError(f"view_as_real: expected complex numbers, not {input.dtype.name}")
    if is_tracked(input):
        return read_only(manipulation.stack([input.real, input.imag], -1))
    return input[..., None].view(dtypes.real_of(input.dtype))


@only_function
def view_as_complex(input: Array) -> Array:
    """A view of the pairs along the last axis as complex numbers."""
    if input.shape[-1:] != (2,) or input.dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(
            f"view_as_complex: expected pairs of float32 or float64, not {input.dtype.name} of shape {input.shape}"
        )
    if is_tracked(input):
        return read_only(make_complex(input[..., 0], input[..., 1]))
    return input.view(dtypes.complex_of(input.dtype))[..., 0]
