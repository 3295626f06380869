"""Distributions of real numbers."""

# ruff: noqa: RUF012

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array, special
from arrayx.torch._creation import on_host_rng
from arrayx.torch.distributions import constraints
from arrayx.torch.distributions._base import Distribution, Shape, broadcast_all

_LOG_ROOT_TAU = math.log(math.tau) / 2


class _Located(Distribution):
    """A standard distribution, scaled and shifted. A subclass gives that one's functions and numbers."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    _mean, _variance, _entropy = 0.0, 1.0, 0.0

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    def _log_density(self, z: Array) -> Array:
        raise NotImplementedError

    def _cdf(self, z: Array) -> Array:
        raise NotImplementedError

    def _icdf(self, p: Array) -> Array:
        raise NotImplementedError

    def _standard(self, value: Array) -> Array:
        x = self._value(value)
        return ((x if x.is_floating_point() else x.to(self.loc.dtype)) - self.loc) / self.scale

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.icdf(self._noise(self.loc, sample_shape))

    def log_prob(self, value: Array) -> Array:
        return self._log_density(self._standard(value)) - self.scale.log()

    def cdf(self, value: Array) -> Array:
        return self._cdf(self._standard(value))

    def icdf(self, value: Array) -> Array:
        return self.loc + self.scale * self._icdf(value)

    def entropy(self) -> Array:
        return self.scale.log() + self._entropy

    @property
    def mean(self) -> Array:
        return self.loc + self.scale * self._mean if self._mean else self.loc

    @property
    def mode(self) -> Array:
        return self.loc

    @property
    def variance(self) -> Array:
        return self.scale**2 * self._variance

    @property
    def stddev(self) -> Array:
        return self.scale if self._variance == 1 else self.scale * math.sqrt(self._variance)


class Normal(_Located):
    """The normal distribution with mean `loc` and deviation `scale`."""

    _entropy = 0.5 + _LOG_ROOT_TAU

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.loc + self.scale * self._normal(self.loc, sample_shape)

    def _log_density(self, z: Array) -> Array:
        return z * z * -0.5 - _LOG_ROOT_TAU

    def _cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def _icdf(self, p: Array) -> Array:
        return special.ndtri(p)


class Laplace(_Located):
    """Laplace's distribution."""

    _variance, _entropy = 2.0, 1 + math.log(2)

    def _log_density(self, z: Array) -> Array:
        return -abs(z) - math.log(2)

    def _cdf(self, z: Array) -> Array:
        return ax.where(z < 0, z.exp() / 2, 1 - (-z).exp() / 2)

    def _icdf(self, p: Array) -> Array:
        return ax.where(p < 0.5, (2 * p).log(), -(2 - 2 * p).log())


class Cauchy(_Located):
    """Cauchy's distribution."""

    _mean, _variance, _entropy = math.nan, math.inf, math.log(4 * math.pi)

    def _log_density(self, z: Array) -> Array:
        return -(z * z).log1p() - math.log(math.pi)

    def _cdf(self, z: Array) -> Array:
        return z.atan() / math.pi + 0.5

    def _icdf(self, p: Array) -> Array:
        return (math.pi * (p - 0.5)).tan()


class Gumbel(_Located):
    """Gumbel's distribution of maxima."""

    _mean, _variance, _entropy = np.euler_gamma, math.pi**2 / 6, 1 + np.euler_gamma

    def _log_density(self, z: Array) -> Array:
        return -z - (-z).exp()

    def _cdf(self, z: Array) -> Array:
        return (-(-z).exp()).exp()

    def _icdf(self, p: Array) -> Array:
        return -(-p.log()).log()


class Uniform(Distribution):
    """The uniform distribution from `low` up to `high`."""

    has_rsample = True

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        if self._validate_args:
            self.high = self._required(self.high, constraints.greater_than(self.low.detach()), "high")

    @property
    def support(self) -> constraints.Constraint:
        """The interval."""
        return constraints.interval(self.low, self.high)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.icdf(self._noise(self.low, sample_shape))

    def log_prob(self, value: Array) -> Array:
        x = self._value(value)
        return ax.where((x >= self.low) & (x < self.high), -self.entropy(), -math.inf)

    def cdf(self, value: Array) -> Array:
        return ((self._value(value) - self.low) / (self.high - self.low)).clip(0, 1)

    def icdf(self, value: Array) -> Array:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Array:
        return (self.high - self.low).log()

    @property
    def mean(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12


class Exponential(Distribution):
    """The exponential distribution with mean `1 / rate`."""

    arg_constraints = {"rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.icdf(self._noise(self.rate, sample_shape))

    def log_prob(self, value: Array) -> Array:
        return self.rate.log() - self.rate * self._value(value)

    def cdf(self, value: Array) -> Array:
        return -(-self.rate * self._value(value)).expm1()

    def icdf(self, value: Array) -> Array:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Array:
        return 1 - self.rate.log()

    @property
    def mean(self) -> Array:
        return 1 / self.rate

    @property
    def variance(self) -> Array:
        return self.rate**-2


def standard_gamma(concentration: Array) -> Array:
    """Gamma draws of rate 1, as float64. They are made on the host, so not inside a recording or `vmap`.

    A draw keeps its quantile as the concentration changes, which gives its derivative.
    """
    a = concentration.double()
    fixed, x = a.detach(), on_host_rng(np.random.Generator.standard_gamma, a).clip(1e-300)
    if not a.requires_grad:
        return x
    step = 1e-5 * ax.minimum(fixed, fixed.sqrt())
    lower = special.gammainc(fixed - step, x) - special.gammainc(fixed + step, x)
    upper = special.gammaincc(fixed + step, x) - special.gammaincc(
        fixed - step, x
    )  # with more digits in the tail
    density = ((fixed - 1) * x.log() - x - special.gammaln(fixed)).exp()
    return x + (a - fixed) * (ax.where(x < fixed, lower, upper) / (2 * step * density))


class Gamma(Distribution):
    """The gamma distribution with mean `concentration / rate`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        draws = standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        return draws.to(self.rate.dtype).clip(ax.finfo(self.rate.dtype).smallest_normal)

    def log_prob(self, value: Array) -> Array:
        a, x = self.concentration, self._value(value)
        return a * self.rate.log() + special.xlogy(a - 1, x) - self.rate * x - special.gammaln(a)

    def cdf(self, value: Array) -> Array:
        return special.gammainc(self.concentration, self.rate * self._value(value))

    def entropy(self) -> Array:
        a = self.concentration
        return a - self.rate.log() + special.gammaln(a) + (1 - a) * special.digamma(a)

    @property
    def mean(self) -> Array:
        return self.concentration / self.rate

    @property
    def variance(self) -> Array:
        return self.concentration / self.rate**2


class Chi2(Gamma):
    """The chi-squared distribution with `df` degrees of freedom."""

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        (self.df,) = broadcast_all(df)
        super().__init__(self.df / 2, 0.5, validate_args)


class StudentT(Distribution):
    """Student's distribution with `df` degrees of freedom, scaled and shifted."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        spread = Chi2(self.df, False).rsample(sample_shape) / self.df
        return self.loc + self.scale * self._normal(self.loc, sample_shape) * spread.rsqrt()

    def _log_scale(self) -> Array:
        return self.scale.log() + self.df.log() / 2 + special.betaln(self.df / 2, 0.5)

    def log_prob(self, value: Array) -> Array:
        z = (self._value(value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z * z / self.df).log1p() - self._log_scale()

    def entropy(self) -> Array:
        half = self.df / 2
        return self._log_scale() + (half + 0.5) * (special.digamma(half + 0.5) - special.digamma(half))

    @property
    def mean(self) -> Array:
        return ax.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Array:
        finite = self.scale**2 * self.df / (self.df - 2)
        return ax.where(self.df > 1, ax.where(self.df > 2, finite, math.inf), math.nan)
