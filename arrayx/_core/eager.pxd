from numpy cimport ndarray

from arrayx._core.array cimport ArrayState
from arrayx._host.kernels cimport Kernels
from arrayx._host.layouts cimport Layout
from arrayx._host.values cimport Operand

cdef enum:
    COMMITTED = 0b00001  # as in `_base/traits.py`
    NUMPY = 0b00110
    DIALECT = 0b11110


cdef bint is_free(ArrayState x) except -1
cpdef object plain(ArrayState x)
cdef ndarray to_write(ArrayState x, Layout* layout)
# `target = kernel(target, value)`, or without kernels `target = value`, for the first of two operands.
# That has the layout of a part of `x`, in the memory that `to_write` has given.
cdef bint write(ArrayState x, ndarray memory, Operand* operands, Kernels kernels, object value, int how) except -1
cdef bint update(ArrayState x, Kernels kernels, object value, int how) except -1
cpdef ndarray writable(ArrayState x)
