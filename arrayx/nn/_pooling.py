"""Pooling over the last one, two or three axes, and its modules."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.nn._module import Module
from arrayx.nn._precision import average, is_moderate, narrowed, widened

OutputSize = int | Sequence[int | None]
Sizes = int | Sequence[int]


def per_axis(value: Sizes, rank: int, op: str, name: str, least: int = 1) -> tuple[int, ...]:
    """One integer for each of `rank` axes."""
    sizes = tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))
    if len(sizes) not in (1, rank) or min(sizes) < least:
        raise ValueError(f"{op}: {name} must be one or {rank} integers of at least {least}, not {value}")
    return sizes * (rank // len(sizes))


class _Axis(NamedTuple):
    """The windows along one axis."""

    size: int
    width: int
    step: int
    padding: int
    gap: int
    windows: int
    ceil: bool

    @property
    def ends(self) -> tuple[int, int]:
        """The padding, with the room that `ceil_mode` needs for its last window."""
        reach = (self.windows - 1) * self.step + (self.width - 1) * self.gap + 1
        room = reach - self.size - self.padding
        try:
            return self.padding, max(room, 0)
        except ValueError:  # a symbolic size leaves open how much of the padding is read
            return self.padding, room if self.ceil else self.padding

    def places(self) -> Any:
        """The positions in each window, padding included, as (windows, width)."""
        return np.arange(self.windows)[:, None] * self.step + np.arange(self.width) * self.gap - self.padding


def _check_rank(op: str, x: Array, rank: int) -> None:
    if x.ndim not in (rank + 1, rank + 2) or 0 in x.shape[-rank:]:
        raise ValueError(
            f"{op}: expected ([batch,] channels) and {rank} more axes that are not empty, not {x.shape}"
        )


def _axes(
    op: str,
    x: Array,
    rank: int,
    window: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil: bool,
) -> list[_Axis]:
    _check_rank(op, x, rank)
    columns = (
        x.shape[-rank:],
        per_axis(window, rank, op, "kernel_size"),
        per_axis(window if stride is None else stride, rank, op, "stride"),
        per_axis(padding, rank, op, "padding", least=0),
        per_axis(dilation, rank, op, "dilation"),
    )
    axes = []
    for size, width, step, pad, gap in zip(*columns):
        windows = (size + 2 * pad - gap * (width - 1) - 1 + ceil * (step - 1)) // step + 1
        windows -= ceil and (windows - 1) * step >= size + pad  # a window may not start in the padding
        if windows < 1 or 2 * pad > width:
            raise ValueError(
                f"{op}: kernel_size {window} must fit shape {x.shape}, and be at least twice the padding {padding}; "
                "use a smaller kernel, or pool less often"
            )
        axes.append(_Axis(size, width, step, pad, gap, windows, ceil))
    return axes


def _windows(axes: list[_Axis]) -> list[Any]:
    """The arguments of `fused.max_pool` and `fused.sum_pool`."""
    return list(zip(*[(axis.width, axis.step, axis.ends, axis.gap) for axis in axes]))


def _gathered(x: Array, axis: int, places: Any) -> Array:
    """`x` with the windows in the place of `axis`, which is negative, and their elements along a new last axis."""
    return ax.moveaxis(x.index_select(axis, x.new_tensor(places, dtype=ax.int64)), axis, -1)


def _first_largest(x: Array, tables: Sequence[Any]) -> Array:
    """The flat position, within the pooled axes, of each window's largest element. A table has one axis's windows."""
    space, x = x.shape[-len(tables) :], x.detach()
    found = ax.arange(math.prod(space), device=x.device).reshape(space).expand(x.shape)
    for axis in range(-1, -len(tables) - 1, -1):  # the last axis first, so that ties go by C order
        windows, places = _gathered(x, axis, tables[axis]), _gathered(found, axis, tables[axis])
        best = windows.argmax(-1, keepdims=True)
        x, found = windows.gather(-1, best)[..., 0], places.gather(-1, best)[..., 0]
    return found.contiguous()


def _without_padding(axis: _Axis) -> Any:
    """The positions in each window, with its first real one in the place of padding."""
    places = axis.places()
    real = (places >= 0) & (places < axis.size)
    return np.where(real, places, np.take_along_axis(places, real.argmax(1)[:, None], 1)).clip(
        0, axis.size - 1
    )


def _max_pool(input: Array, axes: list[_Axis], return_indices: bool) -> Any:
    out = ax.fused.max_pool(input, *_windows(axes))
    return (out, _first_largest(input, list(map(_without_padding, axes)))) if return_indices else out


def _divisor(x: Array, axes: list[_Axis], count_include_pad: bool) -> Array | int:
    if not any(axis.ceil or (axis.padding and not count_include_pad) for axis in axes):
        return math.prod(axis.width for axis in axes)
    total: Any = 1
    for axis in axes:
        margin, places = axis.padding if count_include_pad else 0, axis.places()
        total = np.multiply.outer(total, ((places >= -margin) & (places < axis.size + margin)).sum(1))
    return int(total.max()) if total.min() == total.max() else x.new_tensor(total)


def _avg_pool(op: str, x: Array, axes: list[_Axis], count_include_pad: bool, override: int | None) -> Array:
    if override == 0:
        raise ValueError(f"{op}: divisor_override cannot be 0")
    dtype = x.dtype if x.is_floating_point() else ax.float64
    x = x.to(ax.result_type(dtype, ax.float32))
    divisor: Any = _divisor(x, axes, count_include_pad) if override is None else override
    if not (dtype is ax.float16 or is_moderate(x)):
        # A power of two keeps the sum in range, and rounds nothing.
        unit = 2.0 ** -math.prod(axis.width for axis in axes).bit_length()
        x, divisor = x * unit, divisor * unit
    means: Array = ax.fused.sum_pool(x, *_windows(axes)) / divisor
    return means.to(dtype)


def _output_size(op: str, input: Array, rank: int, output_size: OutputSize) -> tuple[int, ...]:
    _check_rank(op, input, rank)
    given = list(output_size) if isinstance(output_size, Sequence) else [output_size] * rank
    if len(given) == rank:
        given = [size if n is None else n for size, n in zip(input.shape[-rank:], given)]
    return per_axis(given, rank, op, "output_size")  # type: ignore[arg-type]


def _adaptive_windows(size: int, count: int) -> tuple[Any, Any]:
    """The positions in each of `count` windows, where a short one repeats its last, and the windows' lengths."""
    k, size = np.arange(count)[:, None], operator.index(size)
    starts, stops = k * size // count, -(-(k + 1) * size // count)
    return np.minimum(starts + np.arange((stops - starts).max()), stops - 1), stops - starts


def adaptive_average(op: str, input: Array, rank: int, output_size: OutputSize) -> Array:
    x = widened(input)
    for axis, count in enumerate(_output_size(op, input, rank, output_size), -rank):
        size = x.shape[axis]
        if size % count:
            places, lengths = _adaptive_windows(size, count)
            column, width = (count, *(1,) * (-axis - 1)), places.shape[1]
            real = x.new_tensor((np.arange(width) < lengths).reshape(*column, width), dtype=ax.bool)
            means = average(ax.where(real, _gathered(x, axis, places), 0), -1)
            x = means * means.new_tensor((width / lengths).reshape(column))
        else:
            lines = ax.moveaxis(x, axis, -1)
            x = ax.moveaxis(average(lines.reshape(*lines.shape[:-1], count, size // count), -1), -1, axis)
    return narrowed(x, input).contiguous()


def _adaptive_max(op: str, input: Array, rank: int, output_size: OutputSize, return_indices: bool) -> Any:
    wanted = _output_size(op, input, rank, output_size)
    tables = [_adaptive_windows(size, count)[0] for size, count in zip(input.shape[-rank:], wanted)]
    indices = _first_largest(input, tables)
    out = widened(input).flatten(-rank).gather(-1, indices.flatten(-rank)).reshape(indices.shape)
    return (narrowed(out, input), indices) if return_indices else narrowed(out, input)


def max_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` along the last axis."""
    axes = _axes("max_pool1d", input, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool(input, axes, return_indices)


def max_pool2d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window over the last two axes. Of equal ones, the first gets the gradient.

    With `return_indices`, it also returns the position of each among the flattened elements of its channel.
    """
    axes = _axes("max_pool2d", input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool(input, axes, return_indices)


def max_pool3d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` over the last three axes."""
    axes = _axes("max_pool3d", input, 3, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool(input, axes, return_indices)


def avg_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window along the last axis."""
    axes = _axes("avg_pool1d", input, 1, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool("avg_pool1d", input, axes, count_include_pad, None)


def avg_pool2d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window over the last two axes, or its sum over `divisor_override`."""
    axes = _axes("avg_pool2d", input, 2, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool("avg_pool2d", input, axes, count_include_pad, divisor_override)


def avg_pool3d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window over the last three axes, or its sum over `divisor_override`."""
    axes = _axes("avg_pool3d", input, 3, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool("avg_pool3d", input, axes, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: Array, output_size: OutputSize) -> Array:
    """`adaptive_avg_pool2d` along the last axis."""
    return adaptive_average("adaptive_avg_pool1d", input, 1, output_size)


def adaptive_avg_pool2d(input: Array, output_size: OutputSize) -> Array:
    """The means of windows that are chosen to give `output_size`. None keeps an axis as it is."""
    return adaptive_average("adaptive_avg_pool2d", input, 2, output_size)


def adaptive_avg_pool3d(input: Array, output_size: OutputSize) -> Array:
    """`adaptive_avg_pool2d` over the last three axes."""
    return adaptive_average("adaptive_avg_pool3d", input, 3, output_size)


def adaptive_max_pool1d(input: Array, output_size: OutputSize, return_indices: bool = False) -> Any:
    """`max_pool1d` with the windows of `adaptive_avg_pool1d`."""
    return _adaptive_max("adaptive_max_pool1d", input, 1, output_size, return_indices)


def adaptive_max_pool2d(input: Array, output_size: OutputSize, return_indices: bool = False) -> Any:
    """`max_pool2d` with the windows of `adaptive_avg_pool2d`."""
    return _adaptive_max("adaptive_max_pool2d", input, 2, output_size, return_indices)


def adaptive_max_pool3d(input: Array, output_size: OutputSize, return_indices: bool = False) -> Any:
    """`max_pool3d` with the windows of `adaptive_avg_pool3d`."""
    return _adaptive_max("adaptive_max_pool3d", input, 3, output_size, return_indices)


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

    _function = max_pool1d


class MaxPool2d(_MaxPool):
    """`max_pool2d` as a module."""

    _function = max_pool2d


class MaxPool3d(_MaxPool):
    """`max_pool3d` as a module."""

    _function = max_pool3d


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

    _function = avg_pool1d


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

    _function = avg_pool2d


class AvgPool3d(_DividedPool):
    """`avg_pool3d` as a module."""

    _function = avg_pool3d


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

    _function = adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """`adaptive_avg_pool2d` as a module."""

    _function = adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptivePool):
    """`adaptive_avg_pool3d` as a module."""

    _function = adaptive_avg_pool3d


class _AdaptiveMaxPool(_AdaptivePool):
    _shown = ("output_size", "return_indices")

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`adaptive_max_pool1d` as a module."""

    _function = adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`adaptive_max_pool2d` as a module."""

    _function = adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """`adaptive_max_pool3d` as a module."""

    _function = adaptive_max_pool3d
