"""Reductions in the executor, which take a pending operand block by block.

The elements, in the order of their memory, are `outer` groups of `length` rows of `width` each, and the rows are
combined. How that is cut follows from those sizes alone, so the number of threads changes no bit. With a width of 1,
sums are pairwise exactly as NumPy's are. Otherwise rows are added in turn, and many of them in stages.
"""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcpy, memset
from numpy cimport ndarray, npy_intp

from arrayx._host.buffers cimport empty
from arrayx._host.kernels cimport Kernel, copying
from arrayx._host.layouts cimport DIMS, Layout, describe
from arrayx._host.pending cimport Expression, Pending, add_expression, choose_stored, collect, finish
from arrayx._host.plans cimport (
    BLOCK_BYTES,
    GAP,
    SCRATCH,
    Plan,
    Tasks,
    add_memory,
    add_step,
    begin,
    exchange,
    join_axes,
    run_range,
    run_tasks,
)
from arrayx._host.values cimport copied

cnp.import_array()

cdef enum:
    LONG = 1024  # terms that may be added in turn
    STAGE = 128  # and how many are, where there are more
    WIDE = 256  # elements, from which a row is worth a call of its own
    ENOUGH_TASKS = 64
    BLOCK_DOUBLES = 1024

cdef struct Folding:
    Kernel* kernel
    bint is_sum
    char* flat  # the operand, if it lies in this order already
    char* out
    npy_intp length, width, itemsize
    npy_intp parts  # with a width of 1: of a group, each with a result of its own. Otherwise its stages
    npy_intp rows, columns  # of a block


cdef inline npy_intp count_of(npy_intp length, npy_intp part) noexcept nogil:
    return (length + part - 1) // part


cdef inline char* fetch(Plan* plan, npy_intp at, npy_intp count, char* scratch) noexcept nogil:
    cdef Folding* job = <Folding*>plan.context
    if job.flat:
        return job.flat + at * job.itemsize
    cdef char* sink = scratch + plan.scratches * (BLOCK_BYTES + GAP)
    run_range(plan, at, at + count, scratch, sink)
    return sink


cdef inline void combine(Folding* job, char* into, npy_intp on, char* terms, npy_intp ahead, npy_intp n) noexcept nogil:
    """With `on` of 0, all the terms go into one element."""
    cdef char* data[3]
    cdef npy_intp strides[3]
    data[0], data[1], data[2] = into, terms, into
    strides[0], strides[1], strides[2] = on, ahead, on
    job.kernel.loop(data, &n, strides, job.kernel.extra)


cdef inline void start(Folding* job, char* into, char* terms, npy_intp ahead, npy_intp count) noexcept nogil:
    """Any operation but a sum may take its first term twice."""
    cdef npy_intp k
    if job.is_sum:
        memset(into, 0, count * job.itemsize)
    elif ahead == job.itemsize:
        memcpy(into, terms, count * ahead)
    else:
        for k in range(count):
            memcpy(into + k * job.itemsize, terms + k * ahead, job.itemsize)


cdef inline npy_intp unrolled(Folding* job) noexcept nogil:
    """How many sums NumPy keeps side by side. Fewer terms than that, it adds in turn."""
    return 4 if job.kernel.type_num >= cnp.NPY_CFLOAT else 8


cdef void fold_short_rows(Plan* plan, npy_intp first, npy_intp end, char* scratch) noexcept nogil:
    cdef Folding* job = <Folding*>plan.context
    cdef npy_intp at, count, k, size = job.itemsize, row = job.length * size
    cdef char* terms
    cdef char* out
    for at in range(first, end):
        at *= job.rows
        count = min(job.rows, plan.size // job.length - at)
        terms, out = fetch(plan, at * job.length, count * job.length, scratch), job.out + at * size
        start(job, out, terms, row, count)
        if job.length < unrolled(job):
            for k in range(job.length):
                combine(job, out, size, terms + k * size, row, count)
        else:
            for k in range(count):
                combine(job, out + k * size, 0, terms + k * row, size, job.length)


cdef inline npy_intp half_of(Folding* job, npy_intp count) noexcept nogil:
    return count // 2 - count // 2 % unrolled(job)


cdef void fold_pairwise(Plan* plan, npy_intp at, npy_intp count, char* out, char* scratch) noexcept nogil:
    cdef Folding* job = <Folding*>plan.context
    cdef npy_intp half = half_of(job, count)
    cdef double other[2]
    cdef char* terms
    if job.flat or count <= plan.block:
        terms = fetch(plan, at, count, scratch)
        start(job, out, terms, job.itemsize, 1)
        combine(job, out, 0, terms, job.itemsize, count)
    else:
        fold_pairwise(plan, at, half, out, scratch)
        fold_pairwise(plan, at + half, count - half, <char*>other, scratch)
        combine(job, out, 0, <char*>other, job.itemsize, 1)


cdef void fold_long_rows(Plan* plan, npy_intp first, npy_intp end, char* scratch) noexcept nogil:
    cdef Folding* job = <Folding*>plan.context
    cdef npy_intp task, at, count, bit, half
    for task in range(first, end):
        at, count, bit = task // job.parts * job.length, job.length, job.parts // 2
        while bit:
            half = half_of(job, count)
            at += half if task & bit else 0
            count, bit = count - half if task & bit else half, bit // 2
        fold_pairwise(plan, at, count, job.out + task * job.itemsize, scratch)


cdef void fold_columns(Plan* plan, npy_intp first, npy_intp end, char* scratch) noexcept nogil:
    """A task is some columns of one stage. Narrow rows are taken several at a time, and joined at the end."""
    cdef Folding* job = <Folding*>plan.context
    cdef npy_intp size = job.itemsize, width = job.width, across = count_of(width, job.columns)
    cdef npy_intp height = count_of(job.length, job.parts), task, column, count, row, last, rows, ready, lanes, k
    cdef double folded[BLOCK_DOUBLES]
    cdef char* terms = NULL
    cdef char* out
    for task in range(first, end):
        column, task = task % across * job.columns, task // across
        count, out = min(job.columns, width - column), job.out + (task * width + column) * size
        row = task // job.parts * job.length + task % job.parts * height
        last, lanes, ready = min(row + height, (task // job.parts + 1) * job.length), 0, 0
        while row < last:
            rows = min(job.rows, last - row)
            if not ready:
                ready = min(BLOCK_BYTES // (count * size) if count == width else 1, last - row)
                terms = fetch(plan, row * width + column, ready * count, scratch)
            if not lanes:
                lanes = rows
                start(job, <char*>folded if lanes > 1 else out, terms, size, rows * count)
            combine(job, <char*>folded if lanes > 1 else out, size, terms, size, rows * count)
            row, ready, terms = row + rows, ready - rows, terms + rows * count * size
        if lanes > 1:
            while lanes > 1:
                k, lanes = lanes // 2, lanes - lanes // 2
                combine(job, <char*>folded, size, <char*>folded + lanes * count * size, size, k * count)
            memcpy(out, folded, count * size)


cdef ndarray folded(Plan* plan, Folding* job, int ndim, npy_intp* whole):
    """The results in the shape `whole`, or if there are several parts as (outer, parts, width)."""
    cdef npy_intp shape[3]
    cdef npy_intp outer = plan.size // (job.length * job.width), tasks
    cdef Tasks work
    plan.block, plan.context, job.parts = BLOCK_BYTES // plan.itemsize, job, 1
    if job.width > 1:
        job.columns = count_of(job.width, count_of(job.width, BLOCK_BYTES // job.itemsize))
        job.rows = 1 if job.width >= WIDE or job.length <= LONG else BLOCK_BYTES // job.itemsize // job.width
        tasks = outer * count_of(job.width, job.columns)
        is_single = job.kernel.type_num in (cnp.NPY_FLOAT, cnp.NPY_CFLOAT)
        if job.length > LONG and (tasks < ENOUGH_TASKS // 8 or job.rows > 1 or is_single):
            job.parts = count_of(job.length, STAGE * job.rows)
            job.parts = count_of(job.length, count_of(job.length, job.parts))  # so that none is empty
        work, tasks = fold_columns, tasks * job.parts
    elif job.length <= plan.block:
        job.rows = plan.block // job.length
        work, tasks = fold_short_rows, count_of(outer, job.rows)
    else:
        while outer * job.parts < ENOUGH_TASKS and job.length // job.parts > 8 * plan.block:
            job.parts *= 2
        work, tasks = fold_long_rows, outer * job.parts
    shape[0], shape[1], shape[2] = outer, job.parts, job.width
    if job.parts > 1:
        ndim, whole = 3, shape
    cdef ndarray out = empty(ndim, whole, job.kernel.type_num, outer * job.parts * job.width * job.itemsize)
    job.out = cnp.PyArray_BYTES(out)
    plan.cost += 1
    run_tasks(plan, work, tasks, True)
    return out


cdef ndarray joined(Kernels kernels, Folding* job, ndarray parts):
    if job.width > 1:
        return reduced(kernels, parts, (1,))
    cdef npy_intp k, step = job.itemsize
    while step < job.parts * job.itemsize:
        for k in range(cnp.PyArray_NBYTES(parts) // (2 * step)):
            combine(job, job.out + 2 * k * step, 0, job.out + (2 * k + 1) * step, 0, 1)
        step *= 2
    return (<object>parts)[:, 0].copy()


cdef bint follow_memory(Plan* plan, int* order) noexcept:
    """Sort the axes as the first operand of full size has them. Returns whether that has moved any."""
    cdef npy_intp* strides
    cdef int k, axis, other, spanned
    cdef bint has_moved = False
    for axis in range(plan.ndim):
        order[axis] = axis
    for k in range(plan.slots):
        strides, spanned = plan.slot[k].strides, 0
        for axis in range(plan.ndim if plan.slot[k].data else 0):
            spanned += strides[axis] != 0 or plan.shape[axis] == 1
        if spanned == plan.ndim:
            for axis in range(plan.ndim):
                for other in range(axis + 1, plan.ndim):
                    if strides[axis] and abs(strides[other]) > abs(strides[axis]):
                        exchange(plan, axis, other)
                        order[axis], order[other], has_moved = order[other], order[axis], True
            break
    return has_moved


cdef object reduced(Kernels kernels, object source, tuple axes):
    cdef Layout operand
    cdef PyObject* root = <PyObject*>source
    cdef Expression expression
    cdef Plan plan
    cdef Folding job
    cdef int order[DIMS]
    cdef npy_intp shape[DIMS]
    cdef int axis, slot, ndim = 0, asked = 0, mask = 0
    cdef bint has_run = False
    if not describe(&operand, source) or not operand.size:
        return None
    job.kernel, job.is_sum, job.flat = &kernels.by_type[operand.type_num], kernels.name == "add", NULL
    if not job.kernel.loop or job.kernel.type_num != operand.type_num:
        return None
    for axis in axes:
        asked |= 1 << axis
        mask |= (operand.shape[axis] > 1) << axis
    if not mask:
        return None

    begin(&plan, operand.ndim, operand.shape)
    collect(&expression, &root, 1)
    running = None
    if expression.count:
        choose_stored(&expression, True)
        running = add_expression(&plan, &expression, SCRATCH)
        slot = (<Pending>source).slot
    else:
        describe(&operand, source)  # another thread may have computed it
        slot = add_memory(&plan, &operand)
    if plan.slot[slot].data:
        add_step(&plan, copying(operand.type_num), &slot, SCRATCH, 1)
    cdef bint is_last = not follow_memory(&plan, order)

    # The innermost run of reduced axes goes first.
    job.itemsize, job.length, job.width, axis = job.kernel.itemsize, 1, 1, operand.ndim - 1
    memcpy(shape, plan.shape, sizeof(shape))
    while not mask >> order[axis] & 1:
        job.width, axis = job.width * shape[axis], axis - 1
    while axis >= 0 and (mask >> order[axis] & 1 or shape[axis] == 1):
        job.length, shape[axis], mask, axis = job.length * shape[axis], 1, mask & ~(1 << order[axis]), axis - 1
    is_last = is_last and not mask
    for axis in range(operand.ndim):
        if not (is_last and asked >> axis & 1):
            shape[ndim], ndim = shape[axis], ndim + 1
    join_axes(&plan)
    if running is None and plan.ndim == 1 and plan.slot[slot].strides[0] == job.itemsize:
        job.flat = plan.slot[slot].data
    try:
        out = folded(&plan, &job, ndim, shape)
        has_run = True
    finally:
        if running is not None:
            finish(running, has_run)

    if job.parts > 1:
        out = joined(kernels, &job, out).reshape([shape[axis] for axis in range(ndim)])
    if is_last:
        return out
    in_memory = [order[axis] for axis in range(ndim)]
    out = out.transpose([in_memory.index(axis) for axis in range(ndim)])
    return reduced(kernels, out, axes) if mask else copied(out.squeeze(axes))


def reduce(Kernels kernels not None, ndarray x not None, tuple axes):
    return reduced(kernels, x, axes)
