"""Checking the matrices that callers pass, and choosing the precision to work in."""

from __future__ import annotations

from typing import Any

from numpy.linalg import LinAlgError

from arrayx._api.arguments.operands import as_array
from arrayx._base import dtypes
from arrayx._base.dtypes import DType
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import QUOTIENT


def matrices(x: Any, op: str, square: bool = False) -> Array:
    """An array with at least two axes. As in NumPy, the error is a LinAlgError, which is a ValueError."""
    array = as_array(x, op)
    shape = array.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise LinAlgError(
            f"{op}: expected {'square ' * square}matrices, but the array has shape {shape}; "
            "they lie along the last two axes, and lstsq() and pinv() take any rectangle"
        )
    return array


def working(x: Array) -> Array:
    """`x` in a dtype that LAPACK has: integers become float64, and half precision float32."""
    return cast(x, dtypes.float32 if x.dtype in dtypes.HALVES else QUOTIENT[x.dtype])


def narrowed(result: Array, source: DType) -> Array:
    """A real result back in the half precision of its source, if that is where it came from."""
    return cast(result, source) if source in dtypes.HALVES else result
