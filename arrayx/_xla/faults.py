"""Waiting for XLA, and its lack of memory as `MemoryError`."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._xla.runtime import forked_after_start, load_jax, refuse_after_fork

# What XLA's own errors arrive as, depending on the call and on the version of JAX.
XLA_ERRORS = (RuntimeError, ValueError)

HEAVY = 1 << 26  # bytes, below which asking how much is free would cost more than it tells

_EXHAUSTED = ("resource_exhausted", "out of memory", "out_of_memory")
_runs_waited_for = 0


def translated(error: Exception) -> Exception:
    """An error of XLA's as other devices would raise it."""
    return MemoryError(f"xla: {error}") if any(words in str(error).lower() for words in _EXHAUSTED) else error


def fresh(error: BaseException) -> BaseException:
    """A copy of a stored error to raise, so that tracebacks and their frames do not pile up on it."""
    kind = MemoryError if isinstance(error, MemoryError) else type(error)
    return kind(str(error))


def awaited(array: Any) -> Any:
    """A JAX array, once it is computed. Every wait for a device goes through here."""
    global _runs_waited_for
    counters["waits"] += _runs_waited_for != (_runs_waited_for := counters["compiled_runs"])
    if forked_after_start() and not array.is_ready():
        refuse_after_fork()
    try:
        return array.block_until_ready()
    except XLA_ERRORS as error:
        raise translated(error) from None


def _targets(device: Device) -> list[Any]:
    return [device._target] if device._mesh is None else list(device._mesh.local_devices)


def free_bytes(device: Device, within: str = "bytes_limit") -> int | None:
    """What an accelerator's allocator has left, or the fullest one's of a mesh. None if it does not say."""
    figures = [target.memory_stats() or {} for target in _targets(device)]
    return min((f[within] - f["bytes_in_use"] for f in figures if f.get(within)), default=None)


def is_tight(device: Device, nbytes: int) -> bool:
    """Whether an allocation may well fail. XLA can report that after the call that asked for it has returned."""
    return nbytes >= HEAVY and (2 * nbytes > (free_bytes(device) or 0) or _needs_driver(device, nbytes))


def _needs_driver(device: Device, nbytes: int) -> bool:
    """Whether the pool has to grow. Only trying tells if it can: other libraries share the memory beyond it."""
    free = free_bytes(device, "pool_bytes")
    return nbytes > ((free_bytes(device) or 0) if free is None else free)


def reserve(device: Device, nbytes: int) -> None:
    """Raise `MemoryError` unless an accelerator's allocator has this much, or gets it now."""
    jax = load_jax()
    for target in _targets(device) if _needs_driver(device, nbytes) else ():
        try:
            with jax.ensure_compile_time_eval():
                jax.numpy.zeros(nbytes, np.uint8, device=target).block_until_ready()
        except XLA_ERRORS as error:
            if isinstance(translated(error), MemoryError):
                raise MemoryError(f"xla: a program needs {nbytes:,} bytes, which {device} has not") from None
            raise


def reserve_on_host(nbytes: int) -> None:
    """Raise `MemoryError` if the system would refuse this much. No page is touched."""
    try:
        np.empty(nbytes, np.uint8)
    except MemoryError:
        raise MemoryError(f"xla: a program needs {nbytes:,} bytes, which the system refuses") from None
