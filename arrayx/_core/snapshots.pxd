from numpy cimport ndarray

from arrayx._core.array cimport ArrayState


cpdef ArrayState snapshot(ArrayState x)
# The part of `before_write` that the executor, which sees to its pending work itself, still needs.
cdef int set_apart(ndarray memory) except -1
