"""Values that later writes do not change.

Other payloads are immutable, so only the host's memory needs care. A snapshot shares that memory, and gets a copy of
its own just before arrayx writes to it, or hands it to code that may. Snapshots are filed under the memory's
owner, so that it does not matter through which alias the write comes. Memory that
other code can reach is copied at once, since NumPy announces no write.
"""

import threading
import weakref

import numpy as np

from cpython.weakref cimport PyWeakref_NewRef

from arrayx._core.array cimport wrap
from arrayx._core.modes cimport current
from arrayx._host.pending cimport finish_readers
from arrayx._host.values cimport copied, is_ours_alone

from arrayx._base.forks import hold_across_forks
from arrayx._host.exposure import address_going_out, going_out
from arrayx._base.memory import owner_of
from arrayx._core.lazy.graph import Node
from arrayx._core.lazy.sharing import unshared

cdef object node_type = Node
cdef list _new = []  # weak references to snapshots
cdef dict _watchers = {}  # lists of them, by the id of their memory's owner
cdef Py_ssize_t _until_sweep = 4096
_last_copies = weakref.WeakValueDictionary()
_lock = threading.RLock()
hold_across_forks(_lock)


cpdef ArrayState snapshot(ArrayState x):
    """The present value of an up-to-date array, without its history."""
    cdef ArrayState frozen = wrap(x.value(), x._traits, x.place)
    if type(frozen.payload) is ndarray:
        watch(frozen)
    elif type(frozen.payload) is node_type:
        frozen.payload = unshared(frozen.payload)
    return frozen


def tracked_snapshot(ArrayState x not None):
    """The present value of an up-to-date array, with its present history."""
    cdef ArrayState frozen = snapshot(x)
    frozen._edge = x._edge
    return frozen


cpdef watch(ArrayState frozen):
    """Protect an array in memory that users cannot reach from writes to the memory that it shares."""
    if not is_ours_alone(<ndarray?>frozen.value()):
        frozen.payload = _unrepeated_copy(frozen.payload)
        return
    _new.append(PyWeakref_NewRef(frozen, None))
    if len(_new) > 1024:
        _file_new()


def _file_new():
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


def _sweep():
    global _until_sweep
    _until_sweep = 4096
    for key, references in list(_watchers.items()):
        references[:] = [reference for reference in references if reference() is not None]
        _until_sweep += len(references)
        if not references:
            del _watchers[key]


def _compact_copy(array):
    if 0 not in array.strides:
        return copied(array)
    distinct = array[tuple([slice(None) if stride else slice(1) for stride in array.strides])]
    return np.broadcast_to(distinct.copy(), array.shape)


def _unrepeated_copy(array):
    """A copy, or the last one of this memory if nothing has changed. A loop may save and lend it at each iteration."""
    if array.nbytes < 4096 or 0 in array.strides:
        return _compact_copy(array)
    place = array.ctypes.data, array.shape, array.strides, array.dtype
    last, bits = _last_copies.get(place), f"u{array.itemsize}" if array.itemsize <= 8 else "V16"
    if last is None or not np.array_equal(last.view(bits), array.view(bits)):
        last = _last_copies[place] = array.copy(order="K")
    return last


def before_write(ndarray memory not None):
    """Finish the pending work that reads this memory, and give every snapshot of it its own copy."""
    finish_readers(memory)
    if current().scope is not None:
        current().scope.forget(owner_of(memory))
    set_apart(memory)


cdef int set_apart(ndarray memory) except -1:
    if _watchers or _new:
        _set_all_apart(memory, _compact_copy)
    return 0


def _set_all_apart(memory, copy):
    if _new:
        _file_new()
    key = id(memory if memory.base is None else owner_of(memory))
    if key not in _watchers:
        return
    with _lock:
        copies = {}
        for reference in _watchers.get(key, ()):
            if (frozen := reference()) is not None:
                if id(shared := frozen._payload) not in copies:
                    copies[id(shared)] = shared, copy(shared)
                frozen._payload = copies[id(shared)][1]
        _watchers.pop(key, None)


def handed_over(memory):
    """An ndarray that is about to reach other code, which may write to it without telling, or make it writeable."""
    if current().scope is not None:
        current().scope.distrust(owner_of(memory))
    finish_readers(<ndarray?>memory)
    if _watchers or _new:
        _set_all_apart(memory, _unrepeated_copy)
    return going_out(memory)


def address_handed_over(memory):
    """The same for the address of an ndarray."""
    address_going_out(handed_over(memory))
