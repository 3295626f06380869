"""Data types and how they promote.

They are NumPy's own objects. NumPy has equal dtypes that are not identical, such as an unpickled one, so whatever
comes from outside goes through `BY_NUMPY` or `as_dtype`, and from there on dtypes are compared with `is`.
"""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any, TypeAlias

import ml_dtypes
import numpy as np

NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

if TYPE_CHECKING:
    DType: TypeAlias = np.dtype[Any]
else:
    DType = np.dtype

bool: DType = np.dtype(np.bool)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
STANDARD = (bool, *INTEGERS, float32, float64, complex64, complex128)
HALVES = frozenset((float16, bfloat16))
ALL = (*STANDARD, float16, bfloat16)
FLOATING = HALVES | {float32, float64}
INEXACT = FLOATING | {complex64, complex128}
KIND = {dtype: "f" if dtype in FLOATING else dtype.kind for dtype in ALL}  # NumPy's kind of bfloat16 is "V"

DTypeLike: TypeAlias = "DType | type | str"
Scalar: TypeAlias = builtins.bool | int | float | complex

BY_NUMPY: dict[DType, DType] = {dtype: dtype for dtype in ALL}
OF_PYTHON: dict[type, DType] = {builtins.bool: bool, int: int64, float: float64, complex: complex128}
LIMITS = {dtype: (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) for dtype in INTEGERS}

# The order in which kinds absorb each other.
RANK = {dtype: {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}[kind] for dtype, kind in KIND.items()}


def from_numpy_dtype(dtype: np.dtype[Any], op: str) -> DType:
    """The arrayx type that holds the same values as a NumPy type, in either byte order."""
    found = BY_NUMPY.get(dtype)
    if found is None and not dtype.isnative:
        found = BY_NUMPY.get(dtype.newbyteorder("="))
    if found is None:
        family = {"U": "string ", "S": "string ", "T": "string ", "M": "datetime "}.get(dtype.kind, "")
        raise TypeError(f"{op}: {family}dtype {dtype} is not supported; arrays hold booleans and numbers")
    return found


def as_dtype(dtype: object, op: str) -> DType:
    """Read a `dtype=` argument: a dtype, a Python or NumPy scalar type, or a name."""
    if isinstance(dtype, np.dtype):
        return from_numpy_dtype(dtype, op)
    if isinstance(dtype, type | str):
        try:
            numpy_dtype = np.dtype(dtype)
        except TypeError:
            pass
        else:
            return from_numpy_dtype(numpy_dtype, op)
    raise TypeError(f"{op}: {dtype!r} is not a dtype; use one such as arrayx.float32")


def _promote(a: DType, b: DType) -> DType:
    if bfloat16 not in (a, b):
        return BY_NUMPY[np.promote_types(a, b)]
    other = b if a is bfloat16 else a
    if other is float16:
        return float32
    result = float16 if other is bfloat16 else _promote(float16, other)
    return bfloat16 if result is float16 else result


_PROMOTED = {(a, b): _promote(a, b) for a in ALL for b in ALL}


def promote(a: DType, b: DType) -> DType:
    """The common type of two arrays: the standard's table, and NumPy's where that is silent."""
    return _PROMOTED[a, b]


def promote_scalar(dtype: DType, scalar: DType) -> DType:
    """The common type of an array and a Python scalar, which can raise the kind but not the width."""
    if RANK[scalar] <= RANK[dtype]:
        return dtype
    return complex_of(dtype) if dtype in FLOATING else scalar


def scalar_dtype(value: object) -> DType | None:
    """The default type of a Python scalar, or None for anything else (NumPy scalars included)."""
    found = OF_PYTHON.get(type(value))
    if found is None and isinstance(value, int | float | complex) and not isinstance(value, np.generic):
        return int64 if isinstance(value, int) else float64 if isinstance(value, float) else complex128
    return found


def real_of(dtype: DType) -> DType:
    """The type of the real part."""
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def complex_of(dtype: DType) -> DType:
    """The smallest complex type that holds this one."""
    return promote(dtype, complex64)


def floating_of(dtype: DType) -> DType:
    """The smallest real or complex floating type that holds this one."""
    return dtype if dtype in INEXACT else promote(dtype, float16)
