"""Slices whose bounds a recording cannot read, as in `a[i : i + 2]`. They are views, if their length is known."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayx._api.aliasing.views import view
from arrayx._base import dtypes, keys
from arrayx._base.keys import Key
from arrayx._base.primitive import View
from arrayx._base.shapes import Spec
from arrayx._base.spans import whole
from arrayx._core.array import Array
from arrayx._core.cotangents import AddInto
from arrayx._core.dispatch import Primitive, live, on_device
from arrayx._core.modes import modes
from arrayx._core.payloads import raise_now
from arrayx._core.tracers import level_of
from arrayx._ir.function import Builder
from arrayx._ir.ops import LITERAL
from arrayx._prims.checks import require
from arrayx._prims.elementwise.arithmetic import add, multiply, subtract
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import where
from arrayx._prims.structure.layout import routing
from arrayx._prims.structure.shifting import put_at, select_at

_DEPTH = 8  # of the arithmetic behind a bound


class UnknownLength(TypeError):
    """A slice whose length depends on a value that is not known yet."""


@dataclass(frozen=True, eq=False)
class _Shifts:
    """The operands of `select_at`. A view has only parameters, so they travel as one."""

    arrays: tuple[Array, ...]


window: Primitive = routing(
    "window",
    spec=lambda x, key, **place: Spec(keys.shape_of(key), x.dtype),
    numpy=lambda x, key, starts, **place: x[
        keys.for_numpy(keys.joined(key, x.shape, starts))
    ],  # for its layout
    xla=None,
    recorded_as=lambda x, shifts, **place: (select_at, [x, *map(live, shifts.arrays)], place),
    view=View(lambda old, new, shifts, **place: put_at(old, new, *shifts.arrays, add=False, **place)),
    vjp=(
        lambda g, shifts, key, starts, moving: AddInto(
            put_at, (g, *shifts.arrays), {"key": key, "starts": starts, "moving": moving, "add": True}
        ),
    ),
    selects=True,
    batch=lambda args, batched, key, **place: window(args[0], key=(whole(args[0].shape[0]), *key), **place),
)


def _terms(builder: Builder, number: int, depth: int = _DEPTH) -> Counter[int | None]:
    """An integer as a sum of multiples of values, with the constant under None."""
    op, operands, _ = builder.instructions[number] if number >= 0 and depth else (None, (), ())
    if op is not None and op.prim is LITERAL:
        return Counter({None: int(LITERAL.numpy(**op.params))})
    if op is not None and op.prim in (add, subtract, multiply):
        first, second = (_terms(builder, n, depth - 1) for n in operands)
        if op.prim is not multiply:
            (first.update if op.prim is add else first.subtract)(second)
            return first
        for factor, terms in ((first, second), (second, first)):
            if factor.keys() == {None}:
                return Counter({n: count * factor[None] for n, count in terms.items()})
    return Counter({number: 1})


def _is_number(item: Any) -> bool:
    return isinstance(item, Array) and not item.shape and item.dtype.kind in "iu" and not level_of(live(item))


def _is_moving(item: Any) -> bool:
    return type(item) is slice and (_is_number(item.start) or _is_number(item.stop))


def _span(item: slice) -> int | None:
    """`stop - start`, if that is the same for all values."""
    assert modes.trace is not None
    if not (_is_number(item.start) and _is_number(item.stop)):
        return None
    stop, start = (
        _terms(modes.trace.builder, modes.trace.number_of(live(n), False)) for n in (item.stop, item.start)
    )
    stop.subtract(start)
    return None if any(count for n, count in stop.items() if n is not None) else stop[None]


def _placed(item: Any, size: int) -> tuple[int | range, Array]:
    """An entry of a key at the origin, and how far it has to be moved."""
    if type(item) is not slice:
        return 0, _within(cast(item, dtypes.int64), 0, 0, size, True)
    span = _span(item) or 0
    steps = range(0, span, 1 if item.step is None else item.step)
    if not steps or (reach := abs(steps[-1])) >= size:
        raise UnknownLength(
            "index: the length of this slice depends on a value that is not known yet; write it as i : i + n, "
            "use a mask with where(), or count i with fori_loop between Python integers or with a for loop"
        )
    start, stop = cast(item.start, dtypes.int64), cast(item.stop, dtypes.int64)
    is_whole = (stop == start + span) & ((start < 0) == (stop < 0))
    if steps.step > 0:
        return steps, _within(start, 0, reach, size, is_whole)
    return range(reach, -1, steps.step), _within(start, reach, 0, size, is_whole)


def _within(start: Array, below: int, above: int, size: int, holds: Any) -> Array:
    """The lowest of the positions around an index. The program raises unless the axis has them all."""
    start = where(start < 0, start + size, start)
    message = f"index: a key whose place is computed does not lie within an axis of size {size}"
    raise_now(
        lowest := require(start - below, (start >= below) & (start + above < size) & holds, message=message)
    )
    return lowest


def is_window(key: Any) -> bool:
    """Whether a key is basic but for bounds and integers that are values of the running recording."""
    if modes.trace is None or not any(map(_is_moving, items := key if type(key) is tuple else (key,))):
        return False
    others = [item for item in items if not (item is None or item is ... or _is_number(item))]
    return all(type(item) in (slice, int) or isinstance(item, np.integer) for item in others)


def window_of(x: Array, key: Any) -> Array:
    """The view at a key that `is_window`."""
    items = key if type(key) is tuple else (key,)
    given = [k for k, item in enumerate(items) if _is_number(item) or _is_moving(item)]
    parsed = keys.parse(tuple([slice(None) if k in given else item for k, item in enumerate(items)]), x.shape)
    assert parsed is not None
    entries, shifts = list(parsed), {}
    for k in given:
        place = k + (len(parsed) - len(items)) * any(item is ... for item in items[:k])
        axis = place - parsed[:place].count(None)
        entries[place], shifts[axis] = _placed(items[k], x.shape[axis])
    whole_key: Key = tuple(entries)
    # As `keys.split` has it, an axis that the key spans has no start.
    axes = [
        axis
        for axis, item in enumerate([item for item in whole_key if item is not None])
        if keys.extent(item) != x.shape[axis]
    ]
    moved, starts = keys.split(whole_key, x.shape)
    moving = tuple([k for k, axis in enumerate(axes) if axis in shifts])
    arrays = tuple([on_device(shifts[axes[k]], x.device) for k in moving])
    return view(x, window, {"key": moved, "starts": starts, "moving": moving, "shifts": _Shifts(arrays)})
