"""Waiting for XLA, and its lack of memory as `MemoryError`."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.devices import Device
from arrayx._xla.runtime import forked_after_start, refuse_after_fork

# What XLA's own errors arrive as, depending on the call and on the version of JAX.
XLA_ERRORS = (RuntimeError, ValueError)

HEAVY = 1 << 26  # bytes, below which asking how much is free would cost more than it tells

_EXHAUSTED = ("resource_exhausted", "out of memory", "out_of_memory")


def translated(error: Exception) -> Exception:
    """An error of XLA's as other devices would raise it."""
    return MemoryError(f"xla: {error}") if any(words in str(error).lower() for words in _EXHAUSTED) else error


def fresh(error: BaseException) -> BaseException:
    """A copy of a stored error to raise, so that tracebacks and their frames do not pile up on it."""
    kind = MemoryError if isinstance(error, MemoryError) else type(error)
    return kind(str(error))


def awaited(array: Any) -> Any:
    """A JAX array, once it is computed. Every wait for a device goes through here."""
    if forked_after_start() and not array.is_ready():
        refuse_after_fork()
    try:
        return array.block_until_ready()
    except XLA_ERRORS as error:
        raise translated(error) from None


def free_bytes(device: Device) -> int | None:
    """What an accelerator's allocator has left, or the fullest one's of a mesh. None if it does not say."""
    targets = [device._target] if device._mesh is None else device._mesh.local_devices
    figures = [target.memory_stats() or {} for target in targets]
    return min((f["bytes_limit"] - f["bytes_in_use"] for f in figures if f.get("bytes_limit")), default=None)


def is_tight(device: Device, nbytes: int) -> bool:
    """Whether an allocation may well fail. XLA can report that after the call that asked for it has returned."""
    return nbytes >= HEAVY and 2 * nbytes > (free_bytes(device) or 0)


def reserve_on_host(nbytes: int) -> None:
    """Raise `MemoryError` if the system would refuse this much. No page is touched."""
    try:
        np.empty(nbytes, np.uint8)
    except MemoryError:
        raise MemoryError(f"xla: a program needs {nbytes:,} bytes, which the system refuses") from None
