"""Which dimensions of an accelerator's program are padded, and how far. That follows from sizes, never a clock.

The rows of data are padded from the start, since the next data has other rows. Any other dimension is padded once
the same operations have come with other lengths.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

from arrayx._base.caches import Cache
from arrayx._base.shapes import Shape
from arrayx._ir.axes import Axes
from arrayx._ir.function import Function
from arrayx._ir.padding import Padded, padded

_STEPS = 8  # capacities from one power of two to the next, so at most an eighth is padding
_FEWEST_ROWS, _STEP_OF_ROWS, _STEP_OF_GROWTH = 16, 8, 64
_MOST_AWKWARD = 8  # operations along rows; with more, they are the grid of a stencil
_MOST_BYTES_AT_FIRST = 1 << 28  # in a value that is padded before its size has changed
# What may be spent to use a program with more room than is needed: bytes of results, bytes of inputs to copy, and
# nanoseconds of NumPy's over all runs, which on a GPU are about the time of compiling.
_MOST_BYTES_SPARE, _MOST_BYTES_MOVED, _MOST_WORK_SPARE = 1 << 24, 1 << 20, 2e10
# A program with fewer values is as soon compiled as one that takes its spare room off again.
_FEWEST_VALUES = 16
_LIGHT_WORK = 1e7  # nanoseconds of NumPy's, which twice over take a GPU no longer than a launch and a wait

Capacities = dict[int, int]
Stored = tuple[Shape | None, ...]  # the shape in which the device has each input, if it has it


@dataclass
class _History:
    """Of the functions with one outline."""

    lengths: list[list[int]] = field(default_factory=list)  # the last three sets that differed
    changing: set[int] = field(default_factory=set)
    programs: list[tuple[Capacities, list[int]]] = field(default_factory=list)  # with their first lengths


@dataclass
class _Plan:
    padded: Padded | None
    runs_left: float


_histories: Cache[int, _History] = Cache(512)
_plans: Cache[tuple[Function, Stored], _Plan] = Cache(512)


def _bucket(length: int, least_step: int) -> int:
    step = max(least_step, (1 << length.bit_length() - 1) // _STEPS)
    return -(-length // step) * step


def _bytes(axes: Axes, values: Sequence[int], capacities: Capacities) -> int:
    return sum([math.prod(axes.shape(n, capacities)) * axes.function.spec(n).dtype.itemsize for n in values])


def _moved(axes: Axes, stored: Stored, capacities: Capacities) -> int:
    """The bytes of the inputs that would have to be copied into another shape first."""
    others = [~k for k, shape in enumerate(stored) if shape not in (None, axes.shape(~k, capacities))]
    return _bytes(axes, others, capacities)


def _given(axes: Axes, stored: Stored) -> Capacities:
    """The padding that inputs have; and some for the number of a mask's true elements, which no data repeats."""
    given = Capacities()
    for k, (op, _, _) in enumerate(axes.function.instructions):
        d = axes.of_values[k][0] if op.prim.name == "nonzero" else None
        if d is not None and axes.lengths[d] >= _FEWEST_ROWS:
            given[d] = _bucket(axes.lengths[d] + axes.lengths[d] // _STEPS, _STEP_OF_GROWTH)
    for k, shape in enumerate(stored):
        given |= {
            d: n for d, n in zip(axes.of_values[~k], shape or ()) if d is not None and n > axes.lengths[d]
        }
    return given


def _rows(axes: Axes, stored: Stored) -> Capacities:
    """The dimensions that look like rows and cost next to nothing to pad, unless more inputs lie unpadded."""
    function, given, lengths = axes.function, _given(axes, stored), axes.lengths

    def families(dimensions: Iterable[int | None]) -> set[int]:
        return {axes.families[d] for d in dimensions if d is not None}

    awkward = Counter(chain(*map(families, axes.named(lambda rule: [rule.awkward]))))
    leading, unlikely = set[int](), set(awkward)
    for n, dimensions in axes.of_values.items():
        is_large = function.spec(n).nbytes > _MOST_BYTES_AT_FIRST
        leading |= families([d for d in dimensions[:1] if d is not None and lengths[d] >= _FEWEST_ROWS])
        unlikely |= families(dimensions if is_large else dimensions[1:] if n < 0 else ())
    chosen = leading - unlikely | families(given)
    for inner, whole in filter(lambda pair: len(pair) == 2, axes.named(lambda rule: rule.merged)):
        if inner in given:
            given.setdefault(whole, _bucket(lengths[whole], _STEP_OF_ROWS))
    barred = families(chain(axes.fixed, *axes.named(lambda rule: [rule.costly])))
    barred.update([family for family, count in awkward.items() if count > _MOST_AWKWARD])
    rows = {
        d: given.get(d) or _bucket(lengths[d], _STEP_OF_ROWS if lengths[d] >= _FEWEST_ROWS else 1)
        for d in axes.free
        if axes.families[d] not in barred and (d in given or axes.families[d] in chosen)
    }
    votes = Counter[int]()
    for k, shape in enumerate(stored):
        for d, size in zip(axes.of_values[~k], shape or ()):
            if d in rows:
                votes[axes.families[d]] += function.inputs[k].nbytes * (
                    (size == rows[d]) - (size == axes.lengths[d])
                )
    return {d: size for d, size in rows.items() if votes[axes.families[d]] >= 0}


def _is_near(old: list[int], new: list[int]) -> bool:
    return all(abs(a - b) <= max(8, min(a, b) // 4) for a, b in zip(old, new))


def _changing(axes: Axes, history: _History) -> set[int]:
    """The dimensions that will go on changing. A short function also comes for arrays that are unrelated."""
    seen = history.lengths = [*[old for old in history.lengths if old != axes.lengths][-2:], axes.lengths]
    counts = {d: len({lengths[d] for lengths in seen}) for d in axes.free}
    near = [_is_near(*pair) for pair in pairwise(seen)]
    if len(axes.of_values) < _FEWEST_VALUES:
        is_steady = len(seen) == 3 and all(a + c == 2 * b for a, b, c in zip(*seen))
        return {d for d in axes.free if counts[d] == 3 and (is_steady or all(near))}
    history.changing |= {
        d for d in axes.free if counts[d] == 3 or (near and near[-1] and seen[-2][d] != seen[-1][d])
    }
    return history.changing


def _new_plan(function: Function, stored: Stored, may_borrow: bool) -> _Plan:
    axes = Axes(function)
    lengths, outputs = axes.lengths, function.outputs
    history = _histories.get(outline := axes.outline()) or _histories.put(outline, _History())
    rows, changing, kept = _rows(axes, stored), _changing(axes, history), [*range(-len(stored), 0), *outputs]
    doubled = {d: 1 << (lengths[d] - 1).bit_length() for d in changing if function.cost < _LIGHT_WORK}
    for least, step in ((doubled, _STEP_OF_GROWTH), ({}, _STEP_OF_GROWTH), ({}, _STEP_OF_ROWS)):
        capacities = rows | {
            d: max(rows.get(d, 0), _bucket(least.get(d, lengths[d]), step)) for d in changing
        }
        if _bytes(axes, kept, capacities) <= 2 * _bytes(axes, kept, rows) + _MOST_BYTES_SPARE:
            break
    values, most_moved = list(axes.of_values), max(_MOST_BYTES_MOVED, _moved(axes, stored, capacities))
    most_bytes = _bytes(axes, outputs, capacities) + _MOST_BYTES_SPARE
    earlier = [
        room
        for room, first in history.programs
        if all(room[d] >= lengths[d] if d in room else first[d] == lengths[d] for d in axes.free)
        and _moved(axes, stored, room) <= most_moved
        and _bytes(axes, outputs, room) <= most_bytes
    ]
    room = min(earlier, key=lambda room: _bytes(axes, values, room), default=capacities)
    spare = function.cost * (_bytes(axes, values, room) / max(_bytes(axes, values, capacities), 1) - 1)
    if spare > 0 and (spare > _MOST_WORK_SPARE or len(values) < _FEWEST_VALUES or not may_borrow):
        room, spare = capacities, 0
    if room is capacities:
        history.programs = [*history.programs[-15:], (room, lengths)]
    return _Plan(padded(axes, room) if room else None, _MOST_WORK_SPARE / spare if spare > 0 else math.inf)


def plan(function: Function, stored: Stored) -> Padded | None:
    """What to run for a function, unless that is the function itself. Counts a run."""
    found = _plans.get(key := (function, stored))
    if found is None or found.runs_left <= 0:
        found = _plans.put(key, _new_plan(function, stored, found is None))
    found.runs_left -= 1
    return found.padded


def forget() -> None:
    _histories.clear()
    _plans.clear()
