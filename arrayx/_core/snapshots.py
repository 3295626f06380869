"""Values that later writes do not change.

Other payloads are immutable, so only cpu memory needs care. A snapshot shares that memory, and gets a copy of
its own just before arrayx writes to it. Snapshots are filed under the memory's owner, so that it does not
matter through which alias, or which `from_numpy` of it, the write comes. An ndarray that was merely an
operand is copied at once, since the next write to it will be NumPy's.
"""

from __future__ import annotations

import threading
import weakref

import numpy as np

from arrayx._base.memory import NDArray, is_argument, owner_of
from arrayx._base.runtime import hold_across_forks
from arrayx._core.array import Array, wrap

_watchers: dict[int, list[weakref.ref[Array]]] = {}
_lock = threading.RLock()
_until_sweep = 4096
hold_across_forks(_lock)


def snapshot(x: Array) -> Array:
    """The present value of an up-to-date array, without its history."""
    frozen = wrap(x._payload, x._committed)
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
    global _until_sweep
    data = frozen._payload
    if data.base is None:
        key = id(data)
    elif is_argument(data):
        frozen._payload = _compact_copy(data)
        return
    else:
        key = id(owner_of(data))
    with _lock:
        _watchers.setdefault(key, []).append(weakref.ref(frozen))
        _until_sweep -= 1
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


def before_write(memory: NDArray) -> None:
    """Give every snapshot of this memory its own copy."""
    key = id(memory if memory.base is None else owner_of(memory))
    if key not in _watchers:
        return
    with _lock:
        copies: dict[int, tuple[NDArray, NDArray]] = {}
        for reference in _watchers.get(key, ()):
            frozen = reference()
            if frozen is not None:
                shared = frozen._payload
                if id(shared) not in copies:
                    copies[id(shared)] = shared, _compact_copy(shared)
                frozen._payload = copies[id(shared)][1]
        _watchers.pop(key, None)


def _compact_copy(array: NDArray) -> NDArray:
    if 0 not in array.strides:
        return array.copy()
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return np.broadcast_to(distinct.copy(), array.shape)
