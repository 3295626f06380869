"""Distributions of counts and of categories."""

# ruff: noqa: RUF012

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array, special
from arrayx.nn.functional import binary_cross_entropy_with_logits, logsigmoid, one_hot
from arrayx.torch._creation import on_host_rng
from arrayx.torch.distributions import constraints
from arrayx.torch.distributions._base import Distribution, Shape, broadcast_all


def _clamped(probs: Array) -> Array:
    """Probabilities whose logarithms and logits are finite."""
    eps = ax.finfo(probs.dtype).eps
    return probs.clip(eps, 1 - eps)


def times_logs(shares: Array, logs: Array) -> Array:
    """A product in which a share of zero leaves out even an infinite logarithm."""
    return shares * ax.where((shares == 0) & logs.isinf(), 0, logs)


class _Chances(Distribution):
    """It is given `probs` or `logits`, and works the other out when that is asked for."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    probs: Array
    logits: Array

    def _given(self, probs: Any, logits: Any, *others: Any) -> list[Array]:
        if (probs is None) == (logits is None):
            raise ValueError(f"{type(self).__name__}: give either probs or logits")
        arrays = broadcast_all(logits if probs is None else probs, *others)
        setattr(self, "logits" if probs is None else "probs", arrays[0])
        return arrays

    def _other(self, name: str) -> Array:
        return self.logits.sigmoid() if name == "probs" else special.logit(_clamped(self.probs))

    def __getattr__(self, name: str) -> Any:
        if name in ("probs", "logits") and vars(self).keys() & {"probs", "logits"}:
            return self._other(name)
        return object.__getattribute__(self, name)


class Bernoulli(_Chances):
    """Ones with a probability, and otherwise zeros."""

    support = constraints.boolean

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(self._given(probs, logits)[0].shape, (), validate_args)

    def sample(self, sample_shape: Shape = ()) -> Array:
        return ax.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Array) -> Array:
        return -binary_cross_entropy_with_logits(
            *ax.broadcast_arrays(self.logits, self._value(value)), reduction="none"
        )

    def entropy(self) -> Array:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    @property
    def mean(self) -> Array:
        return self.probs

    @property
    def mode(self) -> Array:
        return ax.where(self.probs == 0.5, math.nan, self.probs.detach().round())

    @property
    def variance(self) -> Array:
        return self.probs * (1 - self.probs)


class Geometric(_Chances):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(self._given(probs, logits)[0].shape, (), validate_args)

    def sample(self, sample_shape: Shape = ()) -> Array:
        return (self._noise(self.probs, sample_shape).log() / (-self.probs).log1p()).detach().floor()

    def log_prob(self, value: Array) -> Array:
        return special.xlog1py(self._value(value).to(self.probs.dtype), -self.probs) + self.probs.log()

    def entropy(self) -> Array:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs

    @property
    def mean(self) -> Array:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Array:
        return self.mean / self.probs


class Binomial(_Chances):
    """The number of successes in `total_count` trials. It is drawn on the host."""

    def __init__(
        self, total_count: Any = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.total_count = self._given(probs, logits, total_count)[1]
        super().__init__(self.total_count.shape, (), validate_args)

    @property
    def support(self) -> constraints.Constraint:
        """The counts up to `total_count`."""
        return constraints.integer_interval(0, self.total_count)

    def sample(self, sample_shape: Shape = ()) -> Array:
        probs = self.probs.expand(self._extended_shape(sample_shape))
        return on_host_rng(lambda rng, p, n: rng.binomial(n.astype(np.int64), p), probs, self.total_count)

    def log_prob(self, value: Array) -> Array:
        n, k = self.total_count, self._value(value).to(self.total_count.dtype)
        ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        return ways + times_logs(k, logsigmoid(self.logits)) + times_logs(n - k, logsigmoid(-self.logits))

    @property
    def mean(self) -> Array:
        return self.total_count * self.probs

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.probs)


class Poisson(Distribution):
    """Counts with mean `rate`. They are drawn on the host."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    def sample(self, sample_shape: Shape = ()) -> Array:
        return on_host_rng(np.random.Generator.poisson, self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Array) -> Array:
        k = self._value(value).to(self.rate.dtype)
        return special.xlogy(k, self.rate) - self.rate - special.gammaln(k + 1)

    @property
    def mean(self) -> Array:
        return self.rate

    variance = mean


class _Categories(_Chances):
    """Chances along the last axis, which are normalised."""

    arg_constraints = {"probs": constraints.nonnegative, "logits": constraints.real}

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        (given,) = self._given(probs, logits)
        if not given.ndim:
            raise ValueError(f"{type(self).__name__}: the chances need an axis of categories")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdims=True)
        self._count = given.shape[-1]
        super().__init__(
            given.shape[:-1], () if isinstance(self, Categorical) else given.shape[-1:], validate_args
        )

    def _other(self, name: str) -> Array:
        return self.logits.exp() if name == "probs" else _clamped(self.probs).log()

    def _indices(self, sample_shape: Shape) -> Array:
        drawn = ax.multinomial(self.probs.detach(), math.prod(sample_shape), True)
        return drawn.moveaxis(-1, 0).contiguous().reshape((*sample_shape, *self._batch_shape))

    def entropy(self) -> Array:
        return -times_logs(self.probs, self.logits).sum(-1)


class Categorical(_Categories):
    """Indices along the last axis of `probs` or `logits`."""

    @property
    def support(self) -> constraints.Constraint:
        """The indices."""
        return constraints.integer_interval(0, self._count - 1)

    def sample(self, sample_shape: Shape = ()) -> Array:
        return self._indices(sample_shape)

    def log_prob(self, value: Array) -> Array:
        index, logits = self._value(value).long()[..., None], self.logits
        index, logits = (x[(None,) * (max(index.ndim, logits.ndim) - x.ndim)] for x in (index, logits))
        return ax.take_along_axis(logits, index, axis=-1).squeeze(-1)

    @property
    def mode(self) -> Array:
        return self.probs.argmax(-1)


class OneHotCategorical(_Categories):
    """`Categorical`, with each draw as a one-hot vector."""

    support = constraints.one_hot

    def sample(self, sample_shape: Shape = ()) -> Array:
        return one_hot(self._indices(sample_shape), self._count).to(self.probs.dtype)

    def log_prob(self, value: Array) -> Array:
        return times_logs(self._value(value).detach().to(self.logits.dtype), self.logits).sum(-1)

    @property
    def mean(self) -> Array:
        return self.probs

    @property
    def mode(self) -> Array:
        return one_hot(self.probs.argmax(-1), self._count).to(self.probs.dtype)

    @property
    def variance(self) -> Array:
        return self.probs * (1 - self.probs)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical` whose `rsample` has the gradient of the probabilities."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Categories):
    """How often each category comes in `total_count` draws."""

    support = constraints.independent(constraints.nonnegative, 1)
    entropy = Distribution.entropy

    def __init__(
        self, total_count: int = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    def sample(self, sample_shape: Shape = ()) -> Array:
        drawn = self._indices((self.total_count, *sample_shape)).moveaxis(0, -1)
        return self.probs.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, drawn, 1)

    def log_prob(self, value: Array) -> Array:
        k = self._value(value).to(self.logits.dtype)
        return special.gammaln(k.sum(-1) + 1) + (times_logs(k, self.logits) - special.gammaln(k + 1)).sum(-1)

    @property
    def mean(self) -> Array:
        return self.total_count * self.probs

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.probs)
