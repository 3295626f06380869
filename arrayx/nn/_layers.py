"""Layers, with PyTorch's parameter names, layouts and initial distributions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn import _functions as functions, _pooling as pooling, init
from arrayx.nn._module import Module, Parameter
from arrayx.nn._pooling import OutputSize, Sizes, per_axis
from arrayx.nn._precision import narrowed, parameter_dtype, widened


def new_parameter(shape: Sequence[int], device: Any, dtype: Any) -> Parameter:
    return Parameter(ax.empty(shape, dtype=parameter_dtype(dtype), device=device))


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return input


class Flatten(Module):
    """Merges axes: by default, all but the first."""

    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return input.flatten(self.start_dim, self.end_dim)


class _Weighted(Module):
    """A weight, and perhaps a bias for each output."""

    weight: Parameter
    bias: Parameter | None

    def __init__(self, shape: Sequence[int], outputs: int, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", new_parameter((outputs,), device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within one over the root of the number of inputs."""
        inputs = math.prod(self.weight.shape[1:])
        bound = inputs**-0.5 if inputs else 0.0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(_Weighted):
    """`input @ weight.T + bias`, over the last axis."""

    _shown = ("in_features", "out_features")

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__((out_features, in_features), out_features, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return functions.linear(input, self.weight, self.bias)


class _Conv(_Weighted):
    transposed = False
    _rank: int
    _function: Callable[..., Array]
    _shown: tuple[str, ...] = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    )

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        op, rank = type(self).__name__, self._rank
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{op}: {groups} groups do not divide {in_channels} and {out_channels} channels")
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(
                f"{op}: padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}"
            )
        window = per_axis(kernel_size, rank, op, "kernel_size")
        rows, columns = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        super().__init__((rows, columns // groups, *window), out_channels, bias, device, dtype)
        self.in_channels, self.out_channels, self.kernel_size, self.groups = (
            in_channels,
            out_channels,
            window,
            groups,
        )
        self.stride, self.dilation = (
            per_axis(stride, rank, op, "stride"),
            per_axis(dilation, rank, op, "dilation"),
        )
        if isinstance(padding, str) and padding != "valid" and (padding != "same" or max(self.stride) > 1):
            raise ValueError(f"{op}: padding {padding!r} must be 'valid', or 'same' with a stride of 1")
        self.padding = (
            padding if isinstance(padding, str) else per_axis(padding, rank, op, "padding", least=0)
        )
        self.padding_mode, self.output_padding = padding_mode, (0,) * rank

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        x = input = functions.in_dtype_of(input, self.weight)
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            if isinstance(padding, str):
                totals = [gap * (width - 1) for gap, width in zip(self.dilation, self.kernel_size)]
            else:
                totals = [2 * size for size in padding]
            widths = [end for total in totals[::-1] for end in (total // 2, total - total // 2)]
            x, padding = ax.pad(widened(input), widths, self.padding_mode), "valid"
        out = type(self)._function(
            x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )
        return narrowed(out, input, self.bias)


class Conv1d(_Conv):
    """`conv1d` with a weight of shape (out_channels, in_channels / groups, kernel_size)."""

    _rank, _function = 1, ax.conv1d


class Conv2d(_Conv):
    """`conv2d` with a weight of shape (out_channels, in_channels / groups, *kernel_size)."""

    _rank, _function = 2, ax.conv2d


class Conv3d(_Conv):
    """`conv3d` with a weight of shape (out_channels, in_channels / groups, *kernel_size)."""

    _rank, _function = 3, ax.conv3d


class _MaxPool(Module):
    _function: Callable[..., Array]
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    return_indices = False  # for pickles that lack it

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode
        self.return_indices = return_indices

    def forward(self, input: Array) -> Any:
        """Apply the layer. Call the module itself to run its hooks too."""
        options = [getattr(self, name) for name in self._shown]
        return type(self)._function(input, *options, self.return_indices)


class MaxPool1d(_MaxPool):
    """`max_pool1d` as a module."""

    _function = pooling.max_pool1d


class MaxPool2d(_MaxPool):
    """`max_pool2d` as a module."""

    _function = pooling.max_pool2d


class MaxPool3d(_MaxPool):
    """`max_pool3d` as a module."""

    _function = pooling.max_pool3d


class _AvgPool(Module):
    _function: Callable[..., Array]
    _shown: tuple[str, ...] = ("kernel_size", "stride", "padding", "ceil_mode", "count_include_pad")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode, self.count_include_pad = padding, ceil_mode, count_include_pad

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return type(self)._function(input, *[getattr(self, name) for name in self._shown])


class AvgPool1d(_AvgPool):
    """`avg_pool1d` as a module."""

    _function = pooling.avg_pool1d


class _DividedPool(_AvgPool):
    _shown = (*_AvgPool._shown, "divisor_override")
    divisor_override: int | None = None  # for pickles that lack it

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override = divisor_override


class AvgPool2d(_DividedPool):
    """`avg_pool2d` as a module."""

    _function = pooling.avg_pool2d


class AvgPool3d(_DividedPool):
    """`avg_pool3d` as a module."""

    _function = pooling.avg_pool3d


class _AdaptivePool(Module):
    _function: Callable[..., Any]
    _shown: tuple[str, ...] = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Array) -> Any:
        """Apply the layer. Call the module itself to run its hooks too."""
        return type(self)._function(input, *[getattr(self, name) for name in self._shown])


class AdaptiveAvgPool1d(_AdaptivePool):
    """`adaptive_avg_pool1d` as a module."""

    _function = pooling.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """`adaptive_avg_pool2d` as a module."""

    _function = pooling.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptivePool):
    """`adaptive_avg_pool3d` as a module."""

    _function = pooling.adaptive_avg_pool3d


class _AdaptiveMaxPool(_AdaptivePool):
    _shown = ("output_size", "return_indices")

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`adaptive_max_pool1d` as a module."""

    _function = pooling.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`adaptive_max_pool2d` as a module."""

    _function = pooling.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """`adaptive_max_pool3d` as a module."""

    _function = pooling.adaptive_max_pool3d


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
        for name, x in self.state_dict().items():
            x.fill_(int(name in ("weight", "running_var")))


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
        shape = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
        super().__init__(shape, elementwise_affine, elementwise_affine and bias, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.reset_parameters()

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return functions.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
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

    def _check_rank(self, input: Array) -> None:
        if input.ndim not in self._ranks:
            axes = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{type(self).__name__}: the input must have {axes} axes, and has shape {input.shape}"
            )

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        self._check_rank(input)
        training, count = self.training, self.num_batches_tracked
        updates = training and self.track_running_stats
        momentum: float | Array = self.momentum or 0.0
        if updates and count is not None and self.momentum is None:  # the plain mean over all batches
            momentum = 1 / (count.double() + 1)
        running = (self.running_mean, self.running_var) if updates or not training else (None, None)
        out = functions.batch_norm(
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


class Embedding(Module):
    """A table of vectors, looked up by index. Row `padding_idx` starts at zero and gets no gradient."""

    _shown = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the table again, from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return functions.embedding(input, self.weight, self.padding_idx)
