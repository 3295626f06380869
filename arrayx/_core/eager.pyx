"""Reaching the memory of an array that nothing follows: no tape, transform, recording or hook."""

cimport numpy as cnp
from libc.string cimport memcpy

from arrayx._core.array cimport Alias, alias_of, in_memory, is_stale
from arrayx._core.constants cimport as_number
from arrayx._core.modes cimport Switch, current, is_recorded
from arrayx._core.snapshots cimport set_apart
from arrayx._host.pending cimport finish_others
from arrayx._host.values cimport IS_TEMPORARY, Operand, assign, describe, store

from arrayx._core import modes
from arrayx._core.snapshots import before_write

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void*)

cdef Switch switch = modes.switch


def _references(_, x, /):
    return Py_REFCNT(<void*>x)


cdef Py_ssize_t to_a_temporary = _references(None, object())  # what Cython adds to the count is measured, not assumed


cdef int if_temporary(object x) noexcept:
    return IS_TEMPORARY if Py_REFCNT(<void*>x) <= to_a_temporary else 0


cdef bint is_free(ArrayState x) except -1:
    """The guard: whether an array is in memory and up to date, and nothing follows it."""
    if not (switch.fast and in_memory(x)) or is_stale(x) or is_recorded(x.place):
        return False
    return x._edge is None or not current().grad


cpdef object plain(ArrayState x):
    """The values of an array that passes the guard, or None."""
    return x.value() if x is not None and is_free(x) else None


cpdef ndarray writable(ArrayState x):
    """The same if a write concerns no history either. The tape's snapshots of that memory have been set apart."""
    if x is None or not is_free(x):
        return None
    cdef Alias alias = alias_of(x)
    cdef ArrayState owner = x if alias.base is None else alias.base
    if owner._alias is None or owner._alias.storage is not alias.storage or owner._alias.epoch != alias.epoch:
        return None
    if (owner._edge is not None or owner._alias.frozen) and current().grad:
        return None
    if type(alias.storage.data) is not ndarray or not cnp.PyArray_ISWRITEABLE(<ndarray>x.value()):
        return None
    set_apart(x.payload)
    return x.payload if type(x.payload) is ndarray else None


cdef bint write(ArrayState x, ndarray memory, Kernels kernels, object value, int how) except -1:
    cdef Operand operand
    cdef ArrayState array
    if isinstance(value, ArrayState):
        array = <ArrayState>value
        if not is_free(array) or (array.place is not x.place and array._traits & x._traits & COMMITTED):
            return False
        source = array.payload if array.pending is None else array.pending
        if not describe(&operand, source):
            return False
    elif not as_number(&operand, value, cnp.PyArray_TYPE(memory)):
        return False
    if not store(memory, kernels, &operand, how):
        return False
    x._alias.storage.writes += 1
    return True


cdef bint write_element(ArrayState x, ndarray memory, char* element, object number) except -1:
    cdef Operand operand
    if not as_number(&operand, number, cnp.PyArray_TYPE(memory)):
        return False
    finish_others(memory, None)
    memcpy(element, operand.number, cnp.PyArray_ITEMSIZE(memory))
    x._alias.storage.writes += 1
    return True


def copy_memory(ArrayState target not None, ArrayState source not None):
    """Overwrite one up-to-date array in memory with another, which is probably about to die."""
    cdef Operand operand
    cdef ndarray memory = target.value()
    pending, region = source.pending, current().region
    if pending is not None and region is None:
        set_apart(memory)
        if describe(&operand, pending) and store(memory, None, &operand, IS_TEMPORARY):
            return
    before_write(memory)
    assign(memory, source.value())
    if region is not None:
        region.copied(source.value(), memory)


def named_as(front, general):
    """A compiled function under the name and the docstring of the one in Python that it stands before."""
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(front, name, getattr(general, name))
    return front
