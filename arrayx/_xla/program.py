"""A compiled XLA program."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from numpy import ndarray

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.memory import LARGE
from arrayx._base.shapes import Spec
from arrayx._ir.function import Function
from arrayx._xla import checking, disk, faults, options
from arrayx._xla.pool import POOL_BYTES
from arrayx._xla.signature import ProgramKey, Signature
from arrayx._xla.transfers import count_upload

# An output of the last program that each device was given. Programs run asynchronously, in order.
_latest: dict[Device, weakref.ref[Any]] = {}


def wait_for_programs() -> None:
    for reference in list(_latest.values()):
        if (array := reference()) is not None and not array.is_deleted():
            with contextlib.suppress(MemoryError, *faults.XLA_ERRORS):  # a read of that array raises it
                faults.awaited(array)


# XLA allocates its temporaries anew for each run, and from this size on they are always fresh pages.
_FRESH_PAGES = 24 << 20


def _with_stored(function: Function) -> Function:
    """A few large intermediates that a program stores in any case become outputs, to get recycled memory."""
    found = [
        n
        for n, (op, _, _) in enumerate(function.instructions)
        if _FRESH_PAGES <= op.nbytes <= POOL_BYTES // 4 and op.prim.stored and n not in function.outputs
    ]
    return Function(function.inputs, function.instructions, (*function.outputs, *found[:3]))


class Program:
    """One program key, compiled for one device."""

    def __init__(self, program_key: ProgramKey, device: Device) -> None:
        if device._host:
            program_key = program_key._replace(function=_with_stored(program_key.function))
        self.program_key, self.device = program_key, device
        self.signature = Signature(program_key)
        self.results = program_key.function.results
        self.last_pack: tuple[bytes, Any] = b"", None  # with its copy on the device, once it has come again
        self.followers: list[Any] = []  # the runs that came after its last one
        self.donated, self.scratch = self._plan_memory()
        lowered = options.configured(lambda: self.signature.lowered(device, self.donated, self.scratch))
        with options.scoped_configuration():
            chosen = options.options_for(device, self.signature.has_foreign_code)
            entry = disk.entry_for(self.signature, lowered, chosen, device)
            self.executable: Any = entry and disk.load(entry, lowered, device)
            if self.executable is None:
                try:
                    self.executable = lowered.compile(chosen)
                except faults.XLA_ERRORS as error:  # a GPU's compiler tries out kernels in its memory
                    raise faults.translated(error) from None
                counters["compiles"] += 1
                if entry is not None:
                    disk.store(entry, self.executable)
        sizes = self.executable.memory_analysis()
        # What a run allocates on each device.
        self.needs = (
            sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes if sizes else 0
        )

    def _plan_memory(self) -> tuple[list[int], list[Spec]]:
        """Which inputs give their memory to an output, and which outputs take theirs from the pool."""
        spare = list(self.program_key.dead)
        donated, scratch = [], []
        for spec in self.results:
            match = next((k for k in spare if self.program_key.function.inputs[k] == spec), None)
            if match is not None and not self.device._is_split:
                spare.remove(match)
                donated.append(match)
            elif self.device._host and LARGE * 8 <= spec.nbytes <= POOL_BYTES:
                scratch.append(spec)
        return donated, scratch

    def launch(self, arguments: Sequence[Any], may_fail: bool) -> list[Any]:
        """Start a run. If it `may_fail` for lack of memory, wait to see."""
        try:
            with options.for_running():
                results: list[Any] = self.executable(*arguments)
        except faults.XLA_ERRORS as error:
            raise faults.translated(error) from None
        if may_fail:
            faults.awaited(results[0])
        _latest[self.device] = weakref.ref(results[0])
        counters["compiled_runs"] += 1
        for argument in () if self.device._host else arguments:
            if type(argument) is ndarray:
                count_upload(argument)
        return results

    def check_room(self) -> bool:
        """Refuse a run that cannot fit, before any input is donated to it. Returns whether it may still fail."""
        if self.needs < faults.HEAVY:
            return False
        if self.device._platform == "cpu":
            faults.reserve_on_host(self.needs)
            return True
        if not faults.is_tight(self.device, self.needs):
            return False
        wait_for_programs()  # their temporaries count as in use
        faults.reserve(self.device, self.needs)
        return True

    @cached_property
    def dependencies(self) -> list[tuple[int, int]]:
        return checking.dependencies(self.program_key.function, self.signature.checks)
