"""Convolutions of float32 without columns: each element of the window reads the same image, at an offset.

Images are laid end to end on one padded grid. A stride splits an axis into *phases*, within which it is 1. The
positions in the padding are computed too, and dropped.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayx._base.dtypes import NDArray
from arrayx._host import shifted
from arrayx._host.values import assign, copied
from arrayx._prims.signals.geometry import Geometry

_BATCH_BYTES = 1 << 20  # of the grids of as many images as go together
_FEWEST_TERMS = 256
_MOST_DROPPED = 0.3  # of an axis's outputs; beyond that, each element of the window gets a phase of its own


class _Axis(NamedTuple):
    length: int
    phases: int
    between_phases: int
    taps: list[tuple[int, int]]  # the phase and the shift for each element of the window


def _axis(geometry: Geometry, k: int) -> _Axis:
    count, width, step, gap = geometry.output[k], geometry.window[k], geometry.stride[k], geometry.dilation[k]
    reach = gap * (width - 1)
    # One row's padding at the end is the next one's at the start.
    length = max(count, geometry.space[k] + max(geometry.padding[k])) if step == 1 else count + reach // step
    if length > count * (1 + _MOST_DROPPED) or step > width:
        return _Axis(count, width, gap, [(tap, 0) for tap in range(width)])
    return _Axis(length, step, 1, [(tap * gap % step, tap * gap // step) for tap in range(width)])


class _Grid:
    """Where everything lies, for so many images."""

    def __init__(self, geometry: Geometry, images: int, channels: int, outputs: int) -> None:
        axes, output = [_axis(geometry, k) for k in range(len(geometry.space))], geometry.output
        lengths, phases, between, _ = zip(*axes)
        self.shape, self.phases, self.interior = (images, *lengths), phases, geometry.interior
        steps = [math.prod(lengths[k + 1 :]) for k in range(len(axes))]
        shifts = sum(np.ix_(*[[shift * step for _, shift in axis.taps] for axis, step in zip(axes, steps)]))
        # An odd number of cache lines, or all channels would compete for the same ones.
        self.plane = ((math.prod(self.shape) + int(np.max(shifts)) + shifted.POSITIONS) // 32 + 1) * 32 + 16
        planes = np.ravel_multi_index(np.ix_(*[[phase for phase, _ in axis.taps] for axis in axes]), phases)
        planes = np.add.outer(np.arange(channels) * math.prod(phases), planes)
        self.offsets = (planes * self.plane + shifts).ravel()

        self.rows = np.full(self.shape[:-1], -1)
        starts = np.arange(0, math.prod(output), output[-1]).reshape(output[:-1])
        self.rows[:, *map(slice, output[:-1])] = np.add.outer(
            np.arange(images) * outputs * math.prod(output), starts
        )

        self.is_split = max(*phases, *geometry.stride) > 1
        self.steps = (*between, 0, *geometry.stride)
        needed = [
            (a.phases - 1) * a.between_phases + (a.length - 1) * s + 1 for a, s in zip(axes, geometry.stride)
        ]
        self.padded = tuple(map(max, needed, geometry.padded))


_grid = lru_cache(128)(_Grid)


def _laid_out(x: NDArray, grid: _Grid, memory: NDArray) -> None:
    target = memory[..., : math.prod(grid.shape)].reshape(x.shape[1], *grid.phases, *grid.shape)
    if not grid.is_split:
        assign(target.reshape(x.shape[1], *grid.shape)[grid.interior], x.swapaxes(0, 1))
        return
    if grid.padded != x.shape[2:]:
        images, x = x, np.zeros((*x.shape[:2], *grid.padded), x.dtype)
        assign(x[grid.interior], images)
    across, down, *steps = x.strides
    strides = [a * b for a, b in zip(grid.steps, (*steps, 0, *steps))]
    strides[len(steps)] = across
    assign(target, as_strided(x, target.shape, (down, *strides)))


def suits(x: NDArray, w: NDArray, out: NDArray) -> bool:
    """With fewer positions than half a tile, or than the window has in one image, BLAS is faster."""
    has_work = x.size and w.size and 2 * out.size >= shifted.POSITIONS * len(w)
    slides = math.prod(out.shape[2:]) >= math.prod(w.shape[2:])
    return bool(shifted.WIDTHS and x.dtype == np.float32 and has_work and slides)


def convolve(x: NDArray, filters: NDArray, geometry: Geometry, out: NDArray) -> None:
    """`filters` are (groups, outputs / groups, channels / groups * window)."""
    filters, sizes = np.require(filters, None, ["C", "A"]), (x.shape[1] // len(filters), out.shape[1])
    one = _grid(geometry, 1, *sizes)
    most = max(_BATCH_BYTES // (4 * x.shape[1] * math.prod((*one.phases, *one.shape))), 1)
    count, grid = math.ceil(len(x) / math.ceil(len(x) / most)), None
    for start in range(0, len(x), count):
        images, target = x[start : start + count], out[start : start + count]
        if grid is None or len(images) < count:
            grid = _grid(geometry, len(images), *sizes)
            memory = np.zeros((x.shape[1], *grid.phases, grid.plane), x.dtype)
        _laid_out(images, grid, memory)
        rows, planes = grid.rows.ravel(), target.reshape(*target.shape[:2], -1)
        grids = memory.reshape(len(filters), -1)
        shifted.multiply(filters, grids, grid.offsets, rows, grid.shape[-1], out.shape[-1], planes)


def suits_filter(x: NDArray, y: NDArray, geometry: Geometry) -> bool:
    """With few terms, putting the result in order would take longer than the products."""
    is_dense = geometry.groups == geometry.dilation[-1] == 1
    has_work = (
        x.size
        and y.size >= max(_FEWEST_TERMS * y.shape[1], 1)
        and math.prod(geometry.output) >= shifted.POSITIONS
    )
    return bool(shifted.WIDTHS and x.dtype == np.float32 and is_dense and has_work)


def add_filter(x: NDArray, y: NDArray, geometry: Geometry, total: NDArray) -> None:
    """Add the gradient of the filters. With the channels last, a row of the window lies together."""
    (*leading, last), channels = geometry.padded, x.shape[1]
    pitch = math.ceil(last * channels / shifted.POSITIONS) * shifted.POSITIONS
    memory = np.zeros((1, len(x) * math.prod(leading) * pitch + shifted.POSITIONS), x.dtype)
    lines = memory[0, : -shifted.POSITIONS].reshape(len(x), *leading, pitch)
    images = np.moveaxis(lines[..., : last * channels].reshape(len(x), *leading, last, channels), -1, 1)
    assign(images[geometry.interior], x)

    steps = [stride // x.itemsize for stride in (images.strides[0], *images.strides[2:])]
    places = zip((len(x), *geometry.output), (1, *geometry.stride), steps)
    offsets = np.ravel(sum(np.ix_(*[np.arange(count) * stride * step for count, stride, step in places])))
    reach = zip(geometry.window[:-1], geometry.dilation, steps[1:])
    taps = np.ravel(sum(np.ix_(*[np.arange(count) * gap * step // pitch for count, gap, step in reach])))
    width, rows = geometry.window[-1] * channels, np.full(taps[-1] + 1, -1)
    rows[taps] = np.arange(len(taps)) * width

    out = np.empty((1, y.shape[1], len(taps) * width), x.dtype)
    shifted.multiply(
        copied(y.swapaxes(0, 1)).reshape(1, y.shape[1], -1), memory, offsets, rows, pitch, width, out
    )
    total += np.moveaxis(out.reshape(y.shape[1], *geometry.window, channels), -1, 1)
