"""Putting back into their places the items that `itertools.compress` has taken out of a sequence."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

Flags: TypeAlias = tuple[bool, ...]


def merged(values: Iterable[Any], flags: Sequence[bool], others: Iterable[Any]) -> list[Any]:
    """`values`, with one of `others` in each flagged place."""
    remaining = iter(others)
    return [next(remaining) if flag else value for value, flag in zip(values, flags)]


def placed(values: Iterable[Any], flags: Sequence[bool]) -> list[Any]:
    """The values in the flagged places, and None in the others."""
    return merged([None] * len(flags), flags, values)
