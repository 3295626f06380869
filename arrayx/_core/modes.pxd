cdef class Switch:
    cdef readonly bint fast
    cdef int diversions


cdef bint is_for_user() except -1
