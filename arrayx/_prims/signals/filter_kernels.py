"""Convolutions on NumPy: products of the filters with *columns*, which hold the window at each position."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Shape
from arrayx._host.values import assign
from arrayx._prims.linear_algebra.products import matmul_kernel
from arrayx._prims.signals import shifted_kernel
from arrayx._prims.signals.geometry import Geometry, filter_shape, image_shape, mirrored, output_shape

_BATCH_BYTES = 4 << 20  # of the columns of as many images as go into one product


def _batches(images: Shape, geometry: Geometry, itemsize: int) -> list[slice]:
    each = images[1] * math.prod(geometry.window) * math.prod(geometry.output) * itemsize
    length = max(_BATCH_BYTES // max(each, 1), 1)
    return [slice(start, start + length) for start in range(0, images[0], length)]


def _columns(x: NDArray, geometry: Geometry) -> Iterator[tuple[slice, NDArray]]:
    """For a few images at a time: (groups, channels / groups * window, images * positions), in the same memory."""
    padded = memory = None
    for batch in _batches(x.shape, geometry, x.itemsize):
        images = x[batch]
        if geometry.padded != geometry.space:
            padded = np.zeros((*images.shape[:2], *geometry.padded), x.dtype) if padded is None else padded
            padded[: len(images)][geometry.interior] = images
            images = padded[: len(images)]
        across, down, *steps = images.strides
        windows = as_strided(
            images,
            (x.shape[1], *geometry.window, len(images), *geometry.output),
            (down, *np.multiply(steps, geometry.dilation), across, *np.multiply(steps, geometry.stride)),
        )
        if not windows.flags.c_contiguous:
            memory = np.empty((windows.size,), x.dtype) if memory is None else memory
            source, windows = windows, memory[: windows.size].reshape(windows.shape)
            assign(windows, source)
        yield batch, windows.reshape(geometry.groups, -1, len(images) * math.prod(geometry.output))


def _filter_rows(w: NDArray, geometry: Geometry) -> NDArray:
    return w.reshape(geometry.groups, len(w) // geometry.groups, math.prod(w.shape[1:]))


def _output_rows(y: NDArray, geometry: Geometry) -> NDArray:
    return y.swapaxes(0, 1).reshape(geometry.groups, y.shape[1] // geometry.groups, -1)


def conv(x: NDArray, w: NDArray, geometry: Geometry) -> Any:
    out, rows = np.empty(output_shape(x.shape, w.shape, geometry), x.dtype), _filter_rows(w, geometry)
    if shifted_kernel.suits(x, w, out):
        shifted_kernel.convolve(x, rows, geometry, out)
        return out
    for batch, columns in _columns(x, geometry):
        target = out[batch].swapaxes(0, 1)
        if target.flags.c_contiguous:
            np.matmul(rows, columns, _output_rows(out[batch], geometry))
        else:
            target[...] = (rows @ columns).reshape(target.shape)
    return out


def conv_image(y: NDArray, w: NDArray, geometry: Geometry) -> Any:
    shape, taps, rows = image_shape(y.shape, w.shape, geometry), geometry.taps(), _filter_rows(w, geometry)
    # Copying columns is faster than adding them up, unless they are many more, or fewer than the weights.
    if (
        (transpose := mirrored(geometry)) is not None
        and y.shape[1] <= 2 * shape[1]
        and y.size >= w.size / len(taps)
    ):
        turned = rows.reshape(*rows.shape[:2], -1, len(taps))[..., ::-1].swapaxes(1, 2)
        return conv(y, turned.reshape(shape[1], -1, *geometry.window), transpose)
    out = np.empty(shape, y.dtype)
    for batch in _batches(shape, geometry, y.itemsize):
        columns = (rows.mT @ _output_rows(y[batch], geometry)).reshape(
            shape[1], len(taps), -1, *geometry.output
        )
        padded = np.zeros((shape[1], columns.shape[2], *geometry.padded), y.dtype)
        for k, tap in enumerate(taps):
            padded[tap] += columns[:, k]
        out[batch] = padded[geometry.interior].swapaxes(0, 1)
    return out


def conv_filter(x: NDArray, y: NDArray, geometry: Geometry) -> Any:
    is_long = len(_batches(x.shape, geometry, x.itemsize)) > 64
    total = np.zeros(filter_shape(x.shape, y.shape, geometry), np.float64 if is_long else x.dtype)
    if shifted_kernel.suits_filter(x, y, geometry):
        for batch in _batches(x.shape, geometry, x.itemsize):
            shifted_kernel.add_filter(x[batch], y[batch], geometry, total)
    else:
        for batch, columns in _columns(x, geometry):
            total += matmul_kernel(_output_rows(y[batch], geometry), columns.mT).reshape(total.shape)
    return total.astype(x.dtype, copy=False)
