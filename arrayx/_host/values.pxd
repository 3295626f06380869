from cpython.object cimport PyObject
from numpy cimport ndarray

from arrayx._host.kernels cimport Kernel, Kernels
from arrayx._host.layouts cimport Layout

cdef enum:
    WORTH_WAITING = 4096  # elements. With fewer, an intermediate stays in the cache anyway
    # How `evaluate` and `store` may work, joined with `|`.
    MAY_WAIT = 1
    MAY_EXCEED_MEMORY = 2  # so that a lack of it may show late, or never
    WARNS = 4  # small work reports floating-point errors as NumPy does, and large work is refused if those are raised
    IS_TEMPORARY = 8  # a guess that the source of a write dies with it. If it is needed after all, it is computed again

# What an operation reads. It must not be copied, since the data of a number lies inside it.
cdef struct Operand:
    PyObject* source  # a borrowed ndarray or Value, or NULL for a number
    Layout at
    double number[2]  # room for any dtype


# Whether an ndarray or a Value is one that the kernels can take.
cdef bint as_operand(Operand* operand, object source) noexcept
cdef bint is_ours_alone(ndarray memory) except -1

# A Value or an ndarray; None if NumPy has to be asked.
cdef object evaluate(Kernels kernels, Kernel* kernel, Operand* operands, int how)
# `target = kernel(target, source)`, or for `kernels` of None `target = source`. False if it has done nothing.
# The operands are those two. The target lies in the writable `memory`, which the kernels can take.
cdef bint store(ndarray memory, Kernels kernels, Operand* operands, int how) except -1
cpdef ndarray assign(ndarray target, ndarray source)
cpdef ndarray copied(ndarray source)
# Describes an operand in another dtype. Returns what the description borrows, or None.
cdef object converted(Operand* operand, int type_num, int how)
