"""Distributions of vectors, and the beta distribution, which is Dirichlet's for two."""

# ruff: noqa: RUF012

from __future__ import annotations

import math
from typing import Any

import arrayx as ax
from arrayx import Array, linalg, special
from arrayx.torch.distributions import constraints
from arrayx.torch.distributions._base import Distribution, Shape, broadcast_all
from arrayx.torch.distributions._continuous import standard_gamma


def log_beta(concentration: Array) -> Array:
    return special.gammaln(concentration).sum(-1) - special.gammaln(concentration.sum(-1))


def mean_logs(concentration: Array) -> Array:
    return special.digamma(concentration) - special.digamma(concentration.sum(-1, keepdims=True))


class Dirichlet(Distribution):
    """Dirichlet's distribution of shares along the last axis."""

    arg_constraints = {"concentration": constraints.positive}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Array, validate_args: bool | None = None) -> None:
        (self.concentration,) = broadcast_all(concentration)
        if not self.concentration.ndim:
            raise ValueError("Dirichlet: concentration needs an axis")
        super().__init__(self.concentration.shape[:-1], self.concentration.shape[-1:], validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        draws = standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        info = ax.finfo(self.concentration.dtype)
        return (
            (draws / draws.sum(-1, keepdims=True)).to(info.dtype).clip(info.smallest_normal, 1 - info.eps / 2)
        )

    def log_prob(self, value: Array) -> Array:
        return special.xlogy(self.concentration - 1, self._value(value)).sum(-1) - log_beta(
            self.concentration
        )

    def entropy(self) -> Array:
        return log_beta(self.concentration) - ((self.concentration - 1) * mean_logs(self.concentration)).sum(
            -1
        )

    @property
    def mean(self) -> Array:
        return self.concentration / self.concentration.sum(-1, keepdims=True)

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdims=True) + 1)


class Beta(Distribution):
    """The beta distribution with mean `concentration1 / (concentration1 + concentration0)`."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support, has_rsample = constraints.unit_interval, True

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)
        self._dirichlet = Dirichlet(ax.stack([self.concentration1, self.concentration0], -1), False)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Array) -> Array:
        x = self._value(value)
        return self._dirichlet.log_prob(ax.stack([x, 1 - x], -1))

    def entropy(self) -> Array:
        return self._dirichlet.entropy()

    @property
    def mean(self) -> Array:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Array:
        return self._dirichlet.variance[..., 0]


class MultivariateNormal(Distribution):
    """The normal distribution of vectors, from one of its covariance, its precision and its triangular factor."""

    arg_constraints = {"loc": constraints.real_vector, "scale_tril": constraints.lower_cholesky}
    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        loc: Array,
        covariance_matrix: Array | None = None,
        precision_matrix: Array | None = None,
        scale_tril: Array | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1 or given[0].shape[-2:] != loc.shape[-1:] * 2 or not loc.ndim:
            raise ValueError(
                "MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril, with a row and "
                "a column for each element of loc"
            )
        if scale_tril is None:
            scale_tril = linalg.cholesky(given[0] if precision_matrix is None else linalg.inv(given[0]))
        batch = ax.broadcast_shapes(loc.shape[:-1], scale_tril.shape[:-2])
        self.loc = broadcast_all(loc)[0].expand(*batch, -1)
        self.scale_tril = broadcast_all(scale_tril)[0].expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)

    @property
    def covariance_matrix(self) -> Array:
        """The covariance."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Array:
        """The inverse of the covariance."""
        return linalg.inv(self.covariance_matrix)

    def _whitened(self, columns: Array) -> Array:
        return linalg.solve_triangular(self.scale_tril, columns, upper=False)

    def _log_scale(self) -> Array:
        return linalg.diagonal(self.scale_tril).log().sum(-1) + self.loc.shape[-1] * math.log(math.tau) / 2

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.loc + (self.scale_tril @ self._normal(self.loc, sample_shape)[..., None])[..., 0]

    def log_prob(self, value: Array) -> Array:
        return (
            self._whitened((self._value(value) - self.loc)[..., None]).square().sum((-2, -1)) / -2
            - self._log_scale()
        )

    def entropy(self) -> Array:
        return self._log_scale() + self.loc.shape[-1] / 2

    @property
    def mean(self) -> Array:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Array:
        return self.scale_tril.square().sum(-1)
