"""Powers, exponentials, logarithms and trigonometry, element by element."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Routine
from arrayx._core.array import Array
from arrayx._host.kernels import POWERS
from arrayx._prims.elementwise import circular_lowerings as circular, complex_lowerings as cx, kinks
from arrayx._prims.elementwise.arithmetic import as_weights, sqrt, square
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import NUMERIC, REAL_FLOATING, Pointwise, as_ufunc, binary, unary


def _function(
    name: str,
    derivative: Routine,
    symmetry: cx.Symmetry = "none",
    *,
    on_real: Routine | None = None,
    on_complex: Routine | None = None,
    periodic: bool = False,
    numpy: Routine | None = None,
    cost: float = 2.0,
) -> Pointwise:
    """A function that NumPy and `jax.numpy` know by one name. See `cx.function` for the complex arguments."""
    kernel = numpy or getattr(np, name)

    def plain(j: Any, x: Any) -> Any:
        return getattr(j.np, name)(x)

    def xla(j: Any, x: Any) -> Any:
        if cx.is_complex(x):
            return cx.function(j, x, on_complex or plain, kernel, symmetry, periodic)
        if name in circular.BY_NAME and circular.pays(j, x):
            return circular.BY_NAME[name](j, x)
        return (on_real or plain)(j, x)

    return unary(name, numpy=kernel, xla=xla, derivative=derivative, cost=cost)


def _for_complex(ufunc: np.ufunc, replacement: Routine) -> Routine:
    """A kernel that is `ufunc` for real numbers only."""
    kernel = as_ufunc(replacement)

    def either(x: NDArray, **options: Any) -> Any:
        return (kernel if x.dtype.kind == "c" else ufunc)(x, **options)

    either.on_real = ufunc  # type: ignore[attr-defined]  # for the executor
    return either


def _complex_expm1(z: NDArray) -> NDArray:
    # NumPy's formula has none of the special values of `exp`, and overflows early.
    out = np.where(np.isfinite(z) & (z.real < 40), np.expm1(z), np.exp(z) - 1)
    out.real += 0.0
    return out


def _complex_log1p(z: NDArray) -> NDArray:
    # NumPy's adds 1 first, and so loses the real part near zero.
    x, y = z.real, z.imag
    out = np.asarray(np.log1p(z))
    out.real = np.where(abs(z) < 0.5, np.log1p(x * (2 + x) + y * y) / 2, out.real)
    return out


def _complex_tanh(z: NDArray) -> NDArray:
    # At an infinite real part, the standard gives the zero the sign of y, and C that of sin(2y).
    out = np.asarray(np.tanh(z))
    out.imag = np.where(np.isinf(z.real), np.copysign(0, z.imag), out.imag)
    return out


exp = _function(
    "exp", lambda out: out, on_real=lambda j, x: j.exp(x), on_complex=cx.exp, periodic=True, cost=1.2
)
expm1 = _function(
    "expm1",
    lambda x: exp(x),
    on_complex=cx.expm1,
    periodic=True,
    numpy=_for_complex(np.expm1, _complex_expm1),
)
log = _function("log", lambda g, x: g / x, on_real=lambda j, x: j.log(x), cost=1.2)
log1p = _function("log1p", lambda g, x: g / (1 + x), numpy=_for_complex(np.log1p, _complex_log1p))
log2 = _function("log2", lambda g, x: g / (x * math.log(2)), on_complex=partial(cx.log, base=2))
log10 = _function(
    "log10",
    lambda g, x: g / (x * math.log(10)),
    on_real=lambda j, x: j.log(x) * (1 / math.log(10)),
    on_complex=partial(cx.log, base=10),
)

sin: Pointwise = _function("sin", lambda x: cos(x), "odd", on_complex=cx.sin, periodic=True)
cos: Pointwise = _function("cos", lambda x: -sin(x), "even", on_complex=cx.cos, periodic=True)
tan = _function("tan", lambda out: 1 + out * out, "odd", on_complex=cx.tan, periodic=True)
asin = _function(
    "asin",
    lambda g, x: g / sqrt((1 - x) * (1 + x)),
    "odd",
    on_real=lambda j, x: j.np.where(abs(x) < 1e-10, x, j.np.asin(x)),
)
acos = _function("acos", lambda g, x: -g / sqrt((1 - x) * (1 + x)))
atan = _function("atan", lambda g, x: g / (1 + x * x), "odd", on_complex=cx.atan)

sinh: Pointwise = _function(
    "sinh", lambda x: cosh(x), "odd", on_real=cx.real_sinh, on_complex=cx.sinh, periodic=True
)
cosh: Pointwise = _function(
    "cosh", lambda x: sinh(x), "even", on_real=cx.real_cosh, on_complex=cx.cosh, periodic=True
)
tanh = _function(
    "tanh", lambda out: 1 - out * out, "odd", on_complex=cx.tanh, numpy=_for_complex(np.tanh, _complex_tanh)
)
asinh = _function("asinh", lambda g, out: g / cosh(out), "odd", on_complex=cx.asinh)
acosh = _function("acosh", lambda g, x: g / (sqrt(x - 1) * sqrt(x + 1)))
atanh = _function("atanh", lambda g, x: g / ((1 - x) * (1 + x)), "odd")


def _hypot_vjp(g: Array, x: Array, out: Array) -> Array:
    return kinks.guarded(g * choose(out == 0, 0, x / out), g, x.broadcast_to(out.shape), out, "hypot or norm")


hypot: Pointwise = binary(
    "hypot",
    numpy=np.hypot,
    xla=lambda j, x, y: j.np.hypot(x, y),
    domain=REAL_FLOATING,
    derivatives=(lambda g, x, out: _hypot_vjp(g, x, out), lambda g, y, out: _hypot_vjp(g, y, out)),
    cost=4.0,
)


def _over_squared_distance(value: Array, x: Array, y: Array) -> Array:
    distance = hypot(x, y)
    return choose(distance == 0, 0, value / distance / distance)


def _lower_atan2(j: Any, x: Any, y: Any) -> Any:
    """XLA's own takes subnormal operands and results for zero."""
    scale = j.np.where(j.np.maximum(abs(x), abs(y)) < 1, 2.0**64, 1).astype(x.dtype)
    return j.np.where(abs(x) < 1e-20 * y, x / y, j.np.atan2(x * scale, y * scale))


atan2 = binary(
    "atan2",
    numpy=np.atan2,
    xla=_lower_atan2,
    domain=REAL_FLOATING,
    derivatives=(lambda x, y: _over_squared_distance(y, x, y), lambda x, y: _over_squared_distance(-x, x, y)),
    cost=4.0,
)


_NEGATIVE_POWER = (
    "pow: integers cannot be raised to negative integer powers; cast the base to a floating dtype"
)


def _power(x: Any, y: Any, **options: Any) -> Any:
    kind = np.result_type(x, y).kind
    if kind == "i" and np.size(x) and np.less(y, 0).any():
        raise ValueError(_NEGATIVE_POWER)
    if kind == "f" and np.size(y) == 1 and y == 0.5 and np.signbit(x).any():
        # NumPy takes a square root here, which differs from a power at -0 and -inf.
        return as_ufunc(lambda: np.where(x == -np.inf, -x, np.power(x, y) + 0))(**options)
    return np.power(x, y, **options)


def _lower_power(j: Any, x: Any, y: Any) -> Any:
    x, y = j.np.broadcast_arrays(x, y)
    if x.dtype.kind not in "iu":
        return j.np.where(y == 0, 1, j.lax.pow(x, y))
    j.check(y < 0, ValueError, _NEGATIVE_POWER)

    def step(bit: Any, state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        result, base, rest = state
        return j.np.where((rest & 1) == 1, result * base, result), base * base, rest >> 1

    return j.fori_loop(0, 8 * x.dtype.itemsize, step, (j.np.ones_like(x), x, y))[0]


def _power_by_base(x: Array, y: Array) -> Array:
    # x ** 0 is constant at x = 0 too, where the general formula is 0 * inf.
    return y * power(x, choose((y == 0) & (x == 0), 1, y - 1))


def _power_by_exponent(x: Array, y: Array, out: Array) -> Array:
    # 0 ** y is constant for positive y, where the general formula is 0 * -inf.
    return out * log(x + as_weights((x == 0) & (y.real >= 0), x))


power: Pointwise = binary(
    "pow",
    numpy=_power,
    xla=_lower_power,
    failures=lambda x, y: [_NEGATIVE_POWER] if y.dtype.kind == "i" else [],
    accepts=lambda x, y: {1: lambda exponent: (exponent >= 0).all()},
    domain=NUMERIC,
    derivatives=(_power_by_base, _power_by_exponent),
    cost=6.0,
)


# x ** n for a small fixed n of at least 3, as products.
small_power: Pointwise = unary(
    "small_power",
    numpy=lambda x, n, **options: np.power(x, x.dtype.type(n), **options),
    kernels=("n", POWERS),
    xla=lambda j, x, n: j.lax.integer_pow(x, n),
    domain=NUMERIC,
    derivative=lambda x, n: n * (square(x) if n == 3 else small_power(x, n=n - 1)),
    cost=10.0,
)
