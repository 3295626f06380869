from numpy cimport npy_intp

cdef enum:
    TYPES = 16  # NumPy's numbers of the dtypes up to complex128
    ARITY = 3

ctypedef void (*InnerLoop)(char** data, const npy_intp* count, const npy_intp* strides, void* extra) noexcept nogil

cdef struct Kernel:
    InnerLoop loop
    void* extra
    int arity
    bint is_exact  # for any strides. The others get only those that NumPy would give them
    int cost  # in additions
    int type_num  # of the result, as is `itemsize`
    int itemsize


cdef class Kernels:
    """The inner loops of one function, by the dtype of its last operand. A `Kernel*` is valid while this lives."""

    cdef readonly object ufunc
    cdef readonly str name
    cdef Kernel by_type[TYPES]  # `loop` is NULL where there is none


# NULL for a dtype that the executor lacks.
cdef Kernel* copying(int type_num) noexcept
cdef Kernels casting(int type_num)
