"""Rearranging the elements of one array."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.aliasing.memory_order import read_only
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    as_array,
    axes_of,
    axis_of,
    cast_to,
    filled,
    flat_or_along,
    fusing,
    growing,
    native,
    sizes_of,
    viewing,
)


def _is_fortran(x: Array, order: str | None) -> bool:
    if order not in (None, *"CFAKcfak"):
        raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}")
    return order in ("F", "f") or (order in ("A", "a") and x.T.is_contiguous() and not x.is_contiguous())


@viewing
def reshape(a: ArrayLike, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    x = as_array(a)
    sizes = tuple(shape) if np.iterable(shape) else (shape,)
    if order in ("K", "k"):
        raise ValueError("reshape: order 'K' is for ravel")
    return (
        ax.reshape(x.T, sizes[::-1], copy=copy).T
        if _is_fortran(x, order)
        else ax.reshape(x, sizes, copy=copy)
    )


@viewing
def ravel(a: ArrayLike, order: str = "C") -> Array:
    x = as_array(a)
    if order in ("K", "k"):
        x = x.permute(sorted(range(x.ndim), key=lambda axis: -abs(x.stride(axis))))
    return (x.T if _is_fortran(x, order) else x).contiguous().reshape(-1)


@viewing
def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    return as_array(a).T if axes is None else ax.permute_dims(as_array(a), axes)


permute_dims = transpose


@viewing
def matrix_transpose(x: ArrayLike, /) -> Array:
    return as_array(x).mT


@viewing
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    return ax.swapaxes(as_array(a), axis1, axis2)


@viewing
def moveaxis(a: ArrayLike, source: Any, destination: Any) -> Array:
    return ax.moveaxis(as_array(a), source, destination)


@viewing
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    x = as_array(a)
    axis, place = axis_of(x, axis), start + x.ndim if start < 0 else start
    if not 0 <= place <= x.ndim:
        raise np.exceptions.AxisError(f"rollaxis: start is {start}, outside an array of {x.ndim} axes")
    return ax.moveaxis(x, axis, place - (axis < place))


@viewing
def squeeze(a: ArrayLike, axis: Axes = None) -> Array:
    return ax.squeeze(as_array(a), axis)


@viewing
def expand_dims(a: ArrayLike, axis: int | Sequence[int]) -> Array:
    return ax.expand_dims(as_array(a), axis)


def _each(arrays: Sequence[ArrayLike], keys: Sequence[Any]) -> Any:
    """The arrays, with the key at their number of axes applied, if there is one."""
    results = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(as_array, arrays))
    return results[0] if len(results) == 1 else results


@viewing
def atleast_1d(*arys: ArrayLike) -> Any:
    return _each(arys, [None])


@viewing
def atleast_2d(*arys: ArrayLike) -> Any:
    return _each(arys, [(None, None), None])


@viewing
def atleast_3d(*arys: ArrayLike) -> Any:
    return _each(arys, [(None, None, None), (None, ..., None), (..., None)])


@viewing
def broadcast_to(array: ArrayLike, shape: Any, subok: bool = False) -> Array:
    return ax.broadcast_to(as_array(array), shape)


@viewing
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    return ax.broadcast_arrays(*map(as_array, args))


@viewing
def flip(m: ArrayLike, axis: Axes = None) -> Array:
    return ax.flip(as_array(m), axis)


@viewing
def flipud(m: ArrayLike) -> Array:
    return flip(m, 0)


@viewing
def fliplr(m: ArrayLike) -> Array:
    return flip(m, 1)


@viewing
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    x = as_array(m)
    first, second = axes_of(x, tuple(axes))
    x = ax.flip(x, [(), (second,), (first, second), (first,)][operator.index(k) % 4])
    return ax.swapaxes(x, first, second) if k % 2 else x


@fusing
def roll(a: ArrayLike, shift: Any, axis: Axes = None) -> Array:
    shifts = shift if type(shift) is int else np.vectorize(int, [object])(np.asarray(shift)).tolist()
    return ax.roll(as_array(a), shifts, axis)


@growing
def tile(A: ArrayLike, reps: Any) -> Array:
    return ax.tile(as_array(A), reps)


@growing
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    x, axis = flat_or_along(as_array(a), axis)
    return ax.repeat(x, repeats if type(repeats) is int else cast_to(as_array(repeats), ax.int64), axis)


@native
def resize(a: ArrayLike, new_shape: Any) -> Array:
    x, sizes = as_array(a).reshape(-1), sizes_of(new_shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"resize: shape {sizes} has a negative size")
    count = math.prod(sizes)
    return ax.tile(x, -(-count // x.size))[:count].reshape(sizes) if x.size else filled(sizes, 0, x)


@viewing
def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axes = None) -> Any:
    x, sides = as_array(filt), trim.lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}")
    key = [slice(None)] * x.ndim
    for k in axes_of(x, axis):
        used = ax.nonzero(x.any([other for other in range(x.ndim) if other != k]))[0].tolist()
        key[k] = (
            slice(used[0] if "f" in sides else 0, used[-1] + 1 if "b" in sides else None)
            if used
            else slice(0)
        )
    return filt[key[0]] if x.ndim == 1 else x[tuple(key)]


@viewing
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    if (x := as_array(a)).ndim < 2:
        raise ValueError(f"diagonal: expected at least two axes, not shape {x.shape}")
    return read_only(ax.linalg.diagonal(ax.moveaxis(x, (axis1, axis2), (-2, -1)), offset=offset))


@growing
def diag(v: ArrayLike, k: int = 0) -> Array:
    x = as_array(v)
    return diagonal(x, k) if x.ndim == 2 else ax.diag(x, k)


@growing
def diagflat(v: ArrayLike, k: int = 0) -> Array:
    return ax.diag(as_array(v).reshape(-1), k)


def _as_matrices(m: ArrayLike) -> Array:
    x = as_array(m)
    return ax.broadcast_to(x, x.shape * 2) if x.ndim == 1 else x


@fusing
def tril(m: ArrayLike, k: int = 0) -> Array:
    return ax.tril(_as_matrices(m), k)


@fusing
def triu(m: ArrayLike, k: int = 0) -> Array:
    return ax.triu(_as_matrices(m), k)
