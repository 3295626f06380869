"""Turning what callers pass into the operands of primitives: conversion and promotion."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from arrayx._api.arguments.autocasting import lowered
from arrayx._api.arguments.default_dtype import defaulted
from arrayx._base import dtypes
from arrayx._base.devices import CPU, Device
from arrayx._base.dtypes import DType, NDArray, Scalar
from arrayx._base.layouts import Sparse, needs_dense
from arrayx._base.wording import named
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import bind, live
from arrayx._core.modes import modes, switch
from arrayx._core.operators import unpromoted
from arrayx._core.payloads import at_hand, from_host
from arrayx._core.tracing import is_weak, weakened
from arrayx._prims.checks import require
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import Domain, Pointwise

Operand: TypeAlias = "Array | Scalar | np.generic | NDArray"

OPERAND_TYPES = (Array, int, float, complex, np.generic, ndarray)
_SPARSE_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
_ABSORBED_BY = {int: "iufc", float: "fc"}  # the kinds of dtype that a Python number leaves as they are
# These give no floats, and a narrower default dtype would only round their integers.
_COMPARING = {
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "isclose",
    "isin",
    "searchsorted",
}
_NO_PARAMS: dict[str, Any] = {}


def usable(host: Any, op: str) -> NDArray:
    """A NumPy array or scalar as a plain, aligned ndarray of a supported dtype, sharing memory if it can."""
    if type(host) is not ndarray:
        if hasattr(host, "mask") and np.ma.is_masked(host):
            raise named(
                TypeError(f"{op}: this masked array has masked entries; fill them first, with .filled(value)")
            )
        host = np.asarray(host)
    dtype = dtypes.from_numpy_dtype(host.dtype, op)
    if host.dtype != dtype or not host.flags.aligned:
        return host.astype(dtype, order="C")  # type: ignore[no-any-return]
    host = host.view(dtype)  # the caller keeps the right to reshape theirs
    if 0 in host.strides and any(size > 1 and not step for size, step in zip(host.shape, host.strides)):
        host.flags.writeable = not host.size and host.flags.writeable
    return host  # type: ignore[no-any-return]


def as_array(x: Any, op: str) -> Array:
    """An Array as it is; a NumPy array or a number as an uncommitted Array."""
    if isinstance(x, Array):
        return x
    if isinstance(x, ndarray | np.generic):
        return from_host(usable(x, op), CPU, shared=True)
    dtype = dtypes.scalar_dtype(x)
    if dtype is None:
        if isinstance(x, Sparse):
            raise needs_dense(op)
        raise named(TypeError(f"{op}: expected an array, not {type(x).__name__}; convert it with asarray()"))
    return scalar(x, dtype, op=op)


def as_arrays(arrays: Any, op: str) -> list[Array]:
    """A non-empty sequence of arrays, promoted to one dtype."""
    if not isinstance(arrays, Sequence | Array | ndarray):
        raise named(TypeError(f"{op}: expected a list or tuple of arrays, not {type(arrays).__name__}"))
    if not len(arrays):
        raise named(ValueError(f"{op}: there must be at least one array"))
    return promoted(op, *[as_array(x, op) for x in arrays])


def number_dtype(x: Any) -> DType | None:
    """The dtype of a Python number, or of an array that stands for one in a loop's body. None for anything else."""
    return (x.dtype if is_weak(x) else None) if isinstance(x, Array) else dtypes.scalar_dtype(x)


def common_dtype(op: str, operands: Sequence[Any]) -> DType:
    """The promoted dtype of arrays and Python scalars."""
    strong = weak = None
    for x in operands:
        if (dtype := number_dtype(x)) is not None:
            weak = dtype if weak is None else dtypes.promote(weak, dtype)
        else:
            dtype = as_array(x, op).dtype
            strong = dtype if strong is None or strong is dtype else dtypes.promote(strong, dtype)
    if strong is None:
        assert weak is not None
        return weak
    return strong if weak is None else dtypes.promote_scalar(strong, weak)


def in_domain(dtype: DType, domain: Domain, op: str) -> DType:
    try:
        return domain[dtype]
    except KeyError:
        raise named(
            TypeError(f"{op}: dtype {dtype.name} is not supported; convert it with astype()")
        ) from None


def promoted(op: str, *operands: Any, domain: Domain | None = None) -> list[Array]:
    """Arrays and scalars as arrays of one dtype."""
    if not switch.fast and modes.autocast:
        operands = lowered(op, operands)
    first = operands[0]
    if isinstance(first, Array) and (domain is None or domain.get(first.dtype) is first.dtype):
        dtype = first.dtype
        for x in operands[1:]:
            if not isinstance(x, Array) or x.dtype is not dtype:
                break
        else:
            return list(operands)
    dtype = common_dtype(op, operands)
    if domain is not None:
        dtype = in_domain(dtype, domain, op)
    if op not in _COMPARING:
        dtype = defaulted(dtype, operands)
    like: Array | Device = CPU
    for x in operands:
        if isinstance(x, Array):
            like = x
            break
    return [
        _as_number_would(x, dtype, op)
        if isinstance(x, Array)
        else scalar(x, dtype, like, op)
        if dtypes.scalar_dtype(x)
        else cast(as_array(x, op), dtype)
        for x in operands
    ]


def _as_number_would(x: Array, dtype: DType, op: str) -> Array:
    """`cast`. An array that stands for a Python integer has to fit."""
    if dtype.kind in "iu" and x.dtype is not dtype and x.dtype.kind in "iu" and is_weak(x):
        (lowest, highest), (least, most) = dtypes.LIMITS[dtype], dtypes.LIMITS[x.dtype]
        fits = (x >= max(lowest, least)) & (x <= min(highest, most))
        x = require(x, fits, message=f"{op}: a loop's index or counter does not fit in {dtype.name}")
    return cast(x, dtype)


def converted(x: Array, dtype: DType, op: str) -> Array:
    """`cast`, refusing to drop imaginary parts."""
    if x.dtype.kind == "c" and dtype.kind != "c" and dtype is not dtypes.bool:
        raise named(
            TypeError(
                f"{op}: {x.dtype.name} to {dtype.name} would drop the imaginary part; take real() or abs()"
            )
        )
    return cast(x, dtype)


def unary(prim: Pointwise, x: Any) -> Array:
    """Apply a pointwise primitive to what the caller passed."""
    if (out := unpromoted(prim, x)) is not None:
        return out
    given, x = x, as_array(x, prim.name)
    if x.dtype not in prim.unconverted or x is not given:
        x = cast(x, defaulted(in_domain(x.dtype, prim.domain, prim.name), (given,)))
    return bind(prim, (x,), _NO_PARAMS)  # type: ignore[no-any-return]


def beside(x: Array, other: Any, prim: Pointwise) -> Array | None:
    """`other` as an array of the dtype of `x`, if that is the dtype in which `prim` takes the two."""
    dtype = x.dtype
    if dtype not in prim.unconverted:
        return None
    if isinstance(other, Array):
        return other if other.dtype is dtype else None
    return (
        scalar(other, dtype, x, prim.name)
        if dtypes.KIND[dtype] in _ABSORBED_BY.get(type(other), "")
        else None
    )


def binary(prim: Pointwise, x: Any, y: Any) -> Array:
    """Apply a pointwise primitive to two things that the caller passed."""
    out = unpromoted(prim, x, y)
    return bound(prim, x, y) if out is None else out


def bound(prim: Pointwise, x: Any, y: Any) -> Array:
    """`binary`, for operands that may need promotion."""
    forward = isinstance(x, Array)
    if forward or isinstance(y, Array):
        array, given = (x, y) if forward else (y, x)
        if (switch.fast or not is_weak(array)) and (other := beside(array, given, prim)) is not None:
            return bind(prim, (x, other) if forward else (other, y), _NO_PARAMS)  # type: ignore[no-any-return]
    if (isinstance(x, Sparse) or isinstance(y, Sparse)) and prim.name in _SPARSE_OPERATORS:
        return _SPARSE_OPERATORS[prim.name](x, y)  # type: ignore[no-any-return]
    result: Array = bind(prim, promoted(prim.name, x, y, domain=prim.domain), {})
    return weakened(result) if not switch.fast and number_dtype(x) and number_dtype(y) else result


def known_number(x: Array) -> Any:
    """The value of a 0-d array, if nothing has to run for it and no gradient goes to it."""
    x = live(x)
    value = at_hand(x)
    return None if value is None or value.ndim or x._edge is not None or modes.hooks else value.item()


def either(op: str, value: Any, alias: Any, default: Any, names: str = "axis and dim") -> Any:
    """An argument that the standard and PyTorch name differently. An alias that was not given is None."""
    if alias is None:
        return value
    if value is not default and value != default:
        raise named(TypeError(f"{op}: {names} are the same argument; give one"))
    return alias
