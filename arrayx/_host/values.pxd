from cpython.object cimport PyObject
from numpy cimport ndarray, npy_intp

from arrayx._host.kernels cimport Kernel, Kernels

cdef enum:
    WORTH_WAITING = 4096  # elements. With fewer, an intermediate stays in the cache anyway
    # How `evaluate` and `store` may work, joined with `|`.
    MAY_WAIT = 1
    MAY_EXCEED_MEMORY = 2  # so that a lack of it may show late, or never
    WARNS = 4  # small work reports floating-point errors as NumPy does, and large work is refused if those are raised
    IS_TEMPORARY = 8  # a guess that the source of a write dies with it. If it is needed after all, it is computed again

# What an operation reads: an ndarray, a `Pending` or one number. It borrows the first two, and their `shape`.
cdef struct Operand:
    PyObject* source  # NULL for a number
    int ndim, type_num
    npy_intp size
    npy_intp* shape
    double number[2]  # room for any dtype


# Whether an ndarray or a Pending is one that the kernels can take.
cdef bint describe(Operand* operand, object source) noexcept
cdef bint is_ours_alone(ndarray memory) except -1

# A Pending or an ndarray; None if NumPy has to be asked.
cdef object evaluate(Kernels kernels, Kernel* kernel, Operand* operands, int how)
# `target = kernel(target, source)`, or for `kernels` of None `target = source`. False if it has done nothing.
cdef bint store(ndarray target, Kernels kernels, Operand* source, int how) except -1
cpdef ndarray assign(ndarray target, ndarray source)
cpdef ndarray copied(ndarray source)
