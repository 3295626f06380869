"""Overlapping windows of an array, and other views with any strides."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.aliasing.memory_order import read_only
from arrayx._api.aliasing.strided_views import strided_view
from arrayx._api.interop.direct_calls import VIEWS
from arrayx.numpy._calls import ArrayLike, Axes, as_array, axis_of, native_in, sizes_of

_viewing = native_in(np.lib.stride_tricks, VIEWS, links=True)


@_viewing
def sliding_window_view(
    x: ArrayLike, window_shape: Any, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """A view of every window of the given shape, along new last axes. It is read-only by default."""
    values, sizes = as_array(x), sizes_of(window_shape)
    axes = list(range(values.ndim)) if axis is None else [axis_of(values, k) for k in sizes_of(axis)]
    if len(sizes) != len(axes):
        raise ValueError(f"sliding_window_view: there are {len(sizes)} window sizes for {len(axes)} axes")
    shape = list(values.shape)
    for k, size in zip(axes, sizes):
        if not 0 <= size <= shape[k]:
            raise ValueError(f"sliding_window_view: a window of {size} does not fit an axis of {shape[k]}")
        shape[k] -= size - 1
    moves = [[int(j == k) for j in range(values.ndim)] for k in (*range(values.ndim), *axes)]
    windows = strided_view(values, (*shape, *sizes), moves)
    return windows if writeable else read_only(windows)


def _memory_of(x: Array) -> Array:
    """All that `x` is a part of, with its axes as they lie in memory, and flat if there are no gaps."""
    whole = x if x._base is None or x._base.dtype is not x.dtype else x._base
    if backward := [axis for axis, stride in enumerate(whole.strides) if stride < 0]:
        whole = ax.flip(whole, backward)
    whole = whole.permute(sorted(range(whole.ndim), key=lambda axis: -whole.strides[axis]))
    return whole.reshape(-1) if whole.is_contiguous() else whole


def _as_index(distance: int, x: Array) -> list[int]:
    """How many steps along each axis of `x` make up so many bytes."""
    index, rest = [], distance
    spans = [(size - 1) * stride for size, stride in zip(x.shape, x.strides)]
    for axis, stride in enumerate(x.strides):
        count = abs(rest) // stride if stride else 0
        count += bool(stride) and abs(rest) - count * stride > sum(
            spans[axis + 1 :]
        )  # and back along the others
        index.append(count if rest > 0 else -count)
        rest -= index[-1] * stride
    if rest:
        raise ValueError(
            f"as_strided: a stride of {distance} bytes does not lead from one element to another"
        )
    return index


@_viewing
def as_strided(
    x: ArrayLike,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> Array:
    """A view of the elements at these steps, in bytes, from the first of `x`.

    It must stay inside the array that `x` is a view of, whatever `check_bounds` says.
    """
    values = as_array(x)
    shape = values.shape if shape is None else sizes_of(shape)
    strides = values.strides if strides is None else tuple(map(operator.index, strides))
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise ValueError(f"as_strided: shape {shape} is negative, or does not go with strides {strides}")
    whole = _memory_of(values)
    start = _as_index(values.data_ptr() - whole.data_ptr() if values.size else 0, whole)
    moves = [_as_index(stride if size > 1 else 0, whole) for size, stride in zip(shape, strides)]
    for axis, first in enumerate(start if 0 not in shape else ()):
        reaches = [(size - 1) * move[axis] for size, move in zip(shape, moves)]
        low, high = (first + sum(end(reach, 0) for reach in reaches) for end in (min, max))
        if low < 0 or high >= whole.shape[axis]:
            raise ValueError(
                f"as_strided: shape {shape} with strides {strides} is out of bounds: it reaches outside the array"
            )
    view = strided_view(whole, shape, moves, start)
    return view if writeable and values.flags.writeable else read_only(view)
