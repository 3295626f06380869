"""What a basic key holds in the place of a `range`, where that would have a symbolic end."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from arrayx._base.sizes import Symbolic, Undecided, at_most, least, most, no_value


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    """`length` positions, `step` apart. Make one with `span`."""

    start: Any
    length: Any
    step: int

    @property
    def stop(self) -> Any:
        return self.start + self.length * self.step

    def __eq__(self, other: object) -> bool:
        if type(other) is not Span:
            return NotImplemented
        try:
            return (self.start, self.length, self.step) == (other.start, other.length, other.step)
        except Undecided:  # a remainder
            return False

    def __hash__(self) -> int:
        return hash((self.start, self.length, self.step))

    def __len__(self) -> int:
        return operator.index(self.length)

    def __bool__(self) -> bool:
        return bool(self.length != 0)


def span(start: Any, length: Any, step: int = 1) -> Any:
    """A `range` if there is one for these positions, else a `Span`."""
    if type(start) is int and type(length) is int:
        return range(start, start + length * step, step)
    return Span(start, length, step)


def whole(length: Any) -> Any:
    """`range(length)`."""
    return range(length) if type(length) is int else Span(0, length, 1)


def length_of(positions: range | Span) -> Any:
    return positions.length if type(positions) is Span else len(positions)


def _end(end: Any, length: Any, lowest: int) -> Any:
    """One end of a slice, as `slice.indices` gives it. Going backward, the `lowest` is -1."""
    if not isinstance(end, Symbolic):
        end = operator.index(end)
    elif not isinstance(end, int):
        raise TypeError("slice indices must be integers")
    if end < 0:
        return most(end + length, lowest)
    # JAX's normal form keeps the order of these two, and `x[:6]` must be as long as `six[:n]`.
    return least(length + lowest, end) if type(length) is int else least(end, length + lowest)


def sliced(positions: range | Span, part: slice) -> Any:
    """`positions[part]`."""
    length, step = length_of(positions), 1 if part.step is None else operator.index(part.step)
    if not step:
        raise ValueError("slice step cannot be zero")
    lowest = -(step < 0)
    first, last = (0, length) if step > 0 else (length - 1, -1)
    start = first if part.start is None else _end(part.start, length, lowest)
    stop = last if part.stop is None else _end(part.stop, length, lowest)
    distance = stop - start if step > 0 else start - stop
    if part.start is not None and part.stop is not None and not at_most(0, distance):
        distance = most(distance, 0)
    count = (distance + abs(step) - 1) // abs(step)
    return span(positions.start + start * positions.step, count, positions.step * step)


def substituted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A shape, a key or another parameter, with each symbolic number in it converted."""
    if isinstance(value, tuple):
        items = [item if type(item) is int else substituted(item, convert) for item in value]
        return tuple.__new__(type(value), items)
    if type(value) is Span:
        return span(substituted(value.start, convert), substituted(value.length, convert), value.step)
    return convert(value) if isinstance(value, Symbolic) else value


def is_symbolic(value: Any) -> bool:
    """Whether there is a symbolic number in a shape, a key or another parameter."""
    if isinstance(value, tuple):
        return any(is_symbolic(item) for item in value if type(item) is not int)
    return isinstance(value, Symbolic | Span)


def numbers_in(value: Any) -> list[Any]:
    """The symbolic numbers in a shape, a key or another parameter."""
    found: list[Any] = []
    substituted(value, found.append)
    return found


def refuse_symbolic(value: Any) -> None:
    if is_symbolic(value):
        raise no_value(numbers_in(value)[0])
