"""The layers of convolutions, and of their transposes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._linear import _Weighted
from arrayx.nn._pooling import Sizes, per_axis
from arrayx.nn._precision import in_dtype_of, narrowed, widened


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
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Array, weight: Array, bias: Array | None) -> Array:
        """PyTorch's programs call and override a method of this name."""
        x = input = in_dtype_of(input, weight)
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            if isinstance(padding, str):
                totals = [gap * (width - 1) for gap, width in zip(self.dilation, self.kernel_size)]
            else:
                totals = [2 * size for size in padding]
            widths = [end for total in totals[::-1] for end in (total // 2, total - total // 2)]
            x, padding = ax.pad(widened(input), widths, self.padding_mode), "valid"
        out = type(self)._function(x, weight, bias, self.stride, padding, self.dilation, self.groups)
        return narrowed(out, input, bias)


class Conv1d(_Conv):
    """`conv1d` with a weight of shape (out_channels, in_channels / groups, kernel_size)."""

    _rank, _function = 1, ax.conv1d


class Conv2d(_Conv):
    """`conv2d` with a weight of shape (out_channels, in_channels / groups, *kernel_size)."""

    _rank, _function = 2, ax.conv2d


class Conv3d(_Conv):
    """`conv3d` with a weight of shape (out_channels, in_channels / groups, *kernel_size)."""

    _rank, _function = 3, ax.conv3d


class _ConvTranspose(_Conv):
    transposed = True
    _shown = (*_Conv._shown, "output_padding")
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        op = type(self).__name__
        if padding_mode != "zeros":
            raise ValueError(f"{op}: padding_mode can only be 'zeros', not {padding_mode!r}")
        if isinstance(padding, str):
            raise ValueError(f"{op}: padding must be integers, not {padding!r}")
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            "zeros",
            device,
            dtype,
        )
        self.output_padding = per_axis(output_padding, self._rank, op, "output_padding", least=0)

    def _padding_for(self, input: Array, output_size: Sequence[int]) -> list[int]:
        op, rank = type(self).__name__, self._rank
        if len(output_size) not in (rank, input.ndim):
            raise ValueError(f"{op}: output_size must have {rank} or {input.ndim} entries, not {output_size}")
        axes = zip(input.shape[-rank:], self.kernel_size, self.stride, self.padding, self.dilation)
        least = [(size - 1) * step + gap * (width - 1) + 1 - 2 * cut for size, width, step, cut, gap in axes]
        extra = [wanted - size for wanted, size in zip(output_size[-rank:], least)]
        if not all(0 <= added < step for added, step in zip(extra, self.stride)):
            most = [size + step - 1 for size, step in zip(least, self.stride)]
            raise ValueError(
                f"{op}: shape {input.shape} can give sizes from {least} to {most}, and not {list(output_size[-rank:])}"
            )
        return extra

    def forward(self, input: Array, output_size: Sequence[int] | None = None) -> Array:
        """Apply the layer. `output_size` chooses among the sizes that a stride allows, in place of `output_padding`."""
        x = in_dtype_of(input, self.weight)
        extra = self.output_padding if output_size is None else self._padding_for(x, output_size)
        return type(self)._function(
            x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )


class ConvTranspose1d(_ConvTranspose):
    """`conv_transpose1d` with a weight of shape (in_channels, out_channels / groups, *kernel_size)."""

    _rank, _function = 1, ax.conv_transpose1d


class ConvTranspose2d(_ConvTranspose):
    """`conv_transpose2d` with a weight of shape (in_channels, out_channels / groups, *kernel_size)."""

    _rank, _function = 2, ax.conv_transpose2d


class ConvTranspose3d(_ConvTranspose):
    """`conv_transpose3d` with a weight of shape (in_channels, out_channels / groups, *kernel_size)."""

    _rank, _function = 3, ax.conv_transpose3d
