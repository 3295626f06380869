from numpy cimport ndarray, npy_intp

from arrayx._host.plans cimport DIMS, Kernel, Kernels

cdef enum:
    WORTH_WAITING = 4096  # elements. With fewer, an intermediate stays in the cache anyway

# What an operation reads: an ndarray, a `Pending` or one number. It borrows the first two, and their `shape`.
cdef struct Operand:
    void* source  # NULL for a number
    bint is_temporary  # a guess. A pending value that is one is not stored, and if needed after all, computed again
    int ndim, type_num
    npy_intp size
    npy_intp* shape
    double number[2]  # room for any dtype


cdef class Pending:
    """An element-wise result that is computed when it is needed, together with those that only it needs."""

    cdef ndarray value  # None until then
    cdef Kernels kernels  # keeps `kernel` valid
    cdef Kernel* kernel
    cdef object first, second  # each an ndarray, a Pending, or None for its number
    cdef double numbers[2][2]
    cdef int ndim, type_num, steps
    cdef int readers  # other pending values that name it
    cdef bint is_held  # by an array
    cdef npy_intp size
    cdef npy_intp shape[DIMS]


# Whether an ndarray or a Pending is one that the kernels can take.
cdef bint describe(Operand* operand, object source) noexcept

# A Pending if it `may_wait` and that pays, else an ndarray; None if NumPy has to be asked. `b` may be NULL.
# If `warns`, small work reports floating-point errors as NumPy does.
cdef object evaluate(Kernels kernels, Kernel* kernel, Operand* a, Operand* b, bint may_wait, bint warns)

# `target = kernel(target, source)`, or for `kernels` of None `target = source`. False if it has done nothing.
cdef bint store(ndarray target, Kernels kernels, Operand* source, bint warns) except -1

cdef ndarray computed(Pending pending)
cdef void let_go(Pending pending) noexcept
cpdef finish_readers(ndarray memory)
