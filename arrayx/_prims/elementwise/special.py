"""Special functions, element by element. The cpu kernels are SciPy's, imported on first use."""

from __future__ import annotations

import functools
import importlib
import inspect
import math
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.primitive import Routine
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._prims import host_loops
from arrayx._prims.along_axes.reduction_kernels import double_of
from arrayx._prims.elementwise import (
    bessel_lowerings as bessel,
    complex_special_lowerings as on_complex,
    special_lowerings as lower,
)
from arrayx._prims.elementwise.arithmetic import sign
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import (
    REAL_FLOATING,
    Pointwise,
    as_ufunc,
    binary,
    pointwise,
    vectorised,
)
from arrayx._prims.elementwise.special_lowerings import LOG_ROOT_TAU, MILLS, polynomial
from arrayx._prims.elementwise.transcendental import cos, exp, expm1, log, log1p, power

# SciPy has no kernels narrower than float32.
COMPLEX = {dtype: dtypes.promote(dtype, dtypes.float32) for dtype in dtypes.ALL}
REAL = {dtype: wide for dtype, wide in COMPLEX.items() if dtype.kind != "c"}


@functools.cache
def _scipy(name: str) -> Any:
    return inspect.unwrap(getattr(importlib.import_module("scipy.special"), name))


def _in_double(function: Routine) -> Routine:
    """A lowering that computes in double precision, as SciPy does."""

    def xla(j: Any, *operands: Any) -> Any:
        dtype = operands[0].dtype
        wide = double_of(dtype)
        return function(j, *(x.astype(wide) for x in j.np.broadcast_arrays(*operands))).astype(dtype)

    return xla


def _or_complex(real: Routine, complex_: Routine | None) -> Routine:
    """Without a lowering of their own, complex operands go to SciPy on the host."""

    def xla(j: Any, *operands: Any) -> Any:
        if operands[0].dtype.kind != "c":
            return real(j, *operands)
        return NotImplemented if complex_ is None else _in_double(complex_)(j, *operands)

    return xla


def _special(name: str, operands: str, *derivatives: Routine, **fields: Any) -> Pointwise:
    """By default: SciPy's ufunc and the lowering that have this name, for real numbers."""
    if "xla" not in fields:
        fields["xla"] = _or_complex(_in_double(getattr(lower, name)), getattr(on_complex, name, None))
    defaults = {
        "numpy": lambda *values, **options: _scipy(name)(*values, **options),
        "domain": REAL,
        "cost": 10.0,
    }
    return pointwise(name, operands.split(), derivatives=derivatives, **{**defaults, **fields})


def _missing(name: str, parameter: str) -> Routine:
    def rule() -> Array:
        raise NotImplementedError(
            f"{name}: the derivative with respect to {parameter} is not implemented; pass {parameter}.detach()"
        )

    return rule


def _widened(name: str) -> Routine:
    """The kernel for a SciPy function that is no ufunc, or that fails in float32."""

    def kernel(*values: Any) -> Any:
        wide = [x.astype(double_of(x.dtype), copy=False) for x in values]
        return _scipy(name)(*wide).astype(values[0].dtype, copy=False)

    return as_ufunc(kernel)


_SLOPE = 2 / math.sqrt(math.pi)

erf = _special(
    "erf",
    "x",
    lambda x: _SLOPE * exp(-(x * x)),
    xla=_or_complex(lambda j, x: j.lax.erf(x), on_complex.erf),
    domain=COMPLEX,
)
erfc = _special(
    "erfc",
    "x",
    lambda x: -_SLOPE * exp(-(x * x)),
    xla=_or_complex(lambda j, x: j.lax.erfc(x), on_complex.erfc),
    domain=COMPLEX,
)


def _lower_erfcx(j: Any, x: Any) -> Any:
    far = polynomial(0.5 / (x * x), MILLS) * (_SLOPE / 2) / x
    return j.np.where(x > 15, far, j.np.exp(x * x) * j.lax.erfc(x))


def _erfcx_slope(x: Array, out: Array) -> Array:
    u = 0.5 / (x * x)  # far out the two terms cancel, and the series has their difference
    return choose(x > 15, _SLOPE * u * polynomial(u, MILLS[1:]), 2 * x * out - _SLOPE)


erfcx = _special("erfcx", "x", _erfcx_slope, xla=_in_double(_lower_erfcx))
erfinv = _special("erfinv", "x", lambda out: exp(out * out) / _SLOPE)
ndtr = _special(
    "ndtr",
    "x",
    lambda x: exp(-0.5 * (x * x) - LOG_ROOT_TAU),
    xla=_or_complex(lower.ndtr, on_complex.ndtr),
    domain=COMPLEX,
)
ndtri = _special("ndtri", "x", lambda out: exp(0.5 * (out * out) + LOG_ROOT_TAU))


def _log_ndtr_slope(x: Array, out: Array) -> Array:
    # Far to the left, the terms of the exponent cancel.
    far = (x.real < -10) & (x.real < -2 * abs(x.imag)) if x.dtype.kind == "c" else x < -14
    series = -x / polynomial(1 / (x * x), MILLS)
    return choose(far, series, exp(-0.5 * (x * x) - LOG_ROOT_TAU - out))


log_ndtr = _special("log_ndtr", "x", _log_ndtr_slope, domain=COMPLEX)

# This one is NumPy's: it is faster than SciPy's, and a neural network then has no need to import SciPy.
expit: Pointwise = _special(
    "expit",
    "x",
    lambda x, out: out * expit(-x),
    numpy=vectorised("expit", lambda x, **options: np.reciprocal(1 + np.exp(-x), **options)),
    xla=lambda j, x: 1 / (1 + j.np.exp(-x)),
    cost=2.0,
)
logit = _special("logit", "x", lambda g, x: g / (x * (1 - x)))
entr = _special("entr", "x", lambda x: -1 - log(x))


def _share(x: Array, y: Array) -> Array:
    """exp(x) / (exp(x) + exp(y)), which is zero for a term of -inf even if both are."""
    gap = choose((x == y) & (abs(x) == math.inf), 0, x - y)
    return choose(x == -math.inf, 0, expit(gap))


def _lower_logaddexp(j: Any, x: Any, y: Any) -> Any:
    gap = j.np.where(x == y, 0, abs(x - y))  # also for equal infinities
    return j.np.where(gap != gap, gap, j.np.maximum(x, y) + j.np.log1p(j.exp(-gap)))


logaddexp = binary(
    "logaddexp",
    numpy=np.logaddexp,
    xla=_lower_logaddexp,
    domain=REAL_FLOATING,
    derivatives=(lambda x, y: _share(x, y), lambda x, y: _share(y, x)),
    cost=10.0,
)


def _ratio(x: Array, y: Array) -> Array:
    """x / y, and zero where both are."""
    return x / choose((x == 0) & (y == 0), 1, y)


def _times_log(name: str, logarithm: Pointwise, shift: int) -> Pointwise:
    """x * logarithm(y), which is zero where x is. The logarithm's pole is at -shift."""

    def xla(j: Any, x: Any, y: Any) -> Any:
        assert logarithm.xla is not None
        return j.np.where((x == 0) & ~j.np.isnan(y), 0, x * logarithm.xla(j, y))

    return _special(
        name,
        "x y",
        lambda x, y: choose((x == 0) & (y.real <= -shift) & (y.imag == 0), 0, logarithm(y)),
        lambda x, y: _ratio(x, y + shift),
        xla=xla,
        domain=COMPLEX,
    )


xlogy = _times_log("xlogy", log, 0)
xlog1py = _times_log("xlog1py", log1p, 1)
rel_entr = _special(
    "rel_entr",
    "x y",
    lambda x, y: choose((x == 0) & (y == 0), 0, log(x) - log(y) + 1),
    lambda x, y: -_ratio(x, y),
)


def _boxcox_by_power(x: Array, y: Array, out: Array) -> Array:
    logarithm = log(x)
    t = y * logarithm
    series = logarithm * logarithm * polynomial(t, [(n + 1) / math.factorial(n + 2) for n in range(11)])
    closed = (choose(t == -math.inf, 0, t * exp(t)) - expm1(t)) / (y * y)
    return choose(abs(t) < 0.2, series, closed)


boxcox = _special("boxcox", "x y", lambda x, y: power(x, y - 1), _boxcox_by_power)


def _sinc_slope(x: Array, out: Array) -> Array:
    t = math.pi * x
    terms = [(-1) ** n * 2 * n * math.pi / math.factorial(2 * n + 1) for n in range(1, 8)]
    return choose(abs(t) < 0.5, t * polynomial(t * t, terms), (cos(t) - out) / x)


sinc = _special("sinc", "x", _sinc_slope, numpy=_widened("sinc"), xla=_in_double(lower.sinc), domain=COMPLEX)


def _trigamma(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise NotImplementedError(
            "psi: the derivative is not implemented for complex numbers; pass x.detach()"
        )
    return hurwitz_zeta(scalar(2, x.dtype, x), x)


psi = _special("psi", "x", _trigamma, domain=COMPLEX)
gamma = _special("gamma", "x", lambda x, out: out * psi(x), domain=COMPLEX)
gammaln = _special("gammaln", "x", lambda x: psi(x))
betaln = _special("betaln", "x y", lambda x, y: psi(x) - psi(x + y), lambda x, y: psi(y) - psi(x + y))

riemann_zeta = _special("riemann_zeta", "x", _missing("zeta", "x"), numpy=_widened("zeta"), domain=COMPLEX)
hurwitz_zeta: Pointwise = _special(
    "hurwitz_zeta",
    "x q",
    _missing("zeta", "x"),
    lambda x, q: -x * hurwitz_zeta(x + 1, q),
    numpy=as_ufunc(lambda x, q: _scipy("zeta")(x, q.real)),
    domain=COMPLEX,
    cost=60.0,
)
polygamma: Pointwise = _special(
    "polygamma",
    "n x",
    _missing("polygamma", "n"),
    lambda n, x: polygamma(n + 1, x),
    numpy=_widened("polygamma"),
    cost=60.0,
)


def _gamma_density(a: Array, x: Array) -> Array:
    return choose(x == math.inf, 0, exp(xlogy(a - 1, x) - x - gammaln(a)))


# XLA's loops run every element for as long as the slowest, so on the host SciPy is faster.
gammainc = _special(
    "gammainc",
    "a x",
    _missing("gammainc", "a"),
    _gamma_density,
    xla=_in_double(functools.partial(lower.incomplete_gamma, upper=False)),
)
gammaincc = _special(
    "gammaincc",
    "a x",
    _missing("gammaincc", "a"),
    lambda a, x: -_gamma_density(a, x),
    xla=_in_double(functools.partial(lower.incomplete_gamma, upper=True)),
)
betainc = _special(
    "betainc",
    "a b x",
    _missing("betainc", "a"),
    _missing("betainc", "b"),
    lambda a, b, x: exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)),
    numpy=_widened("betainc"),
)


def _student_density(df: Array, t: Array) -> Array:
    finite = -(xlog1py((df + 1) / 2, t * t / df) + log(df) / 2 + betaln(df / 2, scalar(0.5, df.dtype, df)))
    return exp(choose(df == math.inf, -t * t / 2 - LOG_ROOT_TAU, finite))


def _lower_stdtr(j: Any, df: Any, t: Any) -> Any:
    # Near the centre df / (df + t * t) rounds to 1, so the complement is the accurate argument there.
    central, half = t * t < j.np.minimum(df, 1), j.np.full_like(df, 0.5)
    a, b = j.np.where(central, half, df / 2), j.np.where(central, df / 2, half)
    part = lower.betainc(j, a, b, j.np.where(central, t * t, df) / (df + t * t)) / 2
    tail = j.np.where(central, 0.5 - part, part)
    result = j.np.where(df == math.inf, lower.ndtr(j, t), j.np.where(t < 0, tail, 1 - tail))
    return j.np.where(df > 0, result, math.nan)


stdtr = _special(
    "stdtr",
    "df t",
    _missing("stdtr", "df"),
    _student_density,
    numpy=_widened("stdtr"),
    xla=_in_double(_lower_stdtr),
)


def _i1_over_x(x: Array, value: Array, scale: Array | int) -> Array:
    """`value` / x, where `value` is `scale` times i1(x)."""
    return choose(abs(x) < 0.01, scale * polynomial(x * x, (1 / 2, 1 / 16, 1 / 384, 1 / 18432)), value / x)


i0: Pointwise = _special(
    "i0", "x", lambda x: i1(x), xla=_in_double(lambda j, x: j.lax.bessel_i0e(x) * j.np.exp(abs(x)))
)
i1: Pointwise = _special(
    "i1",
    "x",
    lambda x, out: i0(x) - _i1_over_x(x, out, 1),
    xla=_in_double(lambda j, x: j.lax.bessel_i1e(x) * j.np.exp(abs(x))),
)
i0e: Pointwise = _special(
    "i0e", "x", lambda x, out: i1e(x) - sign(x) * out, xla=lambda j, x: j.lax.bessel_i0e(x)
)
i1e: Pointwise = _special(
    "i1e",
    "x",
    lambda x, out: i0e(x) - sign(x) * out - _i1_over_x(x, out, exp(-abs(x))),
    xla=lambda j, x: j.lax.bessel_i1e(x),
)


def _j1_slope(x: Array, out: Array) -> Array:
    series = polynomial(x * x, (1 / 2, -3 / 16, 5 / 384, -7 / 18432, 1 / 163840))
    return choose(abs(x) < 0.03, series, j0(x) - out / x)


def _oscillating(name: str, lowering: Routine, derivative: Routine) -> Pointwise:
    return _special(name, "x", derivative, xla=_in_double(functools.partial(lowering, order=int(name[1]))))


j0: Pointwise = _oscillating("j0", bessel.first_kind, lambda x: -j1(x))
j1: Pointwise = _oscillating("j1", bessel.first_kind, _j1_slope)
y0: Pointwise = _oscillating("y0", bessel.second_kind, lambda x: -y1(x))
y1: Pointwise = _oscillating("y1", bessel.second_kind, lambda x, out: y0(x) - out / x)


def _of_fixed_order(name: str, derivative: Routine) -> Pointwise:
    def xla(j: Any, x: Any) -> Any:
        return bessel.decaying(j.np, j.while_loop, j.np.full_like(x, int(name[1])), x, 0, name[-1] == "e")

    # XLA's loops run every element for as long as the slowest, so on the host SciPy is faster.
    return _special(name, "x", derivative, xla=_in_double(xla))


k0: Pointwise = _of_fixed_order("k0", lambda x: -k1(x))
k1: Pointwise = _of_fixed_order("k1", lambda x, out: -k0(x) - out / x)
k0e: Pointwise = _of_fixed_order("k0e", lambda x, out: out - k1e(x))
k1e: Pointwise = _of_fixed_order("k1e", lambda x, out: out - k0e(x) - out / x)


@functools.cache
def _of_any_order(scaled: bool, by_order: int) -> Pointwise:
    """`kv` or `kve`, differentiated `by_order` times in the order."""
    name = "kve" if scaled else "kv"

    def slope(v: Array, x: Array) -> Array:
        return (prim(v - 1, x) + prim(v + 1, x)) * -0.5

    def kernel(v: Any, x: Any) -> Any:
        dtype, (v, x) = x.dtype, np.broadcast_arrays(v.astype(np.float64), x.astype(np.float64))
        # SciPy has no derivative in the order, gives up beyond 1e9, and overflows before the result does.
        result = np.full(x.shape, np.nan) if by_order else np.asarray(_scipy(name)(v, x))
        if (rest := ~np.isfinite(result)).any():
            result[rest] = bessel.decaying(np, host_loops.while_loop, v[rest], x[rest], by_order, scaled)
        return result.astype(dtype, copy=False)

    prim: Pointwise = _special(
        name + "_by_order" * by_order,
        "v x",
        lambda v, x: _of_any_order(scaled, by_order + 1)(v, x),
        (lambda v, x, out: out + slope(v, x)) if scaled else slope,
        numpy=as_ufunc(kernel),
        xla=_in_double(lambda j, v, x: bessel.decaying(j.np, j.while_loop, v, x, by_order, scaled)),
        cost=60.0,
    )
    return prim


kv, kve = _of_any_order(False, 0), _of_any_order(True, 0)
