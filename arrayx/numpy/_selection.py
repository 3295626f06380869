"""Picking elements by position or by condition."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    as_array,
    by_formula,
    cast_to,
    flat_or_along,
    fusing,
    is_inexact,
    native,
    operand,
)
from arrayx.numpy._shapes import atleast_1d


def positions(op: str, indices: ArrayLike, size: int, mode: str = "raise") -> Array:
    """Indices, which the modes "wrap" and "clip" bring into range."""
    given = as_array(indices)
    if is_inexact(given) and isinstance(indices, Array | np.ndarray):
        raise TypeError(f"{op}: indices must be integers, not {given.dtype.name}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{op}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    given = cast_to(given, ax.int64)
    return given % size if mode == "wrap" else given.clip(0, max(size - 1, 0)) if mode == "clip" else given


@fusing
def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Array:
    x, axis = flat_or_along(as_array(a), axis)
    return ax.take(x, positions("take", indices, x.shape[axis], mode), axis)


@fusing
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    if (index := as_array(indices)).dtype.kind not in "iu":
        raise IndexError(f"take_along_axis: indices must be integers, not {index.dtype.name}")
    return ax.take_along_axis(as_array(arr), index, axis)


@fusing
def choose(a: ArrayLike, choices: Sequence[ArrayLike], out: Any = None, mode: str = "raise") -> Array:
    options = list(map(operand, choices))
    index, dtype = positions("choose", a, len(options), mode), ax.result_type(*options)
    index = ax.require(
        index, (index >= 0) & (index < len(options)), "choose: an index is not that of a choice"
    )
    index, *arrays = ax.broadcast_arrays(index, *[ax.asarray(x, dtype=dtype) for x in options])
    return ax.take_along_axis(ax.stack(arrays), index[None], 0)[0]


@native
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Any = None) -> Array:
    if (mask := as_array(condition)).ndim != 1:
        raise ValueError(f"compress: the condition must be a vector, not of shape {mask.shape}")
    return take(as_array(a), ax.nonzero(mask)[0], axis)


@native
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    return compress(as_array(condition).reshape(-1), as_array(arr))


@fusing
def where(condition: ArrayLike, x: ArrayLike = ..., y: ArrayLike = ..., /) -> Any:
    if x is ... and y is ...:
        return nonzero(condition)
    if x is ... or y is ...:
        raise ValueError("where: give both x and y, or neither")
    return ax.where(as_array(condition), operand(x), operand(y))


@fusing
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: there are {len(condlist)} conditions and {len(choicelist)} choices")
    masks, (*choices, result) = list(map(as_array, condlist)), list(map(operand, [*choicelist, default]))
    if any(mask.dtype is not ax.bool for mask in masks):
        raise TypeError("select: the conditions must be boolean")
    result = ax.asarray(result, dtype=ax.result_type(*choices, result))
    for mask, choice in zip(masks[::-1], choices[::-1]):
        result = ax.where(mask, choice, result)
    return result


@native
def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    return ax.nonzero(as_array(a))


@native
def flatnonzero(a: ArrayLike) -> Array:
    return ax.nonzero(as_array(a).reshape(-1))[0]


@native
def argwhere(a: ArrayLike) -> Array:
    x = as_array(a)
    return ax.stack(ax.nonzero(atleast_1d(x)), 1)[:, : x.ndim]


@by_formula
def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    vectors = list(map(as_array, args))
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("ix_: each argument must be a vector")
    vectors = [x if x.size or hasattr(given, "dtype") else x.long() for x, given in zip(vectors, args)]
    vectors = [flatnonzero(x) if x.dtype is ax.bool else x for x in vectors]
    return tuple(
        x.reshape([x.size if k == axis else 1 for k in range(len(args))]) for axis, x in enumerate(vectors)
    )


@native
def unravel_index(indices: ArrayLike, shape: Any, order: Any = "C") -> tuple[Array, ...]:
    return ax.unravel_index(as_array(indices), shape, order)


@native
def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Any, mode: Any = "raise", order: str = "C"
) -> Array:
    sizes = np.atleast_1d(np.asarray(dims)).tolist()
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes) or order not in ("C", "F"):
        raise ValueError(f"ravel_multi_index: expected {len(sizes)} indices and modes, and order 'C' or 'F'")
    if math.prod(sizes) > np.iinfo(np.int64).max:
        raise ValueError(f"ravel_multi_index: shape {tuple(sizes)} has more positions than int64 can count")
    result: Any = 0
    for index, size, rule in list(zip(multi_index, sizes, modes))[:: 1 if order == "C" else -1]:
        place = positions("ravel_multi_index", as_array(index), size, rule)
        message = f"ravel_multi_index: an index is outside shape {tuple(sizes)}"
        result = result * size + ax.require(place, (place >= 0) & (place < size), message)
    return result  # type: ignore[no-any-return]


def _indices_for(a: Array, make: Callable[[Any], Any]) -> tuple[Array, ...]:
    with ax.default_device(a.device if isinstance(a, Array) else "cpu"):
        return tuple(map(ax.asarray, make(np.broadcast_to(False, a.shape))))


@fusing
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    return _indices_for(arr, np.diag_indices_from)


@fusing
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    return _indices_for(arr, lambda outline: np.tril_indices_from(outline, k))


@fusing
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    return _indices_for(arr, lambda outline: np.triu_indices_from(outline, k))
