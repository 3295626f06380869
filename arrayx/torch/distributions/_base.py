"""What distributions have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.dialect import as_torch, default_dtype
from arrayx._kinds.tensor.sizes import Size
from arrayx.torch.distributions.constraints import Constraint

Shape = Sequence[int]


def broadcast_all(*values: Any) -> list[Array]:
    """Arrays and numbers as floating arrays of one shape. Numbers take the dtype and device of the first array."""
    like = next((x for x in values if isinstance(x, Array)), None)
    dtype = like.dtype if like is not None and like.is_floating_point() else default_dtype()
    arrays = [
        (x if x.is_floating_point() else x.to(dtype))
        if isinstance(x, Array)
        else ax.tensor(x, dtype)
        if like is None
        else like.new_tensor(x, dtype)
        for x in values
    ]
    same = len({x.shape for x in arrays}) == 1
    return list(map(as_torch, arrays if same else ax.broadcast_arrays(*arrays)))


def sum_rightmost(x: Array, count: int) -> Array:
    return x.sum(tuple(range(-count, 0))) if count else x


class Distribution:
    """The base of distributions. A sample has the axes that were asked for, then `batch_shape`, then `event_shape`.

    Parameters, and the values of `log_prob`, are checked unless `validate_args` is false. Outside `compile`, a check
    waits for the device.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}
    support: Any = None
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self.arg_constraints.items() if self._validate_args else ():
            if isinstance(x := vars(self).get(name), Array):
                setattr(self, name, self._required(x, constraint, name))

    def _required(self, x: Array, constraint: Constraint, name: str) -> Array:
        holds = constraint.check(x.detach()).all()
        message = f"{type(self).__name__}: {name} must be {constraint}"
        if x.device == "meta" or not ax.__array_namespace_info__().capabilities()["data-dependent shapes"]:
            return ax.require(x, holds, message)
        if not holds:
            raise ValueError(message)
        return x

    def _value(self, value: Any) -> Array:
        """A sample for `log_prob` or `cdf`."""
        x = as_torch(value) if isinstance(value, Array) else broadcast_all(value)[0]
        if not self._validate_args or self.support is None:
            return x
        if x.shape[x.ndim - len(self._event_shape) :] != self._event_shape:
            raise ValueError(
                f"{type(self).__name__}: a value of shape {x.shape} must end in {tuple(self._event_shape)}"
            )
        return self._required(x, self.support, "each value")

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Switch the checks on or off for all distributions that are not told otherwise."""
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape of the parameters' independent entries."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw."""
        return self._event_shape

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _undefined(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__}: this distribution has no {name}")

    def expand(self, batch_shape: Shape) -> Any:
        """The same distribution with its parameters broadcast to a larger batch."""
        other = object.__new__(type(self))
        for name, value in vars(self).items():
            if isinstance(value, Array):
                value = (
                    value.expand(*batch_shape, *value.shape[len(self._batch_shape) :])
                    if batch_shape
                    else value
                )
            elif isinstance(value, Distribution):
                value = value.expand((*batch_shape, *value.batch_shape[len(self._batch_shape) :]))
            vars(other)[name] = value
        other._batch_shape = Size(batch_shape)
        return other

    def rsample(self, sample_shape: Shape = ()) -> Array:
        """Draws through which gradients flow to the parameters."""
        raise self._undefined("rsample; use sample() and log_prob()")

    def sample(self, sample_shape: Shape = ()) -> Array:
        """Draws without a history."""
        with ax.no_grad():
            return self.rsample(sample_shape).detach()

    def log_prob(self, value: Array) -> Array:
        """The logarithm of the density or the probability of each value."""
        raise self._undefined("log_prob")

    def cdf(self, value: Array) -> Array:
        """The probability of a draw up to each value."""
        raise self._undefined("cdf")

    def icdf(self, value: Array) -> Array:
        """The inverse of `cdf`."""
        raise self._undefined("icdf")

    def entropy(self) -> Array:
        """The entropy of each entry of the batch."""
        raise self._undefined("entropy")

    def perplexity(self) -> Array:
        """`exp` of the entropy."""
        return self.entropy().exp()

    @property
    def mean(self) -> Array:
        """The mean."""
        raise self._undefined("mean")

    @property
    def mode(self) -> Array:
        """The most likely value."""
        raise self._undefined("mode")

    @property
    def variance(self) -> Array:
        """The variance."""
        raise self._undefined("variance")

    @property
    def stddev(self) -> Array:
        """The standard deviation."""
        return self.variance.sqrt()

    def _noise(self, like: Array, sample_shape: Shape) -> Array:
        """Uniform numbers strictly between 0 and 1, in the shape of a sample."""
        noise = like.new_zeros(()).expand(self._extended_shape(sample_shape))
        return ax.rand_like(noise).clip(ax.finfo(like.dtype).eps / 4)

    def _normal(self, like: Array, sample_shape: Shape) -> Array:
        return ax.randn_like(like.new_zeros(()).expand(self._extended_shape(sample_shape)))

    def __repr__(self) -> str:
        shapes = [
            f"{name}: {x.shape}"
            for name in self.arg_constraints
            if isinstance(x := vars(self).get(name), Array)
        ]
        return f"{type(self).__name__}({', '.join(shapes)})"
