"""Values that later writes do not change.

Other payloads are immutable, so only cpu memory needs care. A snapshot shares that memory, and gets a copy of
its own just before arrayx writes to it, or hands it to code that may. Snapshots are filed under the memory's
owner, so that it does not matter through which alias, or which `from_numpy` of it, the write comes. Imported
memory has a new owner for each import, so while any is involved they are found by address as well. An ndarray
that was merely an operand is copied at once, since the next write to it will be NumPy's.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.forks import hold_across_forks
from arrayx._core.array import Array, wrap
from arrayx._core.modes import modes, switch
from arrayx._memory.host import is_argument, is_imported, owner_of
from arrayx._memory.spans import Spans

_new: list[weakref.ref[Array]] = []
_watchers: dict[int, list[weakref.ref[Array]]] = {}
_of_imports: dict[int, weakref.ref[Array]] = {}  # the living snapshots of imported memory
_by_address: Spans[weakref.ref[Array]] | None = None  # built on need, and dropped by each sweep
_unfiled: list[weakref.ref[Array]] = []  # what `_by_address` has yet to take in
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
    data = frozen._payload
    if data.base is not None:
        if is_argument(data):
            frozen._payload = _compact_copy(data)
            return
        if is_imported(owner_of(data)):
            _note_import(frozen)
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
                if _by_address is not None:
                    _unfiled.append(reference)
                _until_sweep -= 1
        del _new[:count]
        if _until_sweep < 0:
            _sweep()


def _note_import(frozen: Array) -> None:
    key, living = id(frozen), _of_imports
    living[key] = weakref.ref(frozen, lambda _: living.pop(key, None))


def _sweep() -> None:
    global _until_sweep, _by_address
    _until_sweep, _by_address = 4096, None
    _unfiled.clear()
    for key, references in list(_watchers.items()):
        references[:] = [reference for reference in references if reference() is not None]
        _until_sweep += len(references)
        if not references:
            del _watchers[key]


def _at_address(memory: NDArray) -> list[list[weakref.ref[Array]]]:
    global _by_address
    spans = _by_address
    if spans is None:
        spans = Spans()
        _unfiled[:] = [reference for references in list(_watchers.values()) for reference in references]
    _by_address = None  # an interrupt must not leave a part of an index
    for reference in _unfiled:
        if (frozen := reference()) is not None:
            spans.add(frozen._payload, reference)
    _unfiled.clear()
    _by_address = spans
    return spans.overlapping(memory)


def _compact_copy(array: NDArray) -> NDArray:
    if 0 not in array.strides:
        return array.copy()
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return np.broadcast_to(distinct.copy(), array.shape)


def _unrepeated_copy(array: NDArray) -> NDArray:
    """A copy, or the last one of this memory if nothing has changed. A loop may save and lend it at each turn."""
    if 0 in array.strides:
        return _compact_copy(array)
    place = array.ctypes.data, array.shape, array.strides, array.dtype
    last = _last_copies.get(place)
    if last is None or last.tobytes() != array.tobytes():
        last = _last_copies[place] = array.copy()
    return last


def before_write(memory: NDArray) -> None:
    """Give every snapshot of this memory its own copy."""
    if not switch.fast and modes.region is not None:
        modes.region.forget(owner_of(memory))
    if _watchers or _new:
        _set_all_apart(memory, _compact_copy)


def _set_all_apart(memory: NDArray, copy: Callable[[NDArray], NDArray]) -> None:
    if _new:
        _file_new()
    owner = memory if memory.base is None else owner_of(memory)
    by_address = _of_imports or (owner is not memory and is_imported(owner))
    if not by_address and id(owner) not in _watchers:
        return
    with _lock:
        copies: dict[int, tuple[NDArray, NDArray]] = {}
        for reference in _watchers.get(id(owner), ()):
            if (frozen := reference()) is not None:
                _set_apart(frozen, copies, copy)
        _watchers.pop(id(owner), None)
        for references in _at_address(memory) if by_address else ():
            for reference in references:
                if (frozen := reference()) is not None and np.may_share_memory(frozen._payload, memory):
                    _set_apart(frozen, copies, copy)
            references.clear()


def _set_apart(
    frozen: Array, copies: dict[int, tuple[NDArray, NDArray]], copy: Callable[[NDArray], NDArray]
) -> None:
    shared = frozen._payload
    if id(shared) not in copies:
        copies[id(shared)] = shared, copy(shared)
    frozen._payload = copies[id(shared)][1]
    _of_imports.pop(id(frozen), None)


def handed_over(memory: NDArray) -> NDArray:
    """An ndarray that is about to reach other code, which may write to it without telling."""
    if not switch.fast and modes.region is not None:
        modes.region.distrust(owner_of(memory))
    if (_watchers or _new) and memory.flags.writeable:
        _set_all_apart(memory, _unrepeated_copy)
    return memory
