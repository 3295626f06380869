"""Normalising over the last axes, over a batch, or over channels, and the layers that do so."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._module import Module, Parameter, new_parameter
from arrayx.nn._pooling import Sizes
from arrayx.nn._precision import (
    average,
    in_dtype_of,
    is_moderate,
    narrowed,
    parameter_dtype,
    shrinkage,
    widened,
)


def _rounded(out: Array, input: Array) -> Array:
    return out.to(input.dtype) if input.is_floating_point() else out


def _as_shape(sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)


def _check_channels(op: str, input: Array, *vectors: Array | None) -> None:
    if input.ndim < 2:
        raise ValueError(
            f"{op}: the input needs the axes (batch, channels, ...), and has shape {input.shape}"
        )
    for x in vectors:
        if x is not None and x.shape != input.shape[1:2]:
            raise ValueError(
                f"{op}: the input's shape {input.shape} must have {x.size} channels along axis 1"
            )


def _in_range(input: Array, axes: int | tuple[int, ...]) -> Array:
    """`input` widened, with its huge slices scaled down.

    Normalising undoes the factors, and the slices stay so large that an `eps` is still nothing beside them.
    """
    x = widened(input)
    return x if input.dtype is ax.float16 or is_moderate(x) else x * shrinkage(x, axes)


def _by_channel(x: Any, images: Array) -> Any:
    """A vector, widened and along axis 1 of `images`; or None."""
    return None if x is None else widened(x).reshape(-1, *(1,) * (images.ndim - 2))


def _by_known_moments(
    input: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None, eps: float
) -> Array:
    """The channels normalised. `weight` and `bias` are `_by_channel` already."""
    scale = ax.rsqrt(_by_channel(variance, input) + eps)
    out: Array = (widened(input) - _by_channel(mean, input)) * (scale if weight is None else scale * weight)
    return out if bias is None else out + bias


def normalize(input: Array, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Array:
    """The vectors along `dim`, divided by their norm or by `eps` if that is larger."""
    x = _in_range(input, dim)
    return narrowed(x / ax.linalg.vector_norm(x, axis=dim, keepdims=True, ord=p).clip(eps), input)


def layer_norm(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    """Give each sample mean 0 and variance 1 over the last axes, then scale and shift it."""
    input, shape = in_dtype_of(input, weight), tuple(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(
            f"layer_norm: the input's shape {input.shape} must end in {shape}; give normalized_shape its last sizes"
        )
    out = ax.fused.standardize(input, tuple(range(-len(shape), 0)), weight, bias, eps)[0]
    return _rounded(out, input)


def rms_norm(
    input: Array, normalized_shape: Sequence[int], weight: Array | None = None, eps: float | None = None
) -> Array:
    """Divide each sample by its root mean square over the last axes, then scale it.

    `eps` is added to the mean square. By default it is the precision of the input, or of float32 if that is finer.
    """
    input, shape = in_dtype_of(input, weight), tuple(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"rms_norm: the input's shape {input.shape} must end in {shape}")
    if weight is not None and weight.shape != shape:
        raise ValueError(f"rms_norm: the weight has shape {weight.shape}, not {shape}")
    axes = tuple(range(-len(shape), 0))
    x = _in_range(input, axes)
    squares = average(ax.square(abs(x) if x.dtype.kind == "c" else x), axes, keepdims=True)
    out = x * ax.rsqrt(squares + (ax.finfo(squares.dtype).eps if eps is None else eps))
    return _rounded(out if weight is None else out * widened(weight), input)


@ax.no_grad()
def _follow(running: Array, moment: Array, momentum: float | Array) -> None:
    running.lerp_(moment.reshape(-1), momentum)


def batch_norm(
    input: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float | Array = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Give each channel, along axis 1, mean 0 and variance 1, then scale and shift it.

    In training the moments are the batch's, and the running ones move toward them in place.
    """
    input = in_dtype_of(input, running_mean if weight is None else weight)
    for x in (running_mean, running_var, weight, bias):
        if input.ndim < 2 or (x is not None and x.shape != input.shape[1:2]):
            expected = "channels" if x is None else f"{x.size} channels"
            raise ValueError(
                f"batch_norm: the input's shape {input.shape} must have {expected} along axis 1; "
                "make num_features that size, or move the channels there"
            )
    weight, bias = _by_channel(weight, input), _by_channel(bias, input)
    if training:
        count = math.prod(input.shape[:1] + input.shape[2:])
        if count < 1:  # no moments to take, and the parameters get gradients of zero
            return _rounded(
                _by_known_moments(input, input.new_zeros(1), input.new_ones(1), weight, bias, eps), input
            )
        if count < 2:
            raise ValueError(
                f"batch_norm: training needs more than one value per channel, and got shape {input.shape}; "
                "call eval() to predict, or give the loader drop_last=True"
            )
        out, mean, variance = ax.fused.standardize(input, (0, *range(2, input.ndim)), weight, bias, eps)
        if running_mean is not None:
            _follow(running_mean, mean.detach(), momentum)
        if running_var is not None:
            _follow(running_var, variance.detach() * (count / (count - 1)), momentum)
    elif running_mean is None or running_var is None:
        raise ValueError("batch_norm: outside training, running_mean and running_var are needed")
    else:
        out = _by_known_moments(input, running_mean, running_var, weight, bias, eps)
    return _rounded(out, input)


def group_norm(
    input: Array, num_groups: int, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Array:
    """Give each sample's groups of channels, along axis 1, mean 0 and variance 1, then scale and shift each channel."""
    input = in_dtype_of(input, weight)
    _check_channels("group_norm", input, weight, bias)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise ValueError(f"group_norm: {num_groups} groups do not divide the channels of shape {input.shape}")
    channels = num_groups, input.shape[1] // num_groups
    groups = input.reshape(input.shape[0], *channels, math.prod(input.shape[2:]))
    weight, bias = (None if x is None else x.reshape(*channels, 1) for x in (weight, bias))
    return _rounded(ax.fused.standardize(groups, (2, 3), weight, bias, eps)[0].reshape(input.shape), input)


def instance_norm(
    input: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Give each channel of each sample mean 0 and variance 1, then scale and shift it.

    The running moments move toward the mean of the samples' in place. Without `use_input_stats`, they are used.
    """
    op, input = "instance_norm", in_dtype_of(input, running_mean if weight is None else weight)
    _check_channels(op, input, running_mean, running_var, weight, bias)
    weight, bias = _by_channel(weight, input), _by_channel(bias, input)
    if use_input_stats:
        count, axes = math.prod(input.shape[2:]), tuple(range(2, input.ndim))
        if count < 2:
            raise ValueError(f"{op}: each channel needs more than one value, and the shape is {input.shape}")
        out, mean, variance = ax.fused.standardize(input, axes, weight, bias, eps)
        if running_mean is not None and input.shape[0]:
            _follow(running_mean, average(mean.detach(), 0), momentum)
        if running_var is not None and input.shape[0]:
            _follow(running_var, average(variance.detach(), 0) * (count / (count - 1)), momentum)
    elif running_mean is None or running_var is None:
        raise ValueError(f"{op}: without use_input_stats, running_mean and running_var are needed")
    else:
        out = _by_known_moments(input, running_mean, running_var, weight, bias, eps)
    return _rounded(out, input)


class _Norm(Module):
    """A weight that starts at one, and a bias that starts at zero."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(self, shape: Sequence[int], weight: bool, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        for name, present in (("weight", weight), ("bias", bias)):
            self.register_parameter(name, new_parameter(shape, device, dtype) if present else None)

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        self._fill(weight=1, bias=0)

    def _fill(self, **values: int) -> None:
        for name, value in values.items():
            if (x := getattr(self, name, None)) is not None:
                x.detach().fill_(value)


class LayerNorm(_Norm):
    """`layer_norm` over the last axes, which have `normalized_shape`."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = _as_shape(normalized_shape)
        super().__init__(shape, elementwise_affine, elementwise_affine and bias, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.reset_parameters()

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`rms_norm` over the last axes, which have `normalized_shape`."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")
    weight: Parameter | None

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        shape = _as_shape(normalized_shape)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.register_parameter("weight", new_parameter(shape, device, dtype) if elementwise_affine else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        if self.weight is not None:
            self.weight.detach().fill_(1)

    def forward(self, x: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """`group_norm` of (batch, channels, ...)."""

    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_groups} groups do not divide {num_channels} channels")
        super().__init__((num_channels,), affine, affine and bias, device, dtype)
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.reset_parameters()

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _RunningNorm(_Norm):
    _ranks: tuple[int, ...]
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    running_mean: Array | None
    running_var: Array | None
    num_batches_tracked: Array | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, affine and bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        moments = (num_features,), parameter_dtype(dtype)
        buffers = {"running_mean": moments, "running_var": moments, "num_batches_tracked": ((), ax.int64)}
        for name, (shape, kind) in buffers.items():
            self.register_buffer(
                name, ax.zeros(shape, dtype=kind, device=device) if track_running_stats else None
            )
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches so far."""
        self._fill(running_mean=0, running_var=1, num_batches_tracked=0)

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Array) -> None:
        if input.ndim not in self._ranks:
            axes = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{type(self).__name__}: the input must have {axes} axes, and has shape {input.shape}"
            )


class _BatchNorm(_RunningNorm):
    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        self._check_input_dim(input)
        training, count = self.training, self.num_batches_tracked
        updates = training and self.track_running_stats
        momentum: float | Array = self.momentum or 0.0
        if updates and count is not None and self.momentum is None:  # the plain mean over all batches
            momentum = 1 / (count.double() + 1)
        running = (self.running_mean, self.running_var) if updates or not training else (None, None)
        out = batch_norm(
            input, *running, self.weight, self.bias, training or self.running_mean is None, momentum, self.eps
        )
        if updates and count is not None:
            count += 1
        return out


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of (batch, channels) or (batch, channels, length), with running moments for `eval()`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`batch_norm` of (batch, channels, height, width), with running moments for `eval()`."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`batch_norm` of (batch, channels, depth, height, width), with running moments for `eval()`."""

    _ranks = (5,)


class _InstanceNorm(_RunningNorm):
    """It has the state of a batch norm, and as in PyTorch never counts its batches."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        self._check_input_dim(input)
        single = input.ndim == self._ranks[0]
        state = self.running_mean, self.running_var, self.weight, self.bias
        own = self.training or not self.track_running_stats
        out = instance_norm(input[None] if single else input, *state, own, self.momentum or 0.0, self.eps)
        return out.squeeze(0) if single else out


class InstanceNorm1d(_InstanceNorm):
    """`instance_norm` of ([batch,] channels, length)."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """`instance_norm` of ([batch,] channels, height, width)."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """`instance_norm` of ([batch,] channels, depth, height, width)."""

    _ranks = (4, 5)
