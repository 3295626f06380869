"""Values that later writes do not change.

Other payloads are immutable, so only cpu memory needs care. A snapshot shares that memory, and gets a copy of
its own just before arrayx writes to it, or hands it to code that may. Snapshots are filed under the memory's
owner, so that it does not matter through which alias the write comes. Memory that
other code can reach is copied at once, since NumPy announces no write.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.forks import hold_across_forks
from arrayx._core.array import Array, wrap
from arrayx._core.modes import modes, switch
from arrayx._host.values import finish_readers
from arrayx._memory.exposure import address_going_out, going_out, is_exposed
from arrayx._memory.host import owner_of

_new: list[weakref.ref[Array]] = []
_watchers: dict[int, list[weakref.ref[Array]]] = {}
_last_copies: weakref.WeakValueDictionary[Any, NDArray] = weakref.WeakValueDictionary()
_lock = threading.RLock()
_until_sweep = 4096
hold_across_forks(_lock)


def snapshot(x: Array) -> Array:
    """The present value of an up-to-date array, without its history."""
    frozen = wrap(x._payload, x._traits)
    if type(frozen._payload) is np.ndarray:
        watch(frozen)
    return frozen


def tracked_snapshot(x: Array) -> Array:
    """The present value of an up-to-date array, with its present history."""
    frozen = snapshot(x)
    frozen._edge = x._edge
    return frozen


def watch(frozen: Array) -> None:
    """Protect a cpu array that users cannot reach from writes to the memory that it shares."""
    if is_exposed(frozen._payload):
        frozen._payload = _unrepeated_copy(frozen._payload)
        return
    _new.append(weakref.ref(frozen))
    if len(_new) > 1024:
        _file_new()


def _file_new() -> None:
    """Most snapshots die before anything is written, so they are filed only now."""
    global _until_sweep
    with _lock:
        count = len(_new)  # other threads may append meanwhile
        for reference in _new[:count]:
            if (frozen := reference()) is not None:
                data = frozen._payload
                _watchers.setdefault(id(data if data.base is None else owner_of(data)), []).append(reference)
                _until_sweep -= 1
        del _new[:count]
        if _until_sweep < 0:
            _sweep()


def _sweep() -> None:
    global _until_sweep
    _until_sweep = 4096
    for key, references in list(_watchers.items()):
        references[:] = [reference for reference in references if reference() is not None]
        _until_sweep += len(references)
        if not references:
            del _watchers[key]


def _compact_copy(array: NDArray) -> NDArray:
    if 0 not in array.strides:
        return array.copy()
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return np.broadcast_to(distinct.copy(), array.shape)


def _unrepeated_copy(array: NDArray) -> NDArray:
    """A copy, or the last one of this memory if nothing has changed. A loop may save and lend it at each turn."""
    if array.nbytes < 4096 or 0 in array.strides:
        return _compact_copy(array)
    place = array.ctypes.data, array.shape, array.strides, array.dtype
    last, bits = _last_copies.get(place), f"u{array.itemsize}" if array.itemsize <= 8 else "V16"
    if last is None or not np.array_equal(last.view(bits), array.view(bits)):
        last = _last_copies[place] = array.copy(order="K")
    return last


def before_write(memory: NDArray) -> None:
    """Finish the pending work that reads this memory, and give every snapshot of it its own copy."""
    finish_readers(memory)
    if not switch.fast and modes.region is not None:
        modes.region.forget(owner_of(memory))
    if _watchers or _new:
        _set_all_apart(memory, _compact_copy)


def _set_all_apart(memory: NDArray, copy: Callable[[NDArray], NDArray]) -> None:
    if _new:
        _file_new()
    key = id(memory if memory.base is None else owner_of(memory))
    if key not in _watchers:
        return
    with _lock:
        copies: dict[int, tuple[NDArray, NDArray]] = {}
        for reference in _watchers.get(key, ()):
            if (frozen := reference()) is not None:
                if id(shared := frozen._payload) not in copies:
                    copies[id(shared)] = shared, copy(shared)
                frozen._payload = copies[id(shared)][1]
        _watchers.pop(key, None)


# For the executor, which sees to its pending work itself: where snapshots are noted, and how to set them apart.
WATCHING = _watchers, _new, functools.partial(_set_all_apart, copy=_compact_copy)


def handed_over(memory: NDArray) -> NDArray:
    """An ndarray that is about to reach other code, which may write to it without telling."""
    if not switch.fast and modes.region is not None:
        modes.region.distrust(owner_of(memory))
    if not memory.flags.writeable:
        return memory
    finish_readers(memory)
    if _watchers or _new:
        _set_all_apart(memory, _unrepeated_copy)
    return going_out(memory)


def address_handed_over(memory: NDArray) -> None:
    """The same for the address of an ndarray."""
    address_going_out(handed_over(memory))
