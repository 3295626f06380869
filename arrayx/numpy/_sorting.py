"""Sorting, searching and sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    Unsupported,
    as_array,
    cast_to,
    filled,
    flat_or_along,
    is_inexact,
    native,
    ordered,
)


def _is_stable(op: str, kind: str | None, order: Any, stable: bool | None) -> bool:
    if order is not None:
        raise Unsupported
    if kind is not None and (stable is not None or kind[:1].lower() not in "qhms"):
        raise ValueError(f"{op}: give stable, or a kind of 'quicksort', 'heapsort', 'mergesort' or 'stable'")
    return bool(stable) or (kind or "q")[0].lower() in "ms"


@native
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    x, stable = as_array(a), _is_stable("sort", kind, order, stable)
    if descending or x.dtype.kind == "c":
        return ax.take_along_axis(x, argsort(x, axis, descending=descending), axis)
    return ax.sort(x, axis, stable=stable)


@native
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    x, axis = flat_or_along(as_array(a), axis)
    stable = _is_stable("argsort", kind, order, stable)
    keys = [x.imag, x.real, x.imag.isnan(), x.real.isnan()] if x.dtype.kind == "c" else [x]
    if descending:  # NaN stays at the end
        keys = [
            key if key.dtype is ax.bool and len(keys) > 1 else -key if is_inexact(key) else ~key
            for key in keys
        ]
    return lexsort(keys, axis) if len(keys) > 1 else ax.argsort(keys[0], axis, stable=stable)


@native
def lexsort(keys: Sequence[ArrayLike], axis: int = -1) -> Array:
    if not len(keys):
        raise TypeError("lexsort: there must be at least one key")
    first, *rest = map(ordered, keys)
    if any(key.shape != first.shape for key in rest):
        raise ValueError("lexsort: the keys differ in shape")
    if not first.ndim:
        return filled((), 0, first, ax.int64)
    order = ax.argsort(first, axis)
    for key in rest:
        order = ax.take_along_axis(order, ax.argsort(ax.take_along_axis(key, order, axis), axis), axis)
    return order


@native
def sort_complex(a: ArrayLike) -> Array:
    x = sort(as_array(a))
    is_small = x.dtype.kind in "iu" and x.itemsize <= 2
    return x if x.dtype.kind == "c" else x.astype(ax.complex64 if is_small else ax.complex128)


def _to_partition(op: str, a: ArrayLike, kth: Any, axis: int | None, order: Any) -> tuple[Array, int]:
    if order is not None:
        raise Unsupported
    (x, axis), places = flat_or_along(as_array(a), axis), np.asarray(kth)
    if places.dtype.kind not in "iu":
        raise TypeError(f"{op}: kth must be integers, not {kth!r}")
    if x.size and ((places < -x.shape[axis]) | (places >= x.shape[axis])).any():
        raise ValueError(f"{op}: kth {kth} is outside an axis of size {x.shape[axis]}")
    return x, axis


@native
def partition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
) -> Array:
    """A sorted copy, which is partitioned at every `kth`."""
    return sort(*_to_partition("partition", a, kth, axis, order))


@native
def argpartition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
) -> Array:
    """The indices that sort the array, and so partition it at every `kth`."""
    return argsort(*_to_partition("argpartition", a, kth, axis, order))


@native
def searchsorted(a: ArrayLike, v: ArrayLike, side: Any = "left", sorter: ArrayLike = None) -> Array:
    return ax.searchsorted(
        ordered(a), ordered(v), side=side, sorter=None if sorter is None else as_array(sorter)
    )


@native
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    values, edges = ordered(x), ordered(bins)
    if edges.ndim != 1:
        raise ValueError(f"digitize: bins must be a vector, not of shape {edges.shape}")
    rises, falls = ~(edges[1:] < edges[:-1]).any(), ~(edges[1:] > edges[:-1]).any()
    edges = ax.require(edges, rises | falls, "digitize: bins must be monotonically increasing or decreasing")
    found = searchsorted(ax.where(rises, edges, edges[::-1]), values, "left" if right else "right")
    return ax.where(rises, found, edges.size - found)


@native
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x = as_array(ar)
    is_flat = axis is None or x.ndim == 1
    if not is_flat and (x.dtype.kind == "c" or not x.size):
        raise Unsupported
    rows = x.reshape(-1) if axis is None else ax.moveaxis(x, axis, 0)
    if is_flat and not (return_index or return_inverse):
        order, rows = None, sort(rows)
    else:
        order = argsort(rows, stable=True) if is_flat else lexsort(rows.flatten(1).T[::-1])  # type: ignore[arg-type]
        rows = rows[order]
    differs = rows[1:] != rows[:-1]
    if is_flat and equal_nan and is_inexact(x):
        differs = differs & ~(rows[1:].isnan() & rows[:-1].isnan())
    is_new = ax.concat([filled([min(len(rows), 1)], True, x, ax.bool), differs.any(range(1, rows.ndim))])
    (starts,) = ax.nonzero(is_new)
    results = [ax.moveaxis(rows[starts], 0, axis or 0)]
    if return_index and order is not None:
        results.append(order[starts])
    if return_inverse and order is not None:
        inverse = order.scatter(0, order, is_new.cumsum() - 1)
        results.append(inverse.reshape(x.shape) if axis is None else inverse)
    if return_counts:
        results.append(ax.diff(starts, append=len(rows)))
    return tuple(results) if len(results) > 1 else results[0]


@native
def unique_all(x: ArrayLike) -> Any:
    return ax.unique_all(ordered(x))


@native
def unique_counts(x: ArrayLike) -> Any:
    return ax.unique_counts(ordered(x))


@native
def unique_inverse(x: ArrayLike) -> Any:
    return ax.unique_inverse(ordered(x))


@native
def unique_values(x: ArrayLike) -> Array:
    return ax.unique_values(ordered(x))


@native
def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """`numpy.isin`, on any device. Each `kind` gives the same result by the same method."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"isin: kind must be None, 'sort' or 'table', not {kind!r}")
    return ax.isin(ordered(element), ordered(test_elements), invert=invert)


@native
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    return unique(ax.concat([as_array(ar1), as_array(ar2)], None))  # type: ignore[no-any-return]


@native
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    (x, x_places), (y, y_places) = unique(ordered(ar1), True), unique(ordered(ar2), True)
    in_y = ax.isin(x, y)
    common = cast_to(x[in_y], ax.result_type(x, y))
    return (common, x_places[in_y], y_places[ax.isin(y, x)]) if return_indices else common


@native
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    x: Array = ordered(ar1).reshape(-1) if assume_unique else unique(ordered(ar1))
    return x[ax.isin(x, ordered(ar2), invert=True)]


@native
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    x, y = ordered(ar1), ordered(ar2)
    return ax.sort(ax.concat([setdiff1d(x, y), setdiff1d(y, x)]))
