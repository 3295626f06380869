from numpy cimport ndarray

from arrayx._core.array cimport ArrayState
from arrayx._host.plans cimport Kernels

cdef enum:
    COMMITTED = 0b00001  # as in `_base/traits.py`
    NUMPY = 0b00110
    DIALECT = 0b11110
    ALONE = 0  # forms of an operator
    REFLECTED = 1
    AUGMENTED = 2


cdef inline bint is_on_cpu(ArrayState x) noexcept:
    return x.pending is not None or type(x.payload) is ndarray


cdef class Shortcut:
    cdef Kernels kernels
    cdef object kernel
    cdef dict numbers  # by dtype, the types that may stand beside it
    cdef int count

    cdef object run(self, object x, object y)
    cdef object by_its_kernel(self, object x, object y)


cpdef bint broadcasts_small(ndarray a, ndarray b) except -1
cpdef object plain(ArrayState x)
cpdef ArrayState beside(ArrayState x, object value, int traits)
cpdef bint together(ArrayState x, ArrayState y) except -1

# A guess, from the references to an argument of the compiled function that Python has called. No value depends on it.
cdef bint is_temporary(object x) noexcept
cdef bint is_free(ArrayState x) except -1
# The memory of a cpu array if a write to it concerns no history, with the tape's snapshots of it set apart. Else None.
cdef ndarray to_write(ArrayState x)
# `memory = kernel(memory, value)`, or without kernels `memory = value`. It is a part of `x`.
cdef bint write(ArrayState x, ndarray memory, Kernels kernels, object value, bint warns) except -1
cdef bint write_element(ArrayState x, ndarray memory, char* element, object number) except -1
# The result for arrays and numbers of one dtype, or None. `y` is None for a kernel of one operand.
# `as_numpy` asks for NumPy's warnings, memory order and scalars.
cdef object apply(Kernels kernels, object x, object y, bint as_numpy)
