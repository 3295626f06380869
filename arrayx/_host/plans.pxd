from libc.stdint cimport int64_t
from numpy cimport npy_intp

cdef enum:
    DIMS = 8  # an array with more is left to NumPy
    STEPS = 40
    SLOTS = 2 * STEPS + 2
    TYPES = 16  # NumPy's numbers of the dtypes up to complex128

ctypedef void (*InnerLoop)(char** data, const npy_intp* count, const npy_intp* strides, void* extra) noexcept nogil

cdef struct Kernel:
    InnerLoop loop
    void* extra
    int arity
    bint is_exact  # for any strides. The others get only those that NumPy would give them
    int type_num  # of the result, as is `itemsize`
    int itemsize


cdef class Kernels:
    """The inner loops of one ufunc, for operands of one dtype. A `Kernel*` is valid for as long as this lives."""

    cdef readonly object ufunc
    cdef bytes name
    cdef Kernel by_type[TYPES]  # `loop` is NULL where there is none


cdef struct Slot:
    char* data  # NULL for a block of scratch
    int scratch  # which block
    npy_intp strides[DIMS]

cdef struct Step:
    Kernel* kernel
    int slots[3]  # the operands, then the result

# Steps over one index space. It borrows all memory, which its maker keeps alive.
cdef struct Plan:
    int ndim, slots, steps, scratches, itemsize
    int64_t is_done
    npy_intp size, block
    npy_intp shape[DIMS]
    Slot slot[SLOTS]
    Step step[STEPS]


cdef Kernel* copying(int type_num) noexcept
cdef void begin(Plan* plan, int ndim, npy_intp* shape) noexcept
# Both return the number of the slot. The memory is broadcast to the plan's shape.
cdef int add_memory(Plan* plan, char* data, int ndim, npy_intp* shape, npy_intp* strides) noexcept
# With a negative `result`, that goes into scratch. Each slot of scratch is read by one step.
cdef int add_step(Plan* plan, Kernel* kernel, int first, int second, int result) noexcept
cdef int run(Plan* plan, bint may_release_lock) except -1
