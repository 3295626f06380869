"""The pool of XLA's large buffers on the host. Writing into fresh pages can take several times as long as the work.

Finalisers add to it, on any thread and at any point, so it takes no lock and uses only atomic operations.
"""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any

from arrayx._base.memory import PHYSICAL_MEMORY
from arrayx._base.references import others

POOL_BYTES = min(1 << 29, PHYSICAL_MEMORY // 16)


class _Entry:
    __slots__ = ("buffer", "kind", "nbytes")

    def __init__(self, buffer: Any, kind: object, nbytes: int) -> None:
        self.buffer, self.kind, self.nbytes = buffer, kind, nbytes


_entries: deque[_Entry] = deque(maxlen=64)


def keep(buffer: Any, kind: object, nbytes: int) -> None:
    """Remember a buffer. Those of one `kind` can stand in for each other."""
    if nbytes <= POOL_BYTES:
        _entries.append(_Entry(buffer, kind, nbytes))
        with contextlib.suppress(IndexError):
            while sum([entry.nbytes for entry in _entries.copy()]) > POOL_BYTES:
                _entries.popleft()


def take(kind: object) -> Any:
    """The newest buffer of a kind that nothing else holds, or None."""
    for entry in reversed(_entries.copy()):
        if entry.kind == kind and not others(getattr, entry, "buffer"):
            with contextlib.suppress(ValueError):  # another thread was first
                _entries.remove(entry)
                return entry.buffer
    return None


def empty_pool() -> None:
    _entries.clear()
