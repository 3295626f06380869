"""Running NumPy's own inner loops over an index space, block by block, so that intermediates stay in the cache."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove

from arrayx._host cimport threads
from arrayx._host.platform cimport ax_add

cnp.import_array()


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        void** functions
        void** data

cdef enum:
    BLOCK_BYTES = 8192
    GAP = 64  # between blocks of scratch: NumPy's vector loops refuse operands that touch
    SHARE = 8192  # elements that a thread takes at a time
    WORTH_A_THREAD = 30000  # elements times steps
    SHORT_ROW = 12  # elements, below which starting a loop costs more than striding across rows

_DTYPES = [np.dtype(name) for name in "bool i1 u1 i2 u2 i4 u4 i8 u8 f4 f8 c8 c16".split()]
# Not `negative`: in NumPy 2.4 a strided result is wrong if the operand has a stride of eight elements.
_EXACT = "add subtract multiply divide square sqrt less less_equal greater greater_equal equal not_equal".split()


cdef class Kernels:
    def __init__(self, ufunc, dtypes=_DTYPES):
        """Only for the `dtypes`. Any other function than an element-wise ufunc has no kernels."""
        self.ufunc = ufunc
        if not isinstance(ufunc, np.ufunc) or ufunc.nin > 2 or ufunc.nout != 1 or ufunc.signature:
            return
        self.name = ufunc.__name__.encode()
        cdef PyUFuncObject* table = <PyUFuncObject*><void*>ufunc
        cdef Kernel* kernel
        cdef int row
        rows = [types.split("->") for types in ufunc.types]
        for dtype in set(dtypes).intersection(_DTYPES):
            if ufunc is np.power and dtype.kind in "iu":  # this loop raises Python's errors
                continue
            for row, (operands, result) in enumerate(rows):
                if operands == dtype.char * ufunc.nin and (made := np.dtype(result)) in _DTYPES:
                    kernel = &self.by_type[<int>dtype.num]
                    kernel.loop, kernel.arity = <InnerLoop>table.functions[row], ufunc.nin
                    kernel.extra = table.data[row] if table.data else NULL
                    kernel.type_num, kernel.itemsize = made.num, made.itemsize
                    kernel.is_exact = ufunc.__name__ in _EXACT and dtype.kind != "c"
                    break


cdef inline void move(char* source, char* target, npy_intp count, const npy_intp* strides, size_t size) noexcept nogil:
    cdef npy_intp k, ahead = strides[0], on = strides[1]
    for k in range(count):
        memcpy(target + k * on, source + k * ahead, size)


cdef void copy(char** data, const npy_intp* count, const npy_intp* strides, void* extra) noexcept nogil:
    cdef npy_intp size = <npy_intp>extra
    if strides[0] == size and strides[1] == size:
        memmove(data[1], data[0], count[0] * size)
    elif size == 8:  # with a constant, `memcpy` is one instruction
        move(data[0], data[1], count[0], strides, 8)
    elif size == 4:
        move(data[0], data[1], count[0], strides, 4)
    elif size == 1:
        move(data[0], data[1], count[0], strides, 1)
    else:
        move(data[0], data[1], count[0], strides, size)


cdef Kernel copies[TYPES]
for _dtype in _DTYPES:
    copies[<int>_dtype.num] = Kernel(copy, <void*><npy_intp>_dtype.itemsize, 1, True, _dtype.num, _dtype.itemsize)


cdef Kernel* copying(int type_num) noexcept:
    return &copies[type_num] if 0 <= type_num < TYPES and copies[type_num].loop else NULL


cdef void begin(Plan* plan, int ndim, npy_intp* shape) noexcept:
    cdef int axis
    plan.ndim, plan.size, plan.itemsize, plan.shape[0] = max(ndim, 1), 1, 1, 1
    plan.slots = plan.steps = plan.scratches = plan.is_done = 0
    for axis in range(ndim):
        plan.shape[axis] = shape[axis]
        plan.size *= shape[axis]


cdef int add_memory(Plan* plan, char* data, int ndim, npy_intp* shape, npy_intp* strides) noexcept:
    cdef Slot* slot = &plan.slot[plan.slots]
    cdef int axis, own
    slot.data = data
    for axis in range(plan.ndim):
        own = axis - plan.ndim + ndim
        slot.strides[axis] = strides[own] if own >= 0 and shape[own] != 1 else 0
    plan.slots += 1
    return plan.slots - 1


cdef int add_step(Plan* plan, Kernel* kernel, int first, int second, int result) noexcept:
    cdef Step* step = &plan.step[plan.steps]
    cdef Slot* slot
    cdef int k
    step.kernel, step.slots[0], step.slots[1] = kernel, first, second
    for k in range(kernel.arity):
        slot = &plan.slot[step.slots[k]]
        if result < 0 and not slot.data and slot.strides[0] == kernel.itemsize:
            result = step.slots[k]
    if result < 0:
        result, slot = plan.slots, &plan.slot[plan.slots]
        slot.data, slot.scratch, slot.strides[0] = NULL, plan.scratches, kernel.itemsize
        plan.slots, plan.scratches = plan.slots + 1, plan.scratches + 1
        plan.itemsize = max(plan.itemsize, kernel.itemsize)
    step.slots[kernel.arity] = result
    plan.steps += 1
    return result


cdef bint continues(Plan* plan, int outer, int inner) noexcept:
    """Whether two axes are one in all memory."""
    cdef int k
    for k in range(plan.slots):
        if plan.slot[k].data and plan.slot[k].strides[outer] != plan.slot[k].strides[inner] * plan.shape[inner]:
            return False
    return True


cdef void exchange(Plan* plan, int a, int b) noexcept:
    cdef int k
    cdef npy_intp* strides
    plan.shape[a], plan.shape[b] = plan.shape[b], plan.shape[a]
    for k in range(plan.slots):
        if plan.slot[k].data:
            strides = plan.slot[k].strides
            strides[a], strides[b] = strides[b], strides[a]


cdef void lengthen_rows(Plan* plan) noexcept:
    cdef int last = 0, axis
    cdef npy_intp length
    for axis in range(1, plan.ndim):
        if plan.shape[axis] != 1:
            if plan.shape[last] == 1 or continues(plan, last, axis):
                length = plan.shape[last] * plan.shape[axis]
            else:
                length, last = plan.shape[axis], last + 1
            exchange(plan, last, axis)
            plan.shape[last] = length
    plan.ndim = last + 1
    if last and plan.shape[last] < SHORT_ROW and plan.shape[last - 1] > 2 * plan.shape[last]:
        for axis in range(plan.steps):
            if not plan.step[axis].kernel.is_exact:
                return
        exchange(plan, last - 1, last)


cdef void run_range(Plan* plan, npy_intp at, npy_intp end, char* scratch) noexcept nogil:
    cdef int last = plan.ndim - 1, axis, k, s
    cdef npy_intp index[DIMS]
    cdef npy_intp strides[3]
    cdef char* data[3]
    cdef npy_intp count, rest = at
    cdef Slot* slot
    cdef Step* step
    for axis in range(last, 0, -1):
        index[axis], rest = rest % plan.shape[axis], rest // plan.shape[axis]
    index[0] = rest
    while at < end:
        count = min(plan.shape[last] - index[last], plan.block, end - at)
        for s in range(plan.steps):
            step = &plan.step[s]
            for k in range(step.kernel.arity + 1):
                slot = &plan.slot[step.slots[k]]
                if slot.data:
                    data[k], strides[k] = slot.data, slot.strides[last]
                    for axis in range(last + 1):
                        data[k] += index[axis] * slot.strides[axis]
                else:
                    data[k], strides[k] = scratch + slot.scratch * (BLOCK_BYTES + GAP), slot.strides[0]
            step.kernel.loop(data, &count, strides, step.kernel.extra)
        at, axis = at + count, last
        index[last] += count
        while axis and index[axis] == plan.shape[axis]:
            index[axis], axis = 0, axis - 1
            index[axis] += 1


cdef void take_shares(void* job, int64_t* next) noexcept nogil:
    """A thread that gets no memory for scratch takes no share."""
    cdef Plan* plan = <Plan*>job
    cdef char* memory = <char*>malloc(plan.scratches * (BLOCK_BYTES + GAP) + GAP)
    cdef npy_intp at
    while memory:
        at = ax_add(next, SHARE)
        if at >= plan.size:
            ax_add(&plan.is_done, 1)
            break
        run_range(plan, at, min(at + SHARE, plan.size), memory + GAP - <uintptr_t>memory % GAP)
    free(memory)


cdef int run(Plan* plan, bint may_release_lock) except -1:
    cdef int count = 1
    if not plan.size:
        return 0
    lengthen_rows(plan)
    plan.block = BLOCK_BYTES // plan.itemsize if plan.scratches else SHARE
    if not plan.scratches and plan.size <= SHARE:
        run_range(plan, 0, plan.size, NULL)
        return 0
    if plan.size > SHARE and plan.size * plan.steps >= WORTH_A_THREAD:
        count = min(threads.ready(), plan.size // SHARE + 1)
    if may_release_lock and plan.size > SHARE:
        with nogil:
            threads.share(take_shares, plan, count)
    else:
        threads.share(take_shares, plan, count)
    if not plan.is_done:
        raise MemoryError
    return 0
