"""The one policy for keeping what is costly to make again, and a memo for what is cheap."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# For pure functions of shapes and parameters. Nothing may depend on whether a result is still here.
memo = functools.lru_cache(maxsize=8192)


_HOT = 8  # uses, beyond which only the time of the last one counts
_tick = itertools.count().__next__


class _Entry(Generic[V]):
    __slots__ = ("value", "uses", "last")

    def __init__(self, value: V, uses: int) -> None:
        self.value, self.uses, self.last = value, uses, _tick()


class Cache(Generic[K, V]):
    """A bounded mapping that drops what was used least often, so that no number of cold keys displaces a hot one.

    The most recent quarter is spared, and a key that comes back resumes its count, so a new workload gets in too.
    Threads need no lock: at worst, two of them make the same value.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: dict[K, _Entry[V]] = {}
        self._past_uses: dict[int, int] = {}

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.uses += 1
        entry.last = _tick()
        return entry.value

    def put(self, key: K, value: V) -> V:
        if len(self._entries) >= self.capacity and key not in self._entries:
            self.shrink(1 / 8)
        self._entries[key] = _Entry(value, self._past_uses.pop(hash(key), 0) + 1)
        return value

    def shrink(self, share: float) -> None:
        """Drop this share of the entries, and at least one."""
        entries = sorted(self._entries.copy().items(), key=lambda item: item[1].last)
        del entries[len(entries) - len(entries) // 4 :]
        entries.sort(key=lambda item: min(item[1].uses, _HOT))
        if len(self._past_uses) > 8 * self.capacity:
            self._past_uses.clear()
        for key, entry in entries[: int(len(self._entries) * share) + 1]:
            self._entries.pop(key, None)
            self._past_uses[hash(key)] = entry.uses

    def items(self) -> list[tuple[K, V]]:
        return [(key, entry.value) for key, entry in self._entries.copy().items()]

    def clear(self) -> None:
        self._entries.clear()
        self._past_uses.clear()

    def __len__(self) -> int:
        return len(self._entries)
