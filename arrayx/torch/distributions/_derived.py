"""Distributions that are made of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.torch.distributions import constraints
from arrayx.torch.distributions._base import Distribution, Shape, sum_rightmost
from arrayx.torch.distributions._continuous import Normal
from arrayx.torch.distributions._discrete import Categorical
from arrayx.torch.distributions.transforms import ComposeTransform, ExpTransform, Transform


class Independent(Distribution):
    """Another distribution, with the last axes of its batch counted as part of one draw."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        base, kept = base_distribution, len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError(
                f"Independent: a batch of shape {tuple(base.batch_shape)} lacks {reinterpreted_batch_ndims} axes"
            )
        self.base_dist, self.reinterpreted_batch_ndims, self.has_rsample = (
            base,
            reinterpreted_batch_ndims,
            base.has_rsample,
        )
        self.support = base.support and constraints.independent(base.support, reinterpreted_batch_ndims)
        super().__init__(base.batch_shape[:kept], base.batch_shape[kept:] + base.event_shape, validate_args)

    def sample(self, sample_shape: Shape = ()) -> Array:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Array) -> Array:
        return sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Array:
        return sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Array:
        return self.base_dist.mean

    @property
    def mode(self) -> Array:
        return self.base_dist.mode

    @property
    def variance(self) -> Array:
        return self.base_dist.variance


class TransformedDistribution(Distribution):
    """The distribution of another's draws after some transforms, which keep the number of axes."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        whole, base = ComposeTransform(self.transforms), base_distribution
        # An affine map's arrays may make the batch larger, and each entry needs a draw of its own.
        arrays = [x for part in self.transforms for x in vars(part).values() if isinstance(x, Array)]
        shape = ax.broadcast_shapes(base._extended_shape(), *[x.shape for x in arrays])
        if shape != base._extended_shape():
            base = base.expand(shape[: len(shape) - len(base.event_shape)])
        if (more := whole.event_dim - len(base.event_shape)) > 0:
            base = Independent(base, more)
        self.base_dist, self.has_rsample = base, base.has_rsample
        self.support = constraints.independent(whole.codomain, len(base.event_shape) - whole.event_dim)
        super().__init__(base.batch_shape, base.event_shape, validate_args)

    def sample(self, sample_shape: Shape = ()) -> Array:
        with ax.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Array) -> Array:
        checked = self._value(value)
        y, total = (
            value if isinstance(value, Array) else checked,
            sum_rightmost(checked - checked, len(self.event_shape)).detach(),
        )
        for part in reversed(self.transforms):
            x = part._inv_call(y)
            y, total = (
                x,
                total
                - sum_rightmost(part.log_abs_det_jacobian(x, y), len(self.event_shape) - part.event_dim),
            )
        return total + self.base_dist.log_prob(y)

    def cdf(self, value: Array) -> Array:
        whole = ComposeTransform(self.transforms)
        return (self.base_dist.cdf(whole._inv_call(value)) - 0.5) * whole.sign + 0.5  # type: ignore[no-any-return]

    def icdf(self, value: Array) -> Array:
        whole = ComposeTransform(self.transforms)
        return whole(self.base_dist.icdf((value - 0.5) * whole.sign + 0.5))


class LogNormal(TransformedDistribution):
    """Numbers whose logarithms have mean `loc` and deviation `scale`."""

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        logs = Normal(loc, scale, validate_args)
        self.loc, self.scale = logs.loc, logs.scale
        super().__init__(logs, ExpTransform(), validate_args)

    def entropy(self) -> Array:
        return self.base_dist.entropy() + self.loc

    @property
    def mean(self) -> Array:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def variance(self) -> Array:
        return (self.scale**2).expm1() * self.mean**2


class HalfNormal(Distribution):
    """The sizes of normal numbers with mean 0 and deviation `scale`."""

    support, has_rsample = constraints.nonnegative, True

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        self.base_dist = Normal(0.0, scale, validate_args)
        self.scale = self.base_dist.scale
        super().__init__(self.scale.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Array:
        return abs(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Array) -> Array:
        x = self._value(value)
        return ax.where(x >= 0, self.base_dist.log_prob(x) + math.log(2), -math.inf)

    def cdf(self, value: Array) -> Array:
        return 2 * self.base_dist.cdf(self._value(value)) - 1

    def icdf(self, value: Array) -> Array:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Array:
        return self.base_dist.entropy() - math.log(2)

    @property
    def mean(self) -> Array:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Array:
        return self.scale**2 * (1 - 2 / math.pi)


class MixtureSameFamily(Distribution):
    """A draw from one of the components along the last axis of a batch, which a `Categorical` chooses."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        batch = component_distribution.batch_shape
        if batch[-1:] != mixture_distribution.logits.shape[-1:]:
            raise ValueError(
                f"MixtureSameFamily: a batch of shape {tuple(batch)} must end in a component for each category"
            )
        self.mixture_distribution, self.component_distribution = (
            mixture_distribution.expand(batch[:-1]),
            component_distribution,
        )
        self._axis = -1 - len(component_distribution.event_shape)  # of the components, in their samples
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    def _widened(self, x: Array) -> Array:
        return x[(..., *[None] * len(self.event_shape))]

    def sample(self, sample_shape: Shape = ()) -> Array:
        chosen = self._widened(self.mixture_distribution.sample(sample_shape)[..., None])
        return ax.take_along_axis(
            self.component_distribution.sample(sample_shape), chosen, axis=self._axis
        ).squeeze(self._axis)

    def log_prob(self, value: Array) -> Array:
        logs = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (logs + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)  # type: ignore[no-any-return]

    def _averaged(self, x: Array) -> Array:
        return (self._widened(self.mixture_distribution.probs) * x).sum(self._axis)

    @property
    def mean(self) -> Array:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Array:
        parts = self.component_distribution
        return self._averaged(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)) ** 2)
