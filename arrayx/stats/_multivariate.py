"""Distributions of vectors."""

from __future__ import annotations

import math

from arrayx._api.arguments.operands import Operand, as_array
from arrayx._api.standard.data_types import finfo
from arrayx._api.standard.elementwise import exp, log
from arrayx._api.standard.manipulation import concat, moveaxis
from arrayx._base import shapes
from arrayx._base.dtypes import FLOATING
from arrayx._core.array import Array
from arrayx._prims.elementwise.special_lowerings import LOG_ROOT_TAU
from arrayx.linalg import cholesky, diagonal, solve_triangular
from arrayx.special import gammaln, xlogy
from arrayx.stats._densities import Distribution, Evaluation, is_count, is_no_count


def _slack(shares: Operand, op: str) -> float:
    """How far from 1 rounding may leave a sum, in the precision in which its terms were given."""
    dtype = as_array(shares, op).dtype
    return math.sqrt(finfo(dtype).eps) if dtype in FLOATING else 0.0


def _whitened(factor: Array, offsets: Array) -> Array:
    if factor.ndim > 2:
        return solve_triangular(factor, offsets[..., None], lower=True)[..., 0]
    # As the columns of one system, the points do not each get a matrix in the gradient.
    rows = offsets.reshape((math.prod(offsets.shape[:-1]), offsets.shape[-1]))
    return solve_triangular(factor, rows.mT, lower=True).mT.reshape(offsets.shape)


class multivariate_normal(Distribution):
    """The normal distribution of vectors along the last axis of `x`. The other axes broadcast.

    `cov` is one variance, a vector of them, or matrices. Only their lower triangle is read, and one that is not
    positive definite raises `LinAlgError`.
    """

    @staticmethod
    def logpdf(x: Operand, mean: Operand | None = None, cov: Operand = 1) -> Array:
        """The logarithm of the density."""
        op = "multivariate_normal.logpdf"
        at = Evaluation(op, x, 0 if mean is None else mean, cov)
        x, mean, cov = at.operands
        if not x.ndim or any(size != x.shape[-1] for size in (*mean.shape[-1:], *cov.shape[-2:])):
            raise ValueError(
                f"stats.{op}: expected x of shape (..., N), mean of () or (..., N) and cov of (), (N,) or "
                f"(..., N, N), not {x.shape}, {mean.shape} and {cov.shape}"
            )
        shapes.broadcast(f"stats.{op}", x.shape[:-1], mean.shape[:-1], cov.shape[:-2])
        offsets = x - mean
        if cov.ndim < 2:
            at.require((cov > 0).all())
            terms = offsets * offsets / cov + log(cov)
        else:
            factor = cholesky(cov)
            terms = _whitened(factor, offsets) ** 2 + 2 * log(diagonal(factor))
        value = -0.5 * terms.sum(-1) - x.shape[-1] * LOG_ROOT_TAU
        return at.log_density(value, (abs(offsets) == math.inf).any(-1))

    @staticmethod
    def pdf(x: Operand, mean: Operand | None = None, cov: Operand = 1) -> Array:
        """The density."""
        return exp(multivariate_normal.logpdf(x, mean, cov))


class dirichlet(Distribution):
    """The distribution of shares that add up to 1, for a vector `alpha` of concentrations.

    As in SciPy, the shares lie along the first axis of `x`, and the last one may be left out.
    """

    @staticmethod
    def logpdf(x: Operand, alpha: Operand) -> Array:
        """The logarithm of the density."""
        op = "dirichlet.logpdf"
        at, slack = Evaluation(op, x, alpha, double=True), _slack(x, op)
        x, alpha = at.operands
        if alpha.ndim != 1 or not x.ndim or alpha.shape[0] - x.shape[0] not in (0, 1):
            raise ValueError(
                f"stats.{op}: expected alpha of shape (N,) and x of (N, ...) or (N - 1, ...), "
                f"not {alpha.shape} and {x.shape}"
            )
        x = moveaxis(x, 0, -1)
        if x.shape[-1] < alpha.shape[0]:
            x = concat([x, 1 - x.sum(-1)[..., None]], axis=-1)
        at.require((alpha > 0).all())
        value = xlogy(alpha - 1, x).sum(-1) + (gammaln(alpha.sum()) - gammaln(alpha).sum())
        return at.log_density(value, (x < 0).any(-1) | (abs(x.sum(-1) - 1) > slack))

    @staticmethod
    def pdf(x: Operand, alpha: Operand) -> Array:
        """The density."""
        return exp(dirichlet.logpdf(x, alpha))


class multinomial(Distribution):
    """The counts of each outcome in `n` trials, along the last axis. The probabilities `p` must add up to 1."""

    @staticmethod
    def logpmf(x: Operand, n: Operand, p: Operand) -> Array:
        """The logarithm of the probability of the counts `x`."""
        op = "multinomial.logpmf"
        at, slack = Evaluation(op, x, n, p, double=True), _slack(p, op)
        x, n, p = at.operands
        if not x.ndim or x.shape[-1:] != p.shape[-1:]:
            raise ValueError(
                f"stats.{op}: x and p must both have shape (..., N), not {x.shape} and {p.shape}"
            )
        at.require(is_count(n) & (p >= 0).all(-1) & (abs(p.sum(-1) - 1) <= slack))
        value = gammaln(n + 1) + (xlogy(x, p) - gammaln(x + 1)).sum(-1)
        return at.log_density(value, is_no_count(x).any(-1) | (abs(x.sum(-1) - n) > 0))

    @staticmethod
    def pmf(x: Operand, n: Operand, p: Operand) -> Array:
        """The probability of the counts `x`."""
        return exp(multinomial.logpmf(x, n, p))
