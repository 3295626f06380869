from libc.stdint cimport int64_t
from numpy cimport ndarray, npy_intp

from arrayx._host.kernels cimport ARITY, Kernel
from arrayx._host.layouts cimport DIMS, Layout

cdef enum:
    STEPS = 96
    SLOTS = (ARITY + 1) * STEPS
    SCRATCH = -1  # in the place of a result's slot
    BLOCK_BYTES = 8192
    GAP = 64  # between blocks of scratch: NumPy's vector loops refuse operands that touch

cdef struct Slot:
    char* data  # NULL for a block of scratch
    int scratch, itemsize, uses  # for such a block: which it is, and how many steps have yet to read it
    npy_intp strides[DIMS]

cdef struct PlanStep:
    Kernel* kernel
    int slots[ARITY + 1]  # the operands, then the result

cdef struct Plan

# Does the tasks from `first` up to `end`, with a thread's own scratch. That has a spare block after the plan's.
ctypedef void (*Tasks)(Plan* plan, npy_intp first, npy_intp end, char* scratch) noexcept nogil

# Steps over one index space. It borrows all memory, which its maker keeps alive.
cdef struct Plan:
    int ndim, slots, steps, scratches, itemsize, cost
    npy_intp size, block, tile
    npy_intp shape[DIMS]
    Tasks tasks
    npy_intp count, share
    int64_t is_done
    void* context  # for `tasks`
    bint is_spare[STEPS]  # for each block of scratch
    PlanStep step[STEPS]
    Slot slot[SLOTS]


cdef void begin(Plan* plan, int ndim, npy_intp* shape) noexcept
# These return the number of a slot. Memory is broadcast to the plan's shape.
cdef int add_memory(Plan* plan, Layout* layout) noexcept
cdef int add_array(Plan* plan, ndarray memory) noexcept
cdef int add_number(Plan* plan, void* number) noexcept
# A `result` of SCRATCH is then read by so many `uses`.
cdef int add_step(Plan* plan, Kernel* kernel, int* operands, int result, int uses) noexcept

cdef void exchange(Plan* plan, int a, int b) noexcept
# Joins the axes that are one in all memory, which keeps the order of the elements.
cdef void join_axes(Plan* plan) noexcept
# Runs the steps on elements from `at` up to `end`. With a `sink`, the last step's results go there, one after another.
cdef void run_range(Plan* plan, npy_intp at, npy_intp end, char* scratch, char* sink) noexcept nogil
cdef int run_tasks(Plan* plan, Tasks tasks, npy_intp count, bint may_release_lock) except -1
# Runs the steps on all elements, in any order.
cdef int run(Plan* plan, bint may_release_lock) except -1
