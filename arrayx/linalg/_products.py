"""Diagonals, traces, and the outer and cross products."""

from __future__ import annotations

from typing import Any

from arrayx._api.aliasing.views import view
from arrayx._api.arguments.operands import as_array, either, promoted
from arrayx._base import shapes
from arrayx._base.dtypes import DTypeLike
from arrayx._base.shapes import as_axis, as_int
from arrayx._base.sizes import least, most
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import rounded_once
from arrayx._prims.linear_algebra.matrices import as_column
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import slice_along
from arrayx.linalg._operands import matrices


def _offset(x: Array, offset: int, op: str) -> Any:
    return most(-x.shape[-2], least(as_int(offset, op, "offset"), x.shape[-1]))


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """A view of one diagonal of each matrix: above the main one if `offset` is positive."""
    x = matrices(x, "diagonal")
    return view(x, layout.diagonal, {"offset": _offset(x, offset, "diagonal")})


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum along one diagonal of each matrix, in the dtype that `sum` would use."""
    x = matrices(x, "trace")
    return layout.diagonal(x, offset=_offset(x, offset, "trace")).sum(-1, dtype=dtype)


def outer(x1: Array, x2: Array, /) -> Array:
    """The matrix of all products of an element of the vector `x1` with one of the vector `x2`."""
    x, y = as_array(x1, "outer"), as_array(x2, "outer")
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError(f"outer: expected two vectors, not shapes {x.shape} and {y.shape}")
    return as_column(x) * y


def _minor(a: Array, d: Array, b: Array, c: Array) -> Array:
    return a * d - b * c


def cross(x1: Array, x2: Array, /, *, axis: int = -1, dim: int | None = None) -> Array:
    """The cross product of vectors with three elements along an axis, broadcasting the other axes."""
    given = promoted("cross", as_array(x1, "cross"), as_array(x2, "cross"))
    axis = either("cross", axis, dim, -1)
    x, y = (layout.move_axis(part, as_axis(axis, part.ndim, "cross"), part.ndim - 1) for part in given)
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise ValueError(f"cross: shapes {given[0].shape} and {given[1].shape} need size 3 along axis {axis}")
    ndim = len(shapes.broadcast("cross", x.shape, y.shape))
    a, b = ([slice_along(part, part.ndim - 1, slice(k, k + 1)) for k in range(3)] for part in (x, y))
    place = as_axis(axis, ndim, "cross")
    parts = [rounded_once(_minor, a[k - 2], b[k - 1], a[k - 1], b[k - 2]) for k in range(3)]
    return layout.concat(*[layout.move_axis(part, ndim - 1, place) for part in parts], axis=place)
