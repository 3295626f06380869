"""Writing into an array. An ndarray as the target is left to NumPy."""

from __future__ import annotations

import math
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx._api.aliasing.strided_views import check_distinct
from arrayx.numpy._calls import (
    ArrayLike,
    Unsupported,
    as_array,
    axis_of,
    cast_to,
    check_cast,
    count_up,
    fusing,
    native,
    operand,
)
from arrayx.numpy._selection import positions


def _target(a: Any) -> Array:
    if not isinstance(a, Array):
        raise Unsupported
    check_distinct(a, "assignment")
    return a


def write_flat(x: Array, key: Any, values: ArrayLike) -> None:
    """Assign to positions in C order, repeating the values as often as it takes."""
    source = cast_to(as_array(values), x.dtype).reshape(-1)
    is_view = x.is_contiguous()
    flat = x.reshape(-1) if is_view else x.copy().reshape(-1)
    shape = flat.detach()[key].shape
    if not source.size:
        return
    count = math.prod(shape)
    flat[key] = (
        source[0] if source.size == 1 else ax.tile(source, -(-count // source.size))[:count].reshape(shape)
    )
    if not is_view:
        x[...] = flat.reshape(x.shape)


@fusing
def copyto(dst: Array, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    x, source = _target(dst), operand(src)
    check_cast(
        "copyto", source.dtype if isinstance(source, Array) else ax.result_type(x, source), x.dtype, casting
    )
    source = cast_to(source, x.dtype) if isinstance(source, Array) else ax.asarray(source, dtype=x.dtype)
    x[...] = source if where is True else ax.where(as_array(where), source, x)


@native
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    write_flat(_target(a), positions("put", ind, a.size, mode).reshape(-1), v)


def _flat_mask(op: str, x: Array, mask: ArrayLike) -> Array:
    flags = cast_to(as_array(mask), ax.bool).reshape(-1)
    if flags.size != x.size:
        raise ValueError(f"{op}: the mask has {flags.size} elements, and the array {x.size}")
    return flags


@native
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    flags = _flat_mask("place", _target(arr), mask)
    if not as_array(vals).size and flags.any():
        raise ValueError("place: there are no values to insert")
    write_flat(arr, flags, vals)


@fusing
def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    flags, source = _flat_mask("putmask", _target(a), mask), cast_to(as_array(values), a.dtype).reshape(-1)
    if source.size:
        repeated = ax.tile(source, -(-a.size // source.size))[: a.size]
        a[...] = ax.where(flags.reshape(a.shape), repeated.reshape(a.shape), a)


@native
def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    x, index = _target(arr), as_array(indices)
    if index.ndim != (1 if axis is None else x.ndim):
        raise ValueError(f"put_along_axis: indices of shape {index.shape} do not fit shape {x.shape}")
    if axis is None:
        return write_flat(x, index, ax.broadcast_to(as_array(values), index.shape))
    axis = axis_of(x, axis)
    x[tuple(index if k == axis else count_up(n, x, k, x.ndim) for k, n in enumerate(x.shape))] = values


@fusing
def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    x = _target(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"fill_diagonal: expected a matrix, or more axes of one size, not shape {x.shape}")
    width = x.shape[1]
    write_flat(x, slice(0, None if wrap else width**x.ndim, sum(width**k for k in range(x.ndim))), val)
