"""PyTorch's views of a part of an axis, and of an axis in parts."""

from __future__ import annotations

import math
from collections.abc import Sequence

from arrayx._api.aliasing.views import view
from arrayx._api.arguments.operands import as_array
from arrayx._api.standard.manipulation import reshape
from arrayx._base import keys
from arrayx._base.shapes import as_axis, as_int, as_ints
from arrayx._core.array import Array
from arrayx._prims.structure import slicing


def narrow(x: Array, /, dim: int, start: int, length: int) -> Array:
    """A view of `length` elements along an axis, from `start` on. Unlike a slice, they must all be there."""
    x = as_array(x, "narrow")
    axis, start = as_axis(dim, x.ndim, "narrow"), as_int(start, "narrow", "start")
    size, length = x.shape[axis], as_int(length, "narrow", "length")
    first = start + size if start < 0 else start
    if first < 0 or not 0 <= length <= size - first:
        raise IndexError(
            f"narrow: axis {axis} of shape {x.shape} does not have {length} elements from {start} on"
        )
    return view(x, slicing.select, {"key": keys.along(x.shape, axis, slice(first, first + length))})


def unflatten(x: Array, /, dim: int, sizes: Sequence[int]) -> Array:
    """A view with one axis split into several. One of the sizes may be -1, for what is left."""
    x = as_array(x, "unflatten")
    axis, given = as_axis(dim, x.ndim, "unflatten"), as_ints(sizes, "unflatten", "each size")
    known = math.prod(size for size in given if size != -1)
    parts = [x.shape[axis] // known if size == -1 and known else size for size in given]
    if min(parts, default=-1) < 0 or given.count(-1) > 1 or math.prod(parts) != x.shape[axis]:
        raise ValueError(f"unflatten: sizes {given} do not make up axis {axis} of shape {x.shape}")
    return reshape(x, (*x.shape[:axis], *parts, *x.shape[axis + 1 :]))
