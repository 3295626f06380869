cdef class Modes:
    """modes.pyi says what each means."""

    cdef public bint grad, screening, inference, as_written, neutral, batching, draws_refused, unrecorded, anomaly
    cdef public object device, trace, scope, row
    cdef public tuple autocast, hooks, observers, earlier_grad
    cdef public int transforms


cdef class Switch:
    cdef readonly bint fast
    cdef int diversions


cdef Modes current()
cdef bint is_for_user() except -1
# Whether work on a device goes into the pending graph, and not to the host's executor.
cpdef bint is_recorded(object device) except -1
cpdef object current_device()
