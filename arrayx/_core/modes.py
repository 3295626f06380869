"""Per-thread state that changes what an operation does."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._base.call_sites import PACKAGE
from arrayx._base.devices import Device, as_device
from arrayx._base.dtypes import DType
from arrayx._base.settings import DEVICE, FAST_PATHS

if TYPE_CHECKING:
    from arrayx._core.array import Array
    from arrayx._core.regions import Region
    from arrayx._core.tape import PrimitiveNode
    from arrayx._core.tracing import Trace


class Modes(threading.local):
    grad = True
    inference = False
    autocast: tuple[tuple[str, DType | None], ...] = ()  # types of device and their dtypes, innermost last
    as_written = False  # whether the default dtype is set aside
    neutral = False  # whether a library is running that was written for the standard, and for no dialect
    device: Device | None = None
    trace: Trace | None = None  # the innermost recording, of `compile`, a loop or a branch
    region: Region | None = None  # the innermost `checkpoint`
    hooks: tuple[Callable[..., Any], ...] = ()  # users' dispatch hooks, innermost last
    # Told of each new tape node, with its operands and its result.
    observers: tuple[Callable[[PrimitiveNode, Any, Any], None], ...] = ()
    transforms = 0  # how many of grad, jvp and vmap are running
    batching = False  # whether one of them is vmap
    row: Array | None = (
        None  # under vmap, a number for each row, if the rows draw random numbers of their own
    )
    draws_refused = False
    unrecorded = False  # whether a function of `compile` is running as it is
    anomaly = False
    screening = True  # whether each write by itself is kept from storing a late error

    def __reduce__(self) -> str:
        return "modes"  # cloudpickle takes it along with the closure that a transform returns


class Switch:
    """Whether operations may bypass `bind`. One flag for all threads, since a thread-local costs more."""

    __slots__ = ("fast", "_diversions", "_lock")

    def __init__(self) -> None:
        self._diversions = 0 if FAST_PATHS.get() == "1" else 1
        self._lock = threading.Lock()
        self.fast = not self._diversions

    @contextmanager
    def diverted(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            self._diversions += change
            self.fast = not self._diversions


modes = Modes()
switch = Switch()


class setting:
    """Changes one of this thread's modes for the length of a `with` block."""

    __slots__ = ("_name", "_value", "_before")

    def __init__(self, name: str, value: object) -> None:
        self._name, self._value = name, value

    def __enter__(self) -> None:
        self._before = getattr(modes, self._name)
        setattr(modes, self._name, self._value)

    def __exit__(self, *exception: object) -> None:
        setattr(modes, self._name, self._before)


def wants_dialect() -> bool:
    """Whether the caller of the method that asks is a user's code.

    arrayx's own code, and a library's under dispatch, serves every kind of array. For those, an operator or an element
    is as the standard has it, in whichever dialect.
    """
    caller = sys._getframe(1).f_back
    return not (modes.neutral or (caller is not None and caller.f_code.co_filename.startswith(PACKAGE)))


def in_transform() -> bool:
    """Whether this thread is inside a function of `grad`, `jvp`, `vmap` or `compile`."""
    return bool(modes.transforms) or modes.trace is not None or modes.unrecorded


def current_device() -> Device:
    """Where arrays go that are created without `device=`."""
    return modes.device or as_device(DEVICE.get(), "ARRAYX_DEVICE")
