"""Host memory: its owners and its limits."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.settings import BLOCK_BYTES

# From this size on, where an array lies in memory and whether its pages are fresh matter to its speed.
LARGE = BLOCK_BYTES // 8
# From this size on, donating a dead array is worth shielding the work from interrupts.
HEAVY = 2 * BLOCK_BYTES
# XLA on the host reads an ndarray in place only if it starts on this boundary.
ALIGNMENT = 64


def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return sys.maxsize


PHYSICAL_MEMORY = _physical_memory()


def share_of_mappings() -> float:
    """How many memory mappings this process has, of those that Linux allows it. Elsewhere, 0."""
    try:
        with open("/proc/sys/vm/max_map_count") as limit, open("/proc/self/maps", "rb") as mappings:
            return mappings.read().count(b"\n") / int(limit.read())
    except OSError:
        return 0.0


def release_freed_memory() -> None:
    """Have glibc give back what it keeps for each thread. After XLA's compiler, that is hundreds of megabytes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)) is not None:
        trim(0)


def is_aligned(array: NDArray) -> bool:
    return array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == 0


def owner_of(array: NDArray) -> object:
    """The object at the root of an ndarray's memory."""
    owner: Any = array
    while True:
        base = owner.obj if type(owner) is memoryview else getattr(owner, "base", None)
        if base is None:
            return owner
        owner = base


def is_imported(owner: object) -> bool:
    """Whether an owner only stands for memory, as a capsule or a buffer does, which others may own too."""
    return not isinstance(owner, np.ndarray)


class Writable:
    """Presents memory without its read-only flag. Every NumPy view of it keeps this object alive, and its `keeper`."""

    def __init__(self, array: NDArray, keeper: object = None) -> None:
        self.base, self.keeper = array, keeper
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}
