"""Functions about dtypes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes

from arrayx._api.arguments.default_dtype import defaulted
from arrayx._api.arguments.operands import as_array
from arrayx._api.interop.conversion import recast
from arrayx._base import dtypes
from arrayx._base.caches import memo
from arrayx._base.devices import DeviceLike, as_device
from arrayx._base.dtypes import DType, DTypeLike, Scalar, as_dtype
from arrayx._core.array import Array
from arrayx._core.dispatch import on_device
from arrayx._core.modes import current_device

KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    """The array in another dtype, keeping its history. With `copy=False`, `x` itself if nothing changes."""
    place = None if device is None else as_device(device, "astype")
    if not isinstance(x, Array):  # it has no device yet, so it goes where `asarray` would put it
        x = as_array(x, "astype")
        x = on_device(x, current_device()) if place is None else x
    return recast(x, as_dtype(dtype, "astype"), place, copy or None, "astype")


def _dtype_of(value: Any, op: str) -> DType:
    if isinstance(value, Array):
        return value.dtype
    return as_dtype(value if isinstance(value, type) else getattr(value, "dtype", value), op)


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> bool:
    """Whether promoting `from_` with `to` gives `to`."""
    target = as_dtype(to, "can_cast")
    return dtypes.promote(_dtype_of(from_, "can_cast"), target) is target


def result_type(*arrays_and_dtypes: Array | DTypeLike | Scalar) -> DType:
    """The dtype that an operation on these arrays, dtypes and Python scalars gives."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: there must be at least one array or dtype")
    scalars = [dtype for value in arrays_and_dtypes if (dtype := dtypes.scalar_dtype(value))]
    others = [
        _dtype_of(value, "result_type") for value in arrays_and_dtypes if not dtypes.scalar_dtype(value)
    ]
    # Floating types go first: int8 with uint8 is int16, yet float16 holds each of the two.
    result, *rest = sorted(others or scalars, key=lambda dtype: -dtypes.RANK[dtype])
    for dtype in rest:
        result = dtypes.promote(result, dtype)
    for dtype in scalars:
        result = dtypes.promote_scalar(result, dtype)
    return result if any(dtype in dtypes.INEXACT for dtype in others) else defaulted(result)


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether `dtype` is the given dtype, is of the named kind, or matches any entry of a tuple."""
    dtype = as_dtype(dtype, "isdtype")
    matches = False
    for entry in kind if isinstance(kind, tuple) else (kind,):
        if not isinstance(entry, str):
            matches |= dtype is as_dtype(entry, "isdtype")
        elif entry in KINDS:
            matches |= dtypes.KIND[dtype] in KINDS[entry]
        else:
            raise ValueError(f"isdtype: unknown kind {entry!r}; use one of {', '.join(map(repr, KINDS))}")
    return matches


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a real floating dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """The limits of a floating dtype, or of an array's. A complex dtype gives those of its parts."""
    return _limits(dtypes.real_of(_dtype_of(type, "finfo")))


@memo
def _limits(dtype: DType) -> FloatInfo:
    if dtype not in dtypes.FLOATING:
        raise ValueError(f"finfo: {dtype.name} is not a floating dtype; integers have iinfo()")
    info = ml_dtypes.finfo(dtype)
    limits = (
        info.eps,
        info.max,
        info.min,
        info.smallest_normal,
        info.smallest_subnormal,
        info.tiny,
        info.resolution,
    )
    return FloatInfo(info.bits, *map(float, limits), dtype)  # type: ignore[call-arg, arg-type]


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's."""
    dtype = _dtype_of(type, "iinfo")
    if dtype not in dtypes.LIMITS:
        raise ValueError(f"iinfo: {dtype.name} is not an integer dtype; floating ones have finfo()")
    lowest, highest = dtypes.LIMITS[dtype]
    return IntegerInfo(8 * dtype.itemsize, highest, lowest, dtype)
