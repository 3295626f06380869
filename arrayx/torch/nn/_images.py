"""The functions on images that `arrayx.nn.functional` lacks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.nn import functional as shared


def _repeated(value: Any, count: int) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Sequence) else (value,) * count


def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    """Spread each group of `upscale_factor ** 2` channels over a square of pixels."""
    *batch, _, height, width = input.shape
    blocks = input.unflatten(-3, (-1, upscale_factor, upscale_factor)).moveaxis((-4, -3), (-3, -1))
    return blocks.clone().reshape(*batch, blocks.shape[-5], height * upscale_factor, width * upscale_factor)


def pixel_unshuffle(input: Array, downscale_factor: int) -> Array:
    """The inverse of `pixel_shuffle`."""
    blocks = input.unflatten(-1, (-1, downscale_factor)).unflatten(-3, (-1, downscale_factor))
    return blocks.moveaxis((-3, -1), (-4, -3)).clone().flatten(-5, -3)


def _windows(size: Any, like: Array, *settings: Any) -> tuple[Array, list[int], tuple[int, ...]]:
    """The flat places in a padded image of (element of the window, window), that image's size, and its padding."""
    kernel, dilation, padding, stride = (_repeated(setting, 2) for setting in settings)
    padded = [n + 2 * margin for n, margin in zip(size, padding)]
    rows, columns = (
        np.arange(k)[:, None] * gap + np.arange(0, n - gap * (k - 1), step)
        for n, k, gap, step in zip(padded, kernel, dilation, stride)
    )
    if not (rows.size and columns.size):
        raise ValueError(
            f"unfold: a window of {kernel} with dilation {dilation} does not fit the padded size {padded}"
        )
    places = rows[:, None, :, None] * padded[1] + columns[:, None, :]
    return ax.tensor(places.reshape(math.prod(kernel), -1), device=like.device), padded, padding


def unfold(input: Array, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Array:
    """The windows of ([batch,] channels, height, width), each as a column."""
    places, _, (top, left) = _windows(input.shape[-2:], input, kernel_size, dilation, padding, stride)
    return ax.take(ax.pad(input, (left, left, top, top)).flatten(-2), places, axis=-1).flatten(-3, -2)


def fold(
    input: Array, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Array:
    """Images from columns such as `unfold` gives. Where windows overlap, they are added."""
    height, width = size = _repeated(output_size, 2)
    places, padded, (top, left) = _windows(size, input, kernel_size, dilation, padding, stride)
    values = input.unflatten(-2, (-1, len(places))).flatten(-2)
    images = values.new_zeros(*values.shape[:-1], math.prod(padded)).index_add(-1, places.reshape(-1), values)
    return images.unflatten(-1, padded)[..., top : top + height, left : left + width].contiguous()


def max_unpool2d(
    input: Array,
    indices: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Array:
    """Zeros, with each element back at the index that `max_pool2d` gave for it."""
    settings = zip(
        input.shape[-2:], *[_repeated(x, 2) for x in (kernel_size, stride or kernel_size, padding)]
    )
    size = (
        [(n - 1) * step + k - 2 * margin for n, k, step, margin in settings]
        if output_size is None
        else output_size[-2:]
    )
    zeros = input.new_zeros(*input.shape[:-2], math.prod(size))
    return zeros.scatter(-1, indices.flatten(-2), input.flatten(-2)).unflatten(-1, size)


def local_response_norm(
    input: Array, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Array:
    """Each element divided by a power of the mean square of `size` neighbouring channels."""
    squares = ax.pad((input * input).moveaxis(1, -1), (size // 2, (size - 1) // 2))
    total: Any = sum(squares[..., start : start + input.shape[1]] for start in range(size))
    return input / (k + alpha / size * total.moveaxis(-1, 1)) ** beta  # type: ignore[no-any-return]


def affine_grid(theta: Array, size: Sequence[int], align_corners: bool | None = None) -> Array:
    """For `grid_sample`: the places to which each affine matrix takes the pixels of images of some shape."""
    ends = [(n > 1) if align_corners else 1 - 1 / n for n in size[2:]]
    axes = np.meshgrid(*[np.linspace(-1.0 * end, end, n) for end, n in zip(ends, size[2:])], indexing="ij")
    points = theta.new_tensor(np.stack([*axes[::-1], np.ones_like(axes[0])], -1).reshape(-1, len(axes) + 1))
    return (points @ theta.mT).unflatten(1, size[2:])


def _pixel(place: Array, size: int, padding_mode: str, align_corners: bool) -> Array:
    """A coordinate between -1 and 1 as one in pixels."""
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    offset = (place + 1) / 2 * span
    if padding_mode == "reflection" and span:
        offset = span - abs(offset % (2 * span) - span)
    return offset + low if padding_mode == "zeros" else (offset + low).clip(0, size - 1)


def grid_sample(
    input: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    """Images or volumes at the places in `grid`, whose last axis holds x, y and perhaps z, each from -1 to 1."""
    if mode not in ("bilinear", "nearest") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            "grid_sample: mode must be 'bilinear' or 'nearest', and padding_mode 'zeros', 'border' or 'reflection', "
            f"not {mode!r} and {padding_mode!r}"
        )
    sizes, points, pixels = input.shape[2:], grid.flatten(1, -2)[:, None], input.flatten(2)
    if grid.shape[-1] != len(sizes) or grid.ndim != input.ndim or len(grid) != len(input):
        raise ValueError(
            f"grid_sample: a grid of shape {grid.shape} does not fit images of shape {input.shape}"
        )
    choices = []  # for each axis, the neighbours' indices and weights
    for size, place in zip(sizes, points.unbind(-1)[::-1]):
        x = _pixel(place, size, padding_mode, bool(align_corners))
        below = x.detach().round() if mode == "nearest" else x.detach().floor()
        pairs = (
            [(below, ax.ones_like(below))]
            if mode == "nearest"
            else [(below, 1 - (x - below)), (below + 1, x - below)]
        )
        choices.append(
            [(at.long().clip(0, size - 1), weight * ((at >= 0) & (at < size))) for at, weight in pairs]
        )
    total: Any = 0
    for corner in itertools.product(*choices):
        flat: Any = sum(at * math.prod(sizes[k + 1 :]) for k, (at, _) in enumerate(corner))
        total = total + ax.take_along_axis(pixels, flat, axis=2) * math.prod(weight for _, weight in corner)
    return total.unflatten(2, grid.shape[1:-1])  # type: ignore[no-any-return]


def upsample(
    input: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Array:
    """The older name of `interpolate`."""
    return shared.interpolate(input, size, scale_factor, mode, align_corners)
