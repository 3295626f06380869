"""What `arrayx.stats` lacks of each distribution, for a location of 0 and a scale of 1."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import arrayx as ax
from arrayx import atan2, exp, expm1, log, log1p
from arrayx.special import (
    betainc,
    betaln,
    erf,
    erfc,
    expit,
    fdtr,
    fdtrc,
    gamma,
    gammainc,
    gammaincc,
    gammaln,
    ndtr,
    psi,
    stdtr,
    xlogy,
)

_PI, _EULER, _ROOT_2 = math.pi, 0.5772156649015329, math.sqrt(2)
_NORMAL = math.log(2 * _PI * math.e) / 2  # its entropy


class Family(NamedTuple):
    """Functions of the shape parameters. The tails and the density take a point first."""

    cdf: Any
    sf: Any
    mean: Any
    var: Any
    entropy: Any = None
    logpdf: Any = None
    support: Any = None  # where it depends on the parameters


def _symmetric(cdf: Any, var: Any, entropy: Any = None) -> Family:
    return Family(cdf, lambda z, *shapes: cdf(-z, *shapes), lambda *shapes: 0.0, var, entropy)


def _of_hazard(hazard: Any, *rest: Any) -> Family:
    """From the negative logarithm of the upper tail."""
    return Family(lambda *at: -expm1(-hazard(*at)), lambda *at: exp(-hazard(*at)), *rest)


def _mirrored(family: Family) -> Family:
    return family._replace(cdf=family.sf, sf=family.cdf)


def _log1p_over(c: Any, z: Any) -> Any:
    """log(1 + c z) / c, also around c = 0."""
    w = c * z
    return ax.where(abs(w) < 1e-4, z * (1 - w / 2 + w * w / 3 - w**3 / 4), log1p(w) / c)


def _gamma_entropy(a: Any) -> Any:
    return a + gammaln(a) + (1 - a) * psi(a)


def _bell(z: Any) -> Any:
    return ax.stats.norm.pdf(z)


def _between(a: Any, b: Any) -> Any:
    return ax.where(a > 0, ndtr(-a) - ndtr(-b), ndtr(b) - ndtr(a))


def _truncated_mean(a: Any, b: Any) -> Any:
    return (_bell(a) - _bell(b)) / _between(a, b)


def _truncated_var(a: Any, b: Any) -> Any:
    low, high = (ax.where(ax.isinf(end), 0, end * _bell(end)) for end in (a, b))
    return 1 + (low - high) / _between(a, b) - _truncated_mean(a, b) ** 2


FAMILIES = {
    "norm": _symmetric(ndtr, lambda: 1.0, lambda: _NORMAL),
    "logistic": _symmetric(expit, lambda: _PI**2 / 3, lambda: 2.0),
    "cauchy": _symmetric(lambda z: atan2(1.0, -z) / _PI, lambda: math.nan, lambda: math.log(4 * _PI)),
    "laplace": _symmetric(
        lambda z: ax.where(z < 0, exp(z) / 2, 1 - exp(-z) / 2), lambda: 2.0, lambda: 1 + math.log(2)
    ),
    "t": _symmetric(
        lambda z, df: stdtr(df, z),
        lambda df: df / (df - 2),
        lambda df: (df + 1) / 2 * (psi((df + 1) / 2) - psi(df / 2)) + log(df) / 2 + betaln(df / 2, 0.5),
    ),
    "uniform": Family(lambda z: z, lambda z: 1 - z, lambda: 0.5, lambda: 1 / 12, lambda: 0.0),
    "halfnorm": Family(
        lambda z: erf(z / _ROOT_2),
        lambda z: erfc(z / _ROOT_2),
        lambda: math.sqrt(2 / _PI),
        lambda: 1 - 2 / _PI,
        lambda: _NORMAL - math.log(2),
    ),
    "lognorm": Family(
        lambda z, s: ndtr(log(z) / s),
        lambda z, s: ndtr(-log(z) / s),
        lambda s: exp(s * s / 2),
        lambda s: exp(s * s) * expm1(s * s),
        lambda s: _NORMAL + log(s),
    ),
    "truncnorm": Family(
        lambda z, a, b: _between(a, z) / _between(a, b),
        lambda z, a, b: _between(z, b) / _between(a, b),
        _truncated_mean,
        _truncated_var,
        logpdf=lambda z, a, b: ax.stats.norm.logpdf(z) - log(_between(a, b)),
        support=lambda a, b: (a, b),
    ),
    "expon": _of_hazard(lambda z: z, lambda: 1.0, lambda: 1.0, lambda: 1.0),
    "rayleigh": _of_hazard(
        lambda z: z * z / 2,
        lambda: math.sqrt(_PI / 2),
        lambda: 2 - _PI / 2,
        lambda: 1 + (_EULER - math.log(2)) / 2,
        lambda z: log(z) - z * z / 2,
    ),
    "weibull_min": _of_hazard(
        lambda z, c: z**c,
        lambda c: gamma(1 + 1 / c),
        lambda c: gamma(1 + 2 / c) - gamma(1 + 1 / c) ** 2,
        lambda c: _EULER * (1 - 1 / c) - log(c) + 1,
    ),
    "pareto": _of_hazard(
        lambda z, b: b * log(z),
        lambda b: b / (b - 1),
        lambda b: b / (b - 2) / (b - 1) ** 2,
        lambda b: 1 + 1 / b - log(b),
    ),
    "genpareto": _of_hazard(
        lambda z, c: _log1p_over(c, z),
        lambda c: 1 / (1 - c),
        lambda c: 1 / (1 - c) ** 2 / (1 - 2 * c),
        lambda c: 1 + c,
        lambda z, c: -(1 + c) * _log1p_over(c, z),
        lambda c: (0.0, ax.where(c < 0, -1 / c, math.inf)),
    ),
    "gumbel_l": _of_hazard(
        exp, lambda: -_EULER, lambda: _PI**2 / 6, lambda: _EULER + 1, lambda z: z - exp(z)
    ),
    "gumbel_r": _mirrored(
        _of_hazard(lambda z: exp(-z), lambda: _EULER, lambda: _PI**2 / 6, lambda: _EULER + 1)
    ),
    "genextreme": _mirrored(
        _of_hazard(
            lambda z, c: exp(_log1p_over(c, -z)),
            lambda c: (1 - gamma(1 + c)) / c,
            lambda c: (gamma(1 + 2 * c) - gamma(1 + c) ** 2) / c**2,
            lambda c: _EULER * (1 - c) + 1,
            lambda z, c: (1 - c) * _log1p_over(c, -z) - exp(_log1p_over(c, -z)),
            lambda c: (ax.where(c < 0, 1 / c, -math.inf), ax.where(c > 0, 1 / c, math.inf)),
        )
    ),
    "gamma": Family(
        lambda z, a: gammainc(a, z), lambda z, a: gammaincc(a, z), lambda a: a, lambda a: a, _gamma_entropy
    ),
    "chi2": Family(
        lambda z, df: gammainc(df / 2, z / 2),
        lambda z, df: gammaincc(df / 2, z / 2),
        lambda df: df,
        lambda df: 2 * df,
        lambda df: _gamma_entropy(df / 2) + math.log(2),
    ),
    "invgamma": Family(
        lambda z, a: gammaincc(a, 1 / z),
        lambda z, a: gammainc(a, 1 / z),
        lambda a: 1 / (a - 1),
        lambda a: 1 / (a - 1) ** 2 / (a - 2),
        lambda a: _gamma_entropy(a) - 2 * psi(a),
    ),
    "beta": Family(
        lambda z, a, b: betainc(a, b, z),
        lambda z, a, b: betainc(b, a, 1 - z),
        lambda a, b: a / (a + b),
        lambda a, b: a * b / (a + b) ** 2 / (a + b + 1),
        lambda a, b: betaln(a, b) - (a - 1) * psi(a) - (b - 1) * psi(b) + (a + b - 2) * psi(a + b),
    ),
    "f": Family(
        lambda z, m, n: fdtr(m, n, z),
        lambda z, m, n: fdtrc(m, n, z),
        lambda m, n: n / (n - 2),
        lambda m, n: 2 * n * n * (m + n - 2) / (m * (n - 2) ** 2 * (n - 4)),
        logpdf=lambda z, m, n: (
            m / 2 * log(m / n) + xlogy(m / 2 - 1, z) - (m + n) / 2 * log1p(m * z / n) - betaln(m / 2, n / 2)
        ),
    ),
    "bernoulli": Family(
        lambda k, p: 1 - p,
        lambda k, p: p,
        lambda p: p,
        lambda p: p * (1 - p),
        lambda p: -xlogy(p, p) - xlogy(1 - p, 1 - p),
    ),
    "binom": Family(
        lambda k, n, p: betainc(n - k, k + 1, 1 - p),
        lambda k, n, p: betainc(k + 1, n - k, p),
        lambda n, p: n * p,
        lambda n, p: n * p * (1 - p),
        support=lambda n, p: (0, n),
    ),
    "poisson": Family(
        lambda k, mu: gammaincc(k + 1, mu), lambda k, mu: gammainc(k + 1, mu), lambda mu: mu, lambda mu: mu
    ),
    "geom": _of_hazard(lambda k, p: -k * log1p(-p), lambda p: 1 / p, lambda p: (1 - p) / p**2),
    "nbinom": Family(
        lambda k, n, p: betainc(n, k + 1, p),
        lambda k, n, p: betainc(k + 1, n, 1 - p),
        lambda n, p: n * (1 - p) / p,
        lambda n, p: n * (1 - p) / p**2,
    ),
}
