cdef int put_on_tape(object prim, object args, dict params, object out) except -1
