"""The cache of compiled programs."""

from __future__ import annotations

import threading

from arrayx._base.caches import Cache
from arrayx._base.devices import Device
from arrayx._base.forks import hold_across_forks
from arrayx._base.memory import release_freed_memory, share_of_mappings
from arrayx._base.settings import Options
from arrayx._ir.costs import size_of
from arrayx._xla.program import Program
from arrayx._xla.signature import ProgramKey

MAX_PROGRAM_NODES = 2000
MAX_SHARE_OF_MAPPINGS = 0.75
MAX_OPERATIONS_KEPT = 20_000  # in the programs for the host, where each takes some 25 kB

# Guards the finishing of nodes, and the caches. Recording needs no lock: it only adds references.
lock = threading.RLock()
hold_across_forks(lock)

_programs: Cache[tuple[ProgramKey, Device, tuple[object, ...]], Program] = Cache(512)
_uncounted = 0  # operations compiled since the memory mappings were counted


def compiled(program_key: ProgramKey, device: Device) -> Program:
    key = program_key, device, Options.of_programs()
    program = _programs.get(key)
    if program is not None:
        return program
    _make_room(_size(program_key))
    return _programs.put(key, Program(program_key, device))


def _size(program_key: ProgramKey) -> int:
    return sum([size_of(op) for op, _, _ in program_key.function.instructions])


def _is_too_full() -> bool:
    """Each kernel on the host takes three memory mappings, and XLA ends the process when it gets no more."""
    kept = sum([_size(program_key) for (program_key, device, _), _ in _programs.items() if device._host])
    return kept > MAX_OPERATIONS_KEPT or share_of_mappings() > MAX_SHARE_OF_MAPPINGS


def _make_room(coming: int) -> None:
    global _uncounted
    _uncounted += coming
    if _uncounted >= MAX_PROGRAM_NODES // 4:
        _uncounted = 0
        while _programs and _is_too_full():
            _programs.shrink(1 / 4)
        release_freed_memory()


def forget() -> None:
    _programs.clear()
