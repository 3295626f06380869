"""Joining arrays, splitting them, and adding or removing entries."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.direct_calls import FUSES
from arrayx._api.interop.host_calls import mapped
from arrayx.numpy._calls import (
    NUMBERS,
    ArrayLike,
    DTypeLike,
    along,
    as_array,
    as_dtype,
    axis_of,
    cast_to,
    check_cast,
    flat_or_along,
    fusing,
    native,
    native_in,
    operand,
    viewing,
)
from arrayx.numpy._shapes import atleast_1d, atleast_2d, atleast_3d

_joins = native_in(np, FUSES, "same_kind", out_or_dtype=True)


def _parts(
    op: str, arrays: Sequence[ArrayLike], dtype: DTypeLike = None, casting: Any = "same_kind"
) -> list[Array]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError(f"{op}: expected a list or tuple of arrays, not {type(arrays).__name__}")
    parts = list(map(as_array, arrays))
    if dtype is not None:
        for x in parts:
            check_cast(op, x.dtype, as_dtype(dtype), casting)
    return [cast_to(x, dtype) for x in parts]


@_joins
def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    if axis is None and type(arrays) in (list, tuple) and not set(NUMBERS).isdisjoint(map(type, arrays)):
        given = list(map(operand, arrays))  # Python's numbers adapt to the dtype of the others
        common = ax.result_type(*given) if dtype is None else as_dtype(dtype)
        arrays = [ax.asarray(x, dtype=ax.result_type(common, x)) if type(x) in NUMBERS else x for x in given]
    return ax.concat(_parts("concatenate", arrays, dtype, casting), axis)


concat = concatenate


@_joins
def stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    return ax.stack(_parts("stack", arrays, dtype, casting), axis)


@fusing
def vstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind") -> Array:
    return ax.concat(list(map(atleast_2d, _parts("vstack", tup, dtype, casting))))


@fusing
def hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind") -> Array:
    parts = list(map(atleast_1d, _parts("hstack", tup, dtype, casting)))
    return ax.concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@fusing
def dstack(tup: Sequence[ArrayLike]) -> Array:
    return ax.concat(list(map(atleast_3d, _parts("dstack", tup))), 2)


@fusing
def column_stack(tup: Sequence[ArrayLike]) -> Array:
    return ax.concat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in _parts("column_stack", tup)], 1)


@fusing
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return ax.concat(_parts("append", [arr, values]), axis)


def _depth(nested: Any) -> int:
    if isinstance(nested, tuple):
        raise TypeError("block: only lists arrange blocks, and this has a tuple")
    if not isinstance(nested, list):
        return 0
    if len(depths := set(map(_depth, nested))) != 1:
        raise ValueError("block: a list is empty, or its items are not nested to one depth")
    return depths.pop() + 1


@fusing
def block(arrays: Any) -> Array:
    depth = _depth(arrays)

    def joined(nested: Any, level: int) -> Array:
        if not level:
            return as_array(nested)
        parts = [joined(item, level - 1) for item in nested]
        ndim = max(depth, *[x.ndim for x in parts])
        return ax.concat([x[(None,) * (ndim - x.ndim)] for x in parts], -level)

    return joined(arrays, depth) if depth else as_array(arrays).copy()


@viewing
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    return ax.unstack(as_array(x), axis)


@viewing
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x = as_array(ary)
    axis = axis_of(x, axis)
    if np.ndim(indices_or_sections):
        edges = [0, *np.asarray(indices_or_sections).tolist(), None]
    elif (count := int(indices_or_sections)) > 0:
        each, longer = divmod(x.shape[axis], count)
        edges = [k * each + min(k, longer) for k in range(count + 1)]
    else:
        raise ValueError(f"split: the number of sections must be positive, not {count}")
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise(edges)]


@viewing
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x = as_array(ary)
    if not np.ndim(indices_or_sections) and x.shape[axis] % int(indices_or_sections):
        raise ValueError(
            f"split: {x.shape[axis]} entries do not make {indices_or_sections} equal sections; use array_split()"
        )
    return array_split(x, indices_or_sections, axis)


def _split_with(op: str, ary: ArrayLike, sections: Any, least: int, axis: int) -> list[Array]:
    x = as_array(ary)
    if x.ndim < least:
        raise ValueError(f"{op}: expected at least {least} axes, not shape {x.shape}")
    return split(x, sections, min(axis, x.ndim - 1))


@viewing
def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    return _split_with("hsplit", ary, indices_or_sections, 1, 1)


@viewing
def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    return _split_with("vsplit", ary, indices_or_sections, 2, 0)


@viewing
def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    return _split_with("dsplit", ary, indices_or_sections, 3, 2)


def _on_the_host(positions: Any) -> Any:
    return mapped(positions, lambda item: np.asarray(item) if isinstance(item, Array) else item)


def _line(arr: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = as_array(arr)
    return flat_or_along(x, None) if axis is None else (x, axis_of(x, axis))


# In these two, NumPy works out on positions where each entry comes from.


@native
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    x, axis = _line(arr, axis)
    return ax.take(x, as_array(np.delete(np.arange(x.shape[axis]), _on_the_host(obj))), axis)


@native
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    x, axis = _line(arr, axis)
    size, obj = x.shape[axis], _on_the_host(obj)
    new = cast_to(as_array(values), x.dtype)
    new = new[(None,) * (x.ndim - new.ndim)]
    count = len(np.insert(np.zeros(size, bool), obj, False)) - size
    if count == 1:
        new = new if isinstance(obj, slice) or np.ndim(obj) else ax.moveaxis(new, 0, axis)
        count = new.shape[axis]
    new = ax.broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    sources = np.insert(np.arange(size), obj, np.arange(size, size + count))
    return ax.take(ax.concat([x, new], axis), as_array(sources), axis)
