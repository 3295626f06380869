"""Repeating a function of two arrays along an axis: what the methods of a ufunc compute."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import along, as_array, cast_to, count_up, filled

_REDUCTIONS: dict[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "add": lambda x, axes: x.any(axes) if x.dtype is ax.bool else x.sum(axes, dtype=x.dtype),
    "multiply": lambda x, axes: x.all(axes) if x.dtype is ax.bool else x.prod(axes, dtype=x.dtype),
    "maximum": ax.max,
    "minimum": ax.min,
    "fmax": ax.nanmax,
    "fmin": ax.nanmin,
    "logical_and": ax.all,
    "logical_or": ax.any,
    "logaddexp": ax.logsumexp,
}
_RUNNING = {"add": ax.cumulative_sum, "multiply": ax.cumulative_prod}
# For each method of a ufunc, the functions with which it is one operation.
FUSING = {"reduce": _REDUCTIONS.keys(), "accumulate": _RUNNING.keys()}
# These may be applied in any order, and so in a logarithmic number of steps.
ASSOCIATIVE = frozenset(
    {*_REDUCTIONS, "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor", "logaddexp2", "hypot", "gcd"}
)


def reduced(function: Any, x: Array, axes: tuple[int, ...], start: Array | None) -> Array:
    name = function.__name__
    if name in _REDUCTIONS:
        result = _REDUCTIONS[name](x, axes)
        return result if start is None else function(start, result)
    rows = ax.moveaxis(x, axes, range(len(axes)))
    rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rows.shape[len(axes) :])
    while name in ASSOCIATIVE and len(rows) > 1:
        half = len(rows) // 2
        rows = ax.concat([function(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    if start is None and function.identity is not None:
        start = cast_to(ax.asarray(function.identity), x.dtype)
    return functools.reduce(function, rows if start is None else [start, *rows]).copy()


def _doubling(function: Any, rows: Array, groups: Array | None = None) -> Array:
    """The running results along the first axis, which start anew where the sorted `groups` change."""
    step = 1
    while step < len(rows):
        joined = function(rows[:-step], rows[step:])
        if groups is not None:
            same = (groups[:-step] == groups[step:]).reshape(-1, *[1] * (rows.ndim - 1))
            joined = ax.where(same, joined, rows[step:])
        rows, step = ax.concat([rows[:step], joined]), 2 * step
    return rows


def accumulated(function: Any, x: Array, axis: int) -> Array:
    if function.__name__ in _RUNNING and x.dtype is not ax.bool:
        return _RUNNING[function.__name__](x, axis, dtype=x.dtype)
    if x.shape[axis] < 2:
        return x.copy()
    if function.__name__ in ASSOCIATIVE:
        return ax.moveaxis(_doubling(function, ax.moveaxis(x, axis, 0)), 0, axis)
    return ax.stack(list(itertools.accumulate(ax.unstack(x, axis), function)), axis)


def over_stretches(function: Any, x: Array, starts: Any, axis: int) -> Array:
    ends = np.maximum(np.append(starts[1:], x.shape[axis]), starts + 1)
    if function.__name__ not in ASSOCIATIVE or (ends[:-1] != starts[1:]).any():
        stretches = (along(x, axis, slice(start, end)) for start, end in zip(starts, ends))
        return ax.stack([reduced(function, stretch, (axis,), None) for stretch in stretches], axis)
    rows = ax.moveaxis(x, axis, 0)[starts[0] :]
    groups = ax.asarray(np.repeat(np.arange(len(starts)), ends - starts))
    if function.__name__ != "add":
        return ax.moveaxis(_doubling(function, rows, groups)[ends - 1 - starts[0]], 0, axis)
    index = ax.broadcast_to(groups.reshape(-1, *[1] * (rows.ndim - 1)), rows.shape)
    return ax.moveaxis(filled((len(starts), *rows.shape[1:]), 0, x).scatter_add(0, index, rows), 0, axis)


def apply_at(function: Any, target: Array, key: Any, *others: Any) -> None:
    places = count_up(target.size, target).reshape(target.shape)[key]
    name, flat = function.__name__, target.reshape(-1)
    if target.dtype.kind in "biu":  # here a Python integer is an int64, and the results wrap around
        others = tuple(map(as_array, others))
    common = ax.result_type(target, *others)
    if name in ("add", "subtract") and {target.dtype.kind, common.kind} <= set("iu"):
        common = target.dtype
    values = [ax.broadcast_to(ax.asarray(x, dtype=common), places.shape).reshape(-1) for x in others]
    places = places.reshape(-1)
    if not places.size:
        return
    if name in ("add", "subtract") and common is target.dtype:
        amounts = values[0] if name == "add" else -values[0]
        target[...] = flat.scatter_add(0, places, amounts).reshape(target.shape)
        return
    order = ax.argsort(places)
    places, values, flat = places[order], [x[order] for x in values], flat.copy()
    if name in ASSOCIATIVE and common is target.dtype:
        # Of the writes to one place, the last stays, and it has all of its group.
        flat[places] = function(flat[places], _doubling(function, values[0], places))
    else:
        turns = count_up(places.size, places) - ax.searchsorted(places, places)
        for turn in range(int(turns.max()) + 1):
            (now,) = ax.nonzero(turns == turn)
            flat[places[now]] = cast_to(function(flat[places[now]], *[x[now] for x in values]), flat.dtype)
    target[...] = flat.reshape(target.shape)
