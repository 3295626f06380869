"""The layers of transposed convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._functions import in_dtype_of
from arrayx.nn._layers import _Conv
from arrayx.nn._pooling import Sizes, per_axis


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
