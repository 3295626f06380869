"""Taking elements by their indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._api.arguments.operands import as_array, either
from arrayx._api.interop.conversion import from_data
from arrayx._api.standard.manipulation import flat
from arrayx._base import dtypes
from arrayx._base.shapes import as_axis
from arrayx._base.wording import named
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.structure import gathering


def as_indices(indices: Any, op: str) -> Array:
    """An argument that holds indices, as int64."""
    array = (
        as_array(indices, op) if isinstance(indices, np.ndarray) else from_data(indices, None, None, None, op)
    )
    if array.dtype.kind not in "iu" and (array.size or array is indices):
        raise named(
            TypeError(
                f"{op}: indices must be integers, not {array.dtype.name}; convert them with astype(int64)"
            )
        )
    return cast(array, dtypes.int64)


def take(x: Array, indices: Array, /, axis: int | None = None, *, dim: int | None = None) -> Array:
    """The entries at `indices` along an axis. Without an axis, those of the flattened array."""
    x = as_array(x, "take")
    axis = either("take", axis, dim, None)
    if axis is None:
        x, axis = flat(x), 0
    return gathering.gather(x, as_indices(indices, "take"), axis=as_axis(axis, x.ndim, "take"))


def take_along_axis(x: Array, indices: Array, /, axis: int | None = -1, *, dim: int | None = None) -> Array:
    """For each line along an axis, the entries at that line's own indices, such as `argsort` gives."""
    x, indices = as_array(x, "take_along_axis"), as_indices(indices, "take_along_axis")
    axis = either("take_along_axis", axis, dim, -1)
    if axis is None:
        x, axis = flat(x), 0
    if indices.ndim != x.ndim:
        raise ValueError(
            f"take_along_axis: shapes {x.shape} and {indices.shape} differ in their number of axes"
        )
    return gathering.take_along(x, indices, as_axis(axis, x.ndim, "take_along_axis"))
