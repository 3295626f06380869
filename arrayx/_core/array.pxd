from numpy cimport ndarray

from arrayx._host.layouts cimport Value


cdef class Storage:
    cdef public object data
    cdef public long long epoch, writes
    cdef public bint replaced, tally


cdef class Alias:
    cdef public Storage storage
    cdef public object base, former
    cdef public long long epoch
    cdef public bint detached, frozen, owns_data
    cdef object known_steps, known_path  # None until they are asked for, if the array was made by indexing
    cdef object key  # the user's, or a `ViewStep`
    cdef readonly bint is_indexed  # whether that is the user's, and was applied to all of the storage
    # Otherwise the steps, the path or None, and the shape of the array that it was applied to. If that `is_indexed`,
    # the first two may be None and its key.
    cdef tuple parent

    cdef int resolve(self) except -1


cdef class ArrayState:
    cdef object payload  # None while `pending` is not
    cdef Value pending
    cdef object place  # the device
    cdef public object _edge
    cdef public Alias _alias
    cdef public int _traits

    cdef object value(self)


cdef inline bint in_memory(ArrayState x) noexcept:
    return x.pending is not None or type(x.payload) is ndarray


cdef inline object source_of(ArrayState x):
    return x.payload if x.pending is None else x.pending


cdef inline bint is_stale(ArrayState x) noexcept:
    return x._alias is not None and x._alias.epoch != x._alias.storage.epoch


cpdef ArrayState wrap(object data, int traits, object device)
cpdef Alias alias_of(ArrayState x)
cdef object dtype_of(ArrayState x)
