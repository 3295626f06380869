"""Basic index keys in normal form.

A `Key` has one entry for each axis of the indexed array, a non-negative `int` or a `range`, with `None`
wherever an axis is inserted. With symbolic sizes, a `Size` may stand for the first and a `Span` for the second.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from arrayx._base import spans
from arrayx._base.caches import memo
from arrayx._base.shapes import MAX_DIMS, Shape
from arrayx._base.sizes import Size
from arrayx._base.spans import Span

Key: TypeAlias = tuple[int | range | None, ...]


def out_of_bounds(index: object, axis: int, size: object, op: str = "index") -> str:
    return f"{op}: index {index} is out of bounds for axis {axis} with size {size}"


def parse(items: tuple[Any, ...], shape: Shape) -> Key | None:
    """The normal form of integers, slices, `None` and `...`; None if there is any other kind of item."""
    ndim = len(shape)
    indexed = 0
    ellipses = 0
    for item in items:
        kind = type(item)
        if kind is slice or kind is int or isinstance(item, np.integer):
            indexed += 1
        elif item is Ellipsis:
            ellipses += 1
        elif kind is Size:
            indexed += 1
        elif item is not None:
            return None
    if indexed > ndim:
        raise IndexError(
            f"index: {indexed} indices are too many for an array of shape {shape}; give at most {ndim}"
        )
    if ellipses > 1:
        raise IndexError("index: there can be only one '...'")
    key: list[int | range | None] = []
    axis = 0
    for item in items:
        if type(item) is slice:
            try:
                key.append(_sliced(shape[axis], item))
            except (TypeError, ValueError) as error:
                raise type(error)(f"index: bad {item}: {error}") from None
            axis += 1
        elif item is None:
            key.append(None)
        elif item is Ellipsis:
            key.extend(whole(shape[axis : axis + ndim - indexed]))
            axis += ndim - indexed
        else:
            position, size = int(item) if isinstance(item, np.integer) else item, shape[axis]
            if not -size <= position < size:
                raise IndexError(out_of_bounds(position, axis, size))
            key.append(position + size if position < 0 else position)
            axis += 1
    if axis < ndim:
        key.extend(whole(shape[axis:]))
    if len(key) > MAX_DIMS and len(shape_of(tuple(key))) > MAX_DIMS:
        raise IndexError(f"index: the result would have more than the maximum of {MAX_DIMS} dimensions")
    return tuple(key)


def whole(shape: Shape) -> Key:
    """The key that selects everything."""
    try:
        return tuple(map(range, shape))
    except TypeError:
        return tuple(map(spans.whole, shape))


def _sliced(size: int, item: slice) -> range:
    try:
        return range(size)[item]
    except TypeError:
        return spans.sliced(spans.whole(size), item)  # type: ignore[no-any-return]


def along(shape: Shape, axis: int, item: int | slice) -> Key:
    """The key that indexes one axis."""
    try:
        key: list[int | range] = list(map(range, shape))
        key[axis] = range(shape[axis])[item]
    except TypeError:
        return parse((*[slice(None)] * axis, item), shape)  # type: ignore[return-value]
    return tuple(key)


def shape_of(key: Key) -> Shape:
    try:
        return tuple([1 if item is None else len(item) for item in key if not isinstance(item, int)])
    except TypeError:
        left = [item for item in key if isinstance(item, range | Span | None)]
        return tuple([1 if item is None else spans.length_of(item) for item in left])


def _as_slice(span: range) -> slice:
    if len(span) < 2:
        return slice(span.start, span.start + 1) if span else slice(0, 0)
    return slice(span.start, span.stop if span.stop >= 0 else None, span.step)


@memo
def for_numpy(key: Key) -> tuple[Any, ...]:
    """The key as NumPy takes it. The closing `...` makes one element a 0-d view, not a scalar."""
    spans.refuse_symbolic(key)
    return (*[_as_slice(item) if isinstance(item, range) else item for item in key], ...)


def _within(outer: range, inner: int | range) -> int | range:
    if isinstance(inner, int):
        return outer.start + inner * outer.step
    if type(outer) is range and type(inner) is range:
        return outer[_as_slice(inner)]
    start = outer.start + inner.start * outer.step
    return spans.span(start, spans.length_of(inner), outer.step * inner.step)


def compose(first: Key, second: Key) -> Key | None:
    """One key for `x[first][second]`, or None where there is none (an inserted axis sliced to nothing)."""
    merged: list[int | range | None] = []
    remaining = iter(second)
    for item in first:
        if isinstance(item, int):
            merged.append(item)
            continue
        while (inner := next(remaining)) is None:
            merged.append(None)
        if item is not None:
            merged.append(_within(item, inner))
        elif not isinstance(inner, int):
            if inner != range(1):
                return None
            merged.append(None)
    return (*merged, *remaining)


def before_permuting(key: Key, axes: tuple[int, ...]) -> tuple[Key, tuple[int, ...]]:
    """For `permute(x, axes)[key]`: a key for `x` itself, and the permutation that then gives the same."""
    old, new = iter(axes), itertools.count(len(axes))
    placed = [(next(new if item is None else old), item) for item in key]
    left = [axis for axis, item in placed if not isinstance(item, int)]
    return tuple([item for _, item in sorted(placed)]), tuple(map(sorted(left).index, left))


def extent(item: int | range) -> int:
    """The length of the smallest contiguous run that holds what an entry selects."""
    if isinstance(item, int):
        return 1
    return abs(item[-1] - item[0]) + 1 if item else 0


@memo
def split(key: Key, shape: Shape) -> tuple[Key, tuple[int, ...]]:
    """The key moved to the origin, and where it started on each axis that it does not span."""
    moved: list[int | range | None] = []
    starts = []
    sizes = iter(shape)
    for item in key:
        if item is None:
            moved.append(None)
            continue
        if isinstance(item, int):
            start = item
            moved.append(0)
        else:
            start = min(item[0], item[-1]) if item else 0
            moved.append(range(item.start - start, item.stop - start, item.step))
        if extent(item) != next(sizes):
            starts.append(start)
    return tuple(moved), tuple(starts)


def joined(key: Key, shape: Shape, starts: Sequence[int]) -> Key:
    """The key that `split` has taken apart."""
    moved: list[int | range | None] = []
    sizes, given = iter(shape), iter(starts)
    for item in key:
        if item is not None and extent(item) != next(sizes):
            start = next(given)
            item = start if isinstance(item, int) else range(item.start + start, item.stop + start, item.step)
        moved.append(item)
    return tuple(moved)
