"""The cache of compiled programs."""

from __future__ import annotations

from arrayx._backends.xla.program import Program
from arrayx._backends.xla.signature import Blueprint
from arrayx._base.caches import Cache
from arrayx._base.devices import Device
from arrayx._base.settings import Options
from arrayx._ir.costs import size_of
from arrayx._memory.host import share_of_mappings

MAX_PROGRAM_NODES = 2000
MAX_SHARE_OF_MAPPINGS = 0.75

_programs: Cache[tuple[Blueprint, Device, tuple[object, ...]], Program] = Cache(512)
_uncounted = 0  # operations compiled since the memory mappings were counted


def compiled(blueprint: Blueprint, device: Device) -> Program:
    key = blueprint, device, Options.of_programs()
    program = _programs.get(key)
    if program is not None:
        return program
    _spare_mappings(sum([size_of(op) for op, _, _ in blueprint.function.instructions]))
    return _programs.put(key, Program(blueprint, device))


def _spare_mappings(coming: int) -> None:
    """Each kernel on the host takes three memory mappings, and XLA ends the process when it gets no more."""
    global _uncounted
    _uncounted += coming
    if _uncounted >= MAX_PROGRAM_NODES // 4:
        _uncounted = 0
        while _programs and share_of_mappings() > MAX_SHARE_OF_MAPPINGS:
            _programs.shrink(1 / 4)


def forget() -> None:
    _programs.clear()
