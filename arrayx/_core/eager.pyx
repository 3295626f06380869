"""Reaching the memory of an array that nothing follows: no tape, transform, recording or hook."""

cimport numpy as cnp

from arrayx._core.array cimport Alias, alias_of, in_memory, is_stale, source_of
from arrayx._core.constants cimport as_number
from arrayx._core.modes cimport Switch, current, is_recorded
from arrayx._core.snapshots cimport set_apart
from arrayx._host.layouts cimport Strided, describe
from arrayx._host.values cimport IS_TEMPORARY, WARNS, as_operand, assign, converted, store

from arrayx._core import modes
from arrayx._core.snapshots import before_write

cnp.import_array()

cdef Switch switch = modes.switch


cdef bint is_free(ArrayState x) except -1:
    """The guard: whether an array is in memory and up to date, and nothing follows it."""
    if not (switch.fast and in_memory(x)) or is_stale(x) or is_recorded(x.place):
        return False
    return x._edge is None or not current().grad


cpdef object plain(ArrayState x):
    """The values of an array that passes the guard, or None."""
    return x.value() if x is not None and is_free(x) else None


cdef ndarray to_write(ArrayState x, Layout* layout):
    """The ndarray in which such an array lies, if a write concerns no history either. Snapshots are set apart."""
    if not is_free(x):
        return None
    cdef Alias alias = alias_of(x)
    cdef ArrayState owner = x if alias.base is None else alias.base
    if owner._alias is None or owner._alias.storage is not alias.storage or owner._alias.epoch != alias.epoch:
        return None
    if ((owner._edge is not None or owner._alias.frozen) and current().grad) or type(alias.storage.data) is not ndarray:
        return None
    cdef bint is_view = type(x.pending) is Strided and (<Strided>x.pending).base is not None
    cdef ndarray memory = (<Strided>x.pending).base if is_view else x.value()
    if not cnp.PyArray_ISWRITEABLE(memory) or (layout and not describe(layout, source_of(x))):
        return None
    set_apart(memory)
    return memory


cpdef ndarray writable(ArrayState x):
    """The values of an array that `to_write` accepts, or None."""
    return None if x is None or to_write(x, NULL) is None else x.value()


cdef bint write(ArrayState x, ndarray memory, Operand* operands, Kernels kernels, object value, int how) except -1:
    cdef ArrayState array
    if isinstance(value, ArrayState):
        array = <ArrayState>value
        if not is_free(array) or (array.place is not x.place and array._traits & x._traits & COMMITTED):
            return False
        source = source_of(array)
        if not as_operand(&operands[1], source):
            return False
        if kernels is None and operands[1].at.type_num != operands[0].at.type_num:
            if not cnp.PyTypeNum_ISFLOAT(operands[0].at.type_num):
                return False
            source, how = converted(&operands[1], operands[0].at.type_num, how & WARNS), how | IS_TEMPORARY
            if source is None:
                return False
    elif not as_number(&operands[1], value, operands[0].at.type_num):
        return False
    if not store(memory, kernels, operands, how):
        return False
    x._alias.storage.writes += 1
    return True


cdef bint update(ArrayState x, Kernels kernels, object value, int how) except -1:
    cdef Operand operands[2]
    memory = None if kernels is None else to_write(x, &operands[0].at)
    own = source_of(x)  # which the layout borrows from
    return memory is not None and own is not None and write(x, memory, operands, kernels, value, how)


def copy_memory(ArrayState target not None, ArrayState source not None):
    """Overwrite one up-to-date array in memory with another, which is probably about to die."""
    cdef Operand operands[2]
    cdef ndarray memory = target.value()
    pending, scope = source.pending, current().scope
    if pending is not None and scope is None and describe(&operands[0].at, memory):
        set_apart(memory)
        if as_operand(&operands[1], pending) and store(memory, None, operands, IS_TEMPORARY):
            return
    before_write(memory)
    assign(memory, source.value())
    if scope is not None:
        scope.copied(source.value(), memory)
