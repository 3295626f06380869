"""The functions of `arrayx.special`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Unpack

from arrayx._api.arguments.operands import Operand, as_array, common_dtype, either, in_domain, promoted, unary
from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._api.standard.data_types import astype
from arrayx._base import dtypes
from arrayx._base.dtypes import DType
from arrayx._base.shapes import Axes
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._core.operators import unpromoted
from arrayx._implicit.attached import is_tracked, with_value
from arrayx._prims.along_axes import softmax as normalised
from arrayx._prims.elementwise import special
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import Pointwise
from arrayx._prims.structure.ranges import iota
from arrayx.special import _tails

__all__ = [
    "betainc",
    "betaln",
    "boxcox",
    "digamma",
    "chdtr",
    "chdtrc",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "expit",
    "fdtr",
    "fdtrc",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "j0",
    "j1",
    "k0",
    "k0e",
    "k1",
    "k1e",
    "kv",
    "kve",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "rel_entr",
    "sinc",
    "softmax",
    "stdtr",
    "xlog1py",
    "xlogy",
    "y0",
    "y1",
    "zeta",
]


def _apply(prim: Pointwise, *operands: Operand) -> Array:
    if len(operands) == 1 and (out := unpromoted(prim, *operands)) is not None:
        return out
    dtype = common_dtype(prim.name, operands)
    if len(operands) == 1:
        result = unary(prim, operands[0])
    else:
        result = prim(*promoted(prim.name, *operands, domain=prim.domain))
    return cast(result, dtype) if dtype in dtypes.HALVES else result


def _tail(prim: Pointwise, integral: Callable[..., Array], *operands: Operand) -> Array:
    """A primitive that has no derivative by its shape parameters. If one is tracked, `integral` supplies it."""
    if not any(map(is_tracked, operands[:-1])):
        return _apply(prim, *operands)
    value = _apply(prim, *[x.detach() if isinstance(x, Array) else x for x in operands])
    return with_value(value, integral(*promoted(prim.name, *operands, domain=prim.domain)))


def erf(x: Operand, /) -> Array:
    """The error function."""
    return _apply(special.erf, x)


def erfc(x: Operand, /) -> Array:
    """`1 - erf(x)`, without the loss of digits for large `x`."""
    return _apply(special.erfc, x)


def erfcx(x: Operand, /) -> Array:
    """`exp(x**2) * erfc(x)`, without the overflow of the one or the underflow of the other."""
    return _apply(special.erfcx, x)


def erfinv(x: Operand, /) -> Array:
    """The inverse of `erf`, on [-1, 1]."""
    return _apply(special.erfinv, x)


def ndtr(x: Operand, /) -> Array:
    """The standard normal distribution's probability below `x`."""
    return _apply(special.ndtr, x)


def log_ndtr(x: Operand, /) -> Array:
    """The logarithm of `ndtr`, accurate far into both tails."""
    return _apply(special.log_ndtr, x)


def ndtri(x: Operand, /) -> Array:
    """The inverse of `ndtr`: the standard normal quantile."""
    return _apply(special.ndtri, x)


def expit(x: Operand, /) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return _apply(special.expit, x)


def logit(x: Operand, /) -> Array:
    """The inverse of `expit`: `log(x / (1 - x))`."""
    return _apply(special.logit, x)


def entr(x: Operand, /) -> Array:
    """`-x * log(x)`, which is 0 at zero and -inf below it."""
    return _apply(special.entr, x)


def gamma(x: Operand, /) -> Array:
    """The gamma function, which is `(x - 1)!` for a positive integer."""
    return _apply(special.gamma, x)


def gammaln(x: Operand, /) -> Array:
    """The logarithm of the magnitude of `gamma`."""
    return _apply(special.gammaln, x)


def psi(x: Operand, /) -> Array:
    """The digamma function: the derivative of `gammaln`."""
    return _apply(special.psi, x)


def i0(x: Operand, /) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    return _apply(special.i0, x)


def i0e(x: Operand, /) -> Array:
    """`exp(-abs(x)) * i0(x)`, which does not overflow."""
    return _apply(special.i0e, x)


def i1(x: Operand, /) -> Array:
    """The modified Bessel function of the first kind, of order 1."""
    return _apply(special.i1, x)


def i1e(x: Operand, /) -> Array:
    """`exp(-abs(x)) * i1(x)`, which does not overflow."""
    return _apply(special.i1e, x)


def j0(x: Operand, /) -> Array:
    """The Bessel function of the first kind, of order 0."""
    return _apply(special.j0, x)


def j1(x: Operand, /) -> Array:
    """The Bessel function of the first kind, of order 1."""
    return _apply(special.j1, x)


def y0(x: Operand, /) -> Array:
    """The Bessel function of the second kind, of order 0. It is NaN for negative `x`."""
    return _apply(special.y0, x)


def y1(x: Operand, /) -> Array:
    """The Bessel function of the second kind, of order 1. It is NaN for negative `x`."""
    return _apply(special.y1, x)


def k0(x: Operand, /) -> Array:
    """The modified Bessel function of the second kind, of order 0. It is NaN for negative `x`."""
    return _apply(special.k0, x)


def k0e(x: Operand, /) -> Array:
    """`exp(x) * k0(x)`, which does not underflow."""
    return _apply(special.k0e, x)


def k1(x: Operand, /) -> Array:
    """The modified Bessel function of the second kind, of order 1. It is NaN for negative `x`."""
    return _apply(special.k1, x)


def k1e(x: Operand, /) -> Array:
    """`exp(x) * k1(x)`, which does not underflow."""
    return _apply(special.k1e, x)


def kv(v: Operand, x: Operand, /) -> Array:
    """The modified Bessel function of the second kind, of real order `v`. It is differentiable in `v` too."""
    return _apply(special.kv, v, x)


def kve(v: Operand, x: Operand, /) -> Array:
    """`exp(x) * kv(v, x)`, which does not underflow."""
    return _apply(special.kve, v, x)


def sinc(x: Operand) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    return _apply(special.sinc, x)


def rel_entr(x: Operand, y: Operand, /) -> Array:
    """`x * log(x / y)`: 0 where `x` is zero, and inf where either is negative."""
    return _apply(special.rel_entr, x, y)


def xlogy(x: Operand, y: Operand, /) -> Array:
    """`x * log(y)`, and 0 where `x` is zero."""
    return _apply(special.xlogy, x, y)


def xlog1py(x: Operand, y: Operand, /) -> Array:
    """`x * log1p(y)`, and 0 where `x` is zero."""
    return _apply(special.xlog1py, x, y)


def boxcox(x: Operand, lmbda: Operand, /) -> Array:
    """The Box-Cox transform, `(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is zero."""
    return _apply(special.boxcox, x, lmbda)


def betaln(a: Operand, b: Operand, /) -> Array:
    """The logarithm of the magnitude of the beta function."""
    return _apply(special.betaln, a, b)


def gammainc(a: Operand, x: Operand, /) -> Array:
    """The regularised lower incomplete gamma function."""
    return _tail(special.gammainc, _tails.of_gamma, a, x)


def gammaincc(a: Operand, x: Operand, /) -> Array:
    """`1 - gammainc(a, x)`, accurate in the upper tail."""
    return _tail(special.gammaincc, functools.partial(_tails.of_gamma, upper=True), a, x)


def betainc(a: Operand, b: Operand, x: Operand, /) -> Array:
    """The regularised incomplete beta function."""
    return _tail(special.betainc, _tails.of_beta, a, b, x)


def chdtr(v: Operand, x: Operand, /) -> Array:
    """The probability below `x` of chi-squared with `v` degrees of freedom."""
    v, x = promoted("chdtr", v, x, domain=special.REAL)
    return gammainc(v / 2, x / 2)


def chdtrc(v: Operand, x: Operand, /) -> Array:
    """`1 - chdtr(v, x)`, accurate in the tail."""
    v, x = promoted("chdtrc", v, x, domain=special.REAL)
    return gammaincc(v / 2, x / 2)


def stdtr(df: Operand, t: Operand, /) -> Array:
    """The probability below `t` of Student's distribution."""
    return _tail(special.stdtr, _tails.of_student, df, t)


def _fisher(op: str, dfn: Operand, dfd: Operand, x: Operand, upper: bool) -> Array:
    operands = promoted(op, dfn, dfd, x, domain=special.REAL)
    m, n, ratio = (cast(operand, dtypes.float64) for operand in operands)
    scaled = m * ratio
    if upper:
        result = betainc(n / 2, m / 2, n / (n + scaled))
    else:
        result = betainc(m / 2, n / 2, choose(scaled == math.inf, 1, scaled / (n + scaled)))
    return cast(choose((m > 0) & (n > 0) & (ratio >= 0), result, math.nan), operands[0].dtype)


def fdtr(dfn: Operand, dfd: Operand, x: Operand, /) -> Array:
    """The probability below `x` of the F distribution."""
    return _fisher("fdtr", dfn, dfd, x, upper=False)


def fdtrc(dfn: Operand, dfd: Operand, x: Operand, /) -> Array:
    """`1 - fdtr(dfn, dfd, x)`, accurate in the tail."""
    return _fisher("fdtrc", dfn, dfd, x, upper=True)


def polygamma(n: Operand, x: Operand) -> Array:
    """The `n`-th derivative of `psi`."""
    return _apply(special.polygamma, n, x)


def zeta(x: Operand, q: Operand | None = None) -> Array:
    """Hurwitz's zeta function, the sum of `(q + k) ** -x`; without `q`, Riemann's. Differentiable in `q` only."""
    if q is None:
        return _apply(special.riemann_zeta, x)
    in_domain(common_dtype("zeta", (q,)), special.REAL, "zeta")
    return _apply(special.hurwitz_zeta, x, q)


def multigammaln(a: Operand, d: int | Array) -> Array:
    """The logarithm of the gamma function of dimension `d`. It is NaN unless `a > (d - 1) / 2`."""
    try:
        count = operator.index(d)
    except TypeError:
        count = int(d) if isinstance(d, float) and d % 1 == 0 else -1
    if count < 0:
        raise ValueError(f"multigammaln: d must be an integer that is not negative, not {d!r}")
    a = as_array(a, "multigammaln")
    wanted = in_domain(a.dtype, special.REAL, "multigammaln")
    wide = cast(a, wanted)
    terms = special.gammaln(wide[..., None] - iota(count, a, wanted) / 2)
    total = terms.sum(-1) + count * (count - 1) / 4 * math.log(math.pi)
    return cast(
        choose(wide > (count - 1) / 2, total, math.nan), a.dtype if a.dtype in dtypes.INEXACT else wanted
    )


def _over_axes(prim: Primitive, over: Reduction) -> Array:
    dtype = over.x.dtype
    result = prim(cast(over.x, in_domain(dtype, special.REAL, prim.name)), axes=over.axes)
    return cast(result, dtype) if dtype in dtypes.INEXACT else result


def logsumexp(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """`log(sum(exp(x)))` over the given axes, or over all, without overflow. Terms of -inf get no gradient."""
    over = Reduction("logsumexp", x, axis, keepdims, aliases)
    return over.finish(_over_axes(normalised.logsumexp, over))


def _normalised(prim: Primitive, x: Array, axis: Axes, dim: Axes, dtype: DType | None) -> Array:
    op = prim.name
    if dtype is not None:
        x = astype(as_array(x, op), dtype, copy=False)
        if x.dtype not in dtypes.FLOATING:
            raise TypeError(f"{op}: dtype must be a real floating one, not {x.dtype.name}")
    return _over_axes(prim, Reduction(op, x, either(op, axis, dim, None), False, {}))


def softmax(x: Array, /, axis: Axes = None, *, dim: Axes = None, dtype: DType | None = None) -> Array:
    """`exp(x)`, scaled to add up to 1 over the given axes, or over all. `x` is first cast to `dtype`, if given."""
    return _normalised(normalised.softmax, x, axis, dim, dtype)


def log_softmax(x: Array, /, axis: Axes = None, *, dim: Axes = None, dtype: DType | None = None) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return _normalised(normalised.log_softmax, x, axis, dim, dtype)


digamma = psi
