"""Places in Python objects that can be read and written."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple


class _Missing:
    def __deepcopy__(self, memo: object) -> _Missing:
        return self


MISSING: Any = _Missing()


class Place(NamedTuple):
    """A slot of an object, or all that a container holds."""

    views: tuple[Any, ...]  # each gives its present items whenever it is iterated over
    write: Callable[[list[Any]], None]

    def read(self) -> list[Any]:
        return list(itertools.chain(*self.views))


class _Live:
    """A view that calls a function for its items."""

    __slots__ = ("_items",)

    def __init__(self, items: Callable[[], Sequence[Any]]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items())


def slot(owner: Any, name: str) -> Place:
    return Place(
        (_Live(lambda: (getattr(owner, name, MISSING),)),),
        lambda items: delattr(owner, name) if items[0] is MISSING else setattr(owner, name, items[0]),
    )


def contents(container: Any, ignored: Container[Any] = ()) -> Place:
    """The items of a list, deque or set; the keys of a dict and then its values, but for those `ignored`."""
    if not isinstance(container, dict):
        return Place((container,), partial(_refill, container))
    views = (
        (_Live(partial(_all_but, container, ignored)),) if ignored else (container.keys(), container.values())
    )
    return Place(views, partial(_refill_dict, container, ignored))


def _all_but(mapping: dict[Any, Any], ignored: Container[Any]) -> list[Any]:
    keys = [key for key in mapping if key not in ignored]
    return [*keys, *map(mapping.get, keys)]


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _refill_dict(mapping: dict[Any, Any], ignored: Container[Any], items: list[Any]) -> None:
    keys = items[: len(items) // 2]
    if not same(keys, old := [key for key in mapping if key not in ignored]):
        for key in old:
            del mapping[key]
    for key, value in zip(keys, items[len(keys) :]):
        mapping[key] = value


def same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))
