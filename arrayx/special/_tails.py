"""Tails of distributions as integrals of their densities, which have derivatives by the shape parameters."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from arrayx._api.arguments.default_dtype import as_written
from arrayx._api.standard.elementwise import asinh, exp, log, log1p, logaddexp, tanh
from arrayx._api.standard.manipulation import broadcast_arrays
from arrayx._base.dtypes import float64
from arrayx._core.array import Array
from arrayx._implicit.attached import beside
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.special import betaln, gammaln

# The trapezoid rule for s from 0 to infinity, after the substitution s = exp(v - exp(-v)).
_SPACING = 1 / 16
_V = np.arange(-56, 192) * _SPACING
_NODES = np.exp(_V - np.exp(-_V))
_WEIGHTS = _SPACING * _NODES * (1 + np.exp(-_V))


def _tail(log_density: Callable[[Array], Array], u: Array, slope: Array, bend: Array, upper: bool) -> Array:
    """The mass beyond `u` of a log-concave density, up to a constant. It is summed away from the mode."""
    slope, bend = slope.detach(), bend.detach()
    nodes, weights = beside(_NODES, u, slope), beside(_WEIGHTS, u, slope)
    width = 1 / (abs(slope) + bend.sqrt()).clip(min=1)
    width = choose(slope > 0, -width, width)
    mass = (exp(log_density(u + width * nodes)) * width * weights).sum(-1)
    return mass if upper else -mass


def _columns(*operands: Array) -> list[Array]:
    return [x.astype(float64)[..., None] for x in broadcast_arrays(*operands)]


def _softplus(u: Array) -> Array:
    return logaddexp(u, 0.0)


@as_written
def of_gamma(a: Array, x: Array, upper: bool = False) -> Array:
    a, x = _columns(a, x)
    is_end = (x <= 0) | (x == math.inf)
    x = choose(is_end, 1, x)
    mass = _tail(lambda u: a * u - exp(u.clip(max=700)) - gammaln(a), log(x), a - x, x, upper)
    return choose(is_end[..., 0], 0, mass)


@as_written
def of_beta(a: Array, b: Array, x: Array) -> Array:
    a, b, x = _columns(a, b, x)
    is_end = (x <= 0) | (x >= 1)
    x = choose(is_end, 0.5, x)

    def log_density(u: Array) -> Array:
        return -a * _softplus(-u) - b * _softplus(u) - betaln(a, b)

    mass = _tail(log_density, log(x) - log1p(-x), a - (a + b) * x, (a + b) * x * (1 - x), upper=False)
    return choose(is_end[..., 0], 0, mass)


@as_written
def of_student(df: Array, t: Array) -> Array:
    df, t = _columns(df, t)
    is_end = abs(t) == math.inf
    u = asinh(choose(is_end, 0, t) / df.sqrt())

    def log_density(u: Array) -> Array:
        return -df * (logaddexp(u, -u) - math.log(2)) - betaln(df / 2, 0 * df.detach() + 0.5)

    mass = _tail(log_density, u, -df * tanh(u), df * (1 - tanh(u) ** 2), upper=False)
    return choose(is_end[..., 0], 0, mass)
