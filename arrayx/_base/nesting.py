"""Looking into nested lists before NumPy does, which walks any of them until memory runs out."""

from __future__ import annotations

from collections import UserList, deque
from typing import Any

from arrayx._base.memory import PHYSICAL_MEMORY
from arrayx._base.shapes import MAX_DIMS

NESTED = (list, tuple, range, deque, UserList)


def leaf_types(nested: Any, op: str) -> set[type]:
    """The types inside nested lists and tuples. Raises if they are too deep or too many for an array."""
    count, first = 1, nested
    for _ in range(MAX_DIMS):
        if not isinstance(first, NESTED) or not first:
            if count > PHYSICAL_MEMORY:
                raise MemoryError(f"{op}: the {count} elements of these lists do not fit in memory")
            break
        count, first = count * len(first), first[0]
    return _types(nested, op, 1)


def _types(nested: Any, op: str, depth: int) -> set[type]:
    if depth > MAX_DIMS:
        raise ValueError(f"{op}: the lists are nested more than {MAX_DIMS} deep, or one contains itself")
    if type(nested) is range:
        return {int}
    kinds = set(map(type, nested))
    containers = {kind for kind in kinds if issubclass(kind, NESTED)}
    if containers:
        for item in {id(item): item for item in nested if type(item) in containers}.values():
            inside = _types(item, op, depth + 1)
            kinds |= inside if isinstance(item, list | tuple) else set()
    return {kind for kind in kinds if not issubclass(kind, list | tuple)} if containers else kinds
