from numpy cimport ndarray

from arrayx._core.array cimport ArrayState
from arrayx._host.kernels cimport Kernels

cdef enum:
    COMMITTED = 0b00001  # as in `_base/traits.py`
    NUMPY = 0b00110
    DIALECT = 0b11110


cdef bint is_free(ArrayState x) except -1
cpdef object plain(ArrayState x)
cpdef ndarray writable(ArrayState x)
# `memory = kernel(memory, value)`, or without kernels `memory = value`, for a part of what is `writable` of `x`.
cdef bint write(ArrayState x, ndarray memory, Kernels kernels, object value, int how) except -1
cdef bint write_element(ArrayState x, ndarray memory, char* element, object number) except -1
# A guess, from the references to an argument of the compiled function that Python has called. No value depends on it.
cdef int if_temporary(object x) noexcept
