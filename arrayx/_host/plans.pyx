"""Running inner loops over an index space, block by block, so that intermediates stay in the cache."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from arrayx._host cimport threads
from arrayx._host.layouts cimport describe
from arrayx._host.platform cimport ax_add, ax_load

from arrayx._base.errors import Underflows


cdef extern from "<fenv.h>" nogil:
    int FE_UNDERFLOW
    int fetestexcept(int)
    int feclearexcept(int)

cdef enum:
    SHARE = 8192  # elements that a thread takes at a time, at least
    SHARES = 64  # and with more than so many of those, a part of all, so that each streams through memory
    WORTH_A_THREAD = 30000  # additions
    SHORT_ROW = 12  # elements, below which starting a loop costs more than striding across rows
    TILE_ROWS = 16  # elements of a transposed operand that are used from each line of the cache

cdef int64_t watchers = 0, underflows = 0


cdef void begin(Plan* plan, int ndim, npy_intp* shape) noexcept:
    cdef int axis
    plan.ndim, plan.size, plan.itemsize, plan.shape[0] = max(ndim, 1), 1, 1, 1
    plan.slots = plan.steps = plan.scratches = plan.cost = 0
    for axis in range(ndim):
        plan.shape[axis] = shape[axis]
        plan.size *= shape[axis]


cdef int add_number(Plan* plan, void* number) noexcept:
    cdef Slot* slot = &plan.slot[plan.slots]
    cdef int axis
    slot.data = <char*>number
    for axis in range(DIMS):
        slot.strides[axis] = 0
    plan.slots += 1
    return plan.slots - 1


cdef int add_memory(Plan* plan, Layout* layout) noexcept:
    cdef int axis, k = add_number(plan, layout.data)
    for axis in range(max(layout.ndim - plan.ndim, 0), layout.ndim):
        if layout.shape[axis] != 1:
            plan.slot[k].strides[axis + plan.ndim - layout.ndim] = layout.strides[axis]
    return k


cdef int add_array(Plan* plan, ndarray memory) noexcept:
    cdef Layout layout
    describe(&layout, memory)
    return add_memory(plan, &layout)


cdef int add_scratch(Plan* plan, int itemsize, int uses, int which) noexcept:
    if which < 0:
        which = 0
        while which < plan.scratches and not plan.is_spare[which]:
            which += 1
    cdef Slot* slot = &plan.slot[plan.slots]
    slot.data, slot.scratch, slot.itemsize, slot.uses, plan.is_spare[which] = NULL, which, itemsize, uses, False
    plan.slots, plan.scratches = plan.slots + 1, max(plan.scratches, which + 1)
    return plan.slots - 1


cdef int add_step(Plan* plan, Kernel* kernel, int* operands, int result, int uses) noexcept:
    cdef PlanStep* step = &plan.step[plan.steps]
    cdef Slot* slot
    cdef int k, overwritten = -1
    for k in range(kernel.arity):
        step.slots[k], slot = operands[k], &plan.slot[operands[k]]
        if not slot.data:
            slot.uses -= 1
            if result == SCRATCH and not slot.uses and slot.itemsize == kernel.itemsize:
                overwritten = slot.scratch
    if result == SCRATCH:
        result = add_scratch(plan, kernel.itemsize, uses, overwritten)
    for k in range(kernel.arity):
        slot = &plan.slot[operands[k]]
        if not slot.data and not slot.uses and slot.scratch != overwritten:
            plan.is_spare[slot.scratch] = True
    step.kernel, step.slots[kernel.arity] = kernel, result
    plan.steps, plan.cost, plan.itemsize = plan.steps + 1, plan.cost + kernel.cost, max(plan.itemsize, kernel.itemsize)
    return result


# The order of the axes


cdef void exchange(Plan* plan, int a, int b) noexcept:
    cdef int k
    cdef npy_intp* strides
    plan.shape[a], plan.shape[b] = plan.shape[b], plan.shape[a]
    for k in range(plan.slots if a != b else 0):
        if plan.slot[k].data:
            strides = plan.slot[k].strides
            strides[a], strides[b] = strides[b], strides[a]


cdef bint continues(Plan* plan, int outer, int inner) noexcept:
    cdef int k
    for k in range(plan.slots):
        if plan.slot[k].data and plan.slot[k].strides[outer] != plan.slot[k].strides[inner] * plan.shape[inner]:
            return False
    return True


cdef void join_axes(Plan* plan) noexcept:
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


cdef void arrange(Plan* plan) noexcept:
    """Follow the result's memory, and give a block the rows that make it large, or that a transposed operand wants."""
    cdef PlanStep* step = &plan.step[plan.steps - 1]
    cdef npy_intp* strides = plan.slot[step.slots[step.kernel.arity]].strides
    cdef int axis, other, k, last
    for axis in range(plan.ndim):
        for other in range(axis + 1, plan.ndim):
            if strides[axis] and abs(strides[other]) > abs(strides[axis]):
                exchange(plan, axis, other)
    join_axes(plan)
    last = plan.ndim - 1
    for axis in range(last - 1):
        if plan.shape[last] * plan.shape[last - 1] < 4 * SHORT_ROW and plan.shape[axis] > plan.shape[last - 1]:
            exchange(plan, axis, last - 1)
    for k in range(plan.slots if plan.size > SHARE and plan.shape[last] * TILE_ROWS > 2 * plan.block else 0):
        strides = plan.slot[k].strides
        for axis in range(last if plan.slot[k].data else 0):
            if 0 < abs(strides[axis]) < abs(strides[last]):
                exchange(plan, axis, last - 1)
                plan.tile = plan.block // min(plan.shape[last - 1], TILE_ROWS)
                return


# Running


cdef void run_block(
    Plan* plan, npy_intp* index, npy_intp rows, npy_intp count, char* scratch, char* sink
) noexcept nogil:
    """So many `rows` of `count` elements each, from an index on."""
    cdef int last = plan.ndim - 1, axis, k, s
    cdef npy_intp along[ARITY + 1]
    cdef npy_intp across[ARITY + 1]
    cdef char* data[ARITY + 1]
    cdef npy_intp length, calls
    cdef npy_intp* inner
    cdef npy_intp* outer
    cdef bint is_flat
    cdef Slot* slot
    cdef Kernel* kernel
    if watchers:
        feclearexcept(FE_UNDERFLOW)
    for s in range(plan.steps):
        kernel, is_flat = plan.step[s].kernel, True
        for k in range(kernel.arity + 1):
            slot = &plan.slot[plan.step[s].slots[k]]
            if slot.data:
                data[k], along[k], across[k] = slot.data, slot.strides[last], slot.strides[max(last - 1, 0)]
                for axis in range(last + 1):
                    data[k] += index[axis] * slot.strides[axis]
                is_flat = is_flat and across[k] == along[k] * count
            else:
                data[k] = scratch + slot.scratch * (BLOCK_BYTES + GAP)
                along[k], across[k] = slot.itemsize, slot.itemsize * count
        if sink and s == plan.steps - 1:
            data[kernel.arity] = sink
        length, calls, inner, outer = count, rows, along, across
        if is_flat or rows == 1:
            length, calls = rows * count, 1
        elif count < min(rows, SHORT_ROW) and kernel.is_exact:
            length, calls, inner, outer = rows, count, across, along
        while True:
            kernel.loop(data, &length, inner, kernel.extra)
            calls -= 1
            if not calls:
                break
            for k in range(kernel.arity + 1):
                data[k] += outer[k]
        if watchers and fetestexcept(FE_UNDERFLOW):
            ax_add(&underflows, 1)


cdef void run_range(Plan* plan, npy_intp at, npy_intp end, char* scratch, char* sink) noexcept nogil:
    cdef int last = plan.ndim - 1, axis
    cdef npy_intp index[DIMS]
    cdef npy_intp count, rows, rest, width = plan.shape[last]
    while at < end:
        rest = at
        for axis in range(last, 0, -1):
            index[axis] = rest % plan.shape[axis] if rest else 0
            rest = rest // plan.shape[axis] if rest else 0
        index[0], rest = rest, min(plan.block, end - at)
        count, rows = min(width - index[last], rest), 1
        if last and count == width:
            rows = min(rest // width, plan.shape[last - 1] - index[last - 1])
        run_block(plan, index, rows, count, scratch, sink)
        at += rows * count
        if sink:
            sink += rows * count * plan.step[plan.steps - 1].kernel.itemsize


cdef void run_shares(Plan* plan, npy_intp first, npy_intp end, char* scratch) noexcept nogil:
    run_range(plan, first * SHARE, min(end * SHARE, plan.size), scratch, NULL)


cdef inline npy_intp parts(npy_intp length, npy_intp part) noexcept nogil:
    return (length + part - 1) // part


cdef void run_tiles(Plan* plan, npy_intp first, npy_intp end, char* scratch) noexcept nogil:
    cdef int last = plan.ndim - 1, axis
    cdef npy_intp index[DIMS]
    cdef npy_intp rest, width = plan.shape[last], height = plan.shape[last - 1], rows = min(height, TILE_ROWS)
    for rest in range(first, end):
        index[last], rest = rest % parts(width, plan.tile) * plan.tile, rest // parts(width, plan.tile)
        index[last - 1], rest = rest % parts(height, rows) * rows, rest // parts(height, rows)
        for axis in range(last - 2, -1, -1):
            index[axis], rest = rest % plan.shape[axis], rest // plan.shape[axis]
        run_block(plan, index, min(rows, height - index[last - 1]), min(plan.tile, width - index[last]), scratch, NULL)


cdef void take_tasks(void* job, int64_t* next) noexcept nogil:
    """A thread that gets no memory for scratch takes none."""
    cdef Plan* plan = <Plan*>job
    cdef char* memory = <char*>malloc((plan.scratches + 1) * (BLOCK_BYTES + GAP) + GAP)
    cdef npy_intp first
    while memory:
        first = ax_add(next, plan.share)
        if first >= plan.count:
            ax_add(&plan.is_done, 1)
            break
        plan.tasks(plan, first, min(first + plan.share, plan.count), memory + GAP - <uintptr_t>memory % GAP)
    free(memory)


cdef int run_tasks(Plan* plan, Tasks tasks, npy_intp count, bint may_release_lock) except -1:
    cdef npy_intp shares = min(parts(plan.size, SHARE), count)
    cdef int helpers = min(threads.ready(), shares) if plan.size >= WORTH_A_THREAD // max(plan.cost, 1) else 1
    plan.tasks, plan.count, plan.is_done = tasks, count, 0
    plan.share = count // min(shares, SHARES * helpers)
    if may_release_lock and plan.size > SHARE:
        with nogil:
            threads.share(take_tasks, plan, helpers)
    else:
        threads.share(take_tasks, plan, helpers)
    if not plan.is_done:
        raise MemoryError
    return 0


cdef int run(Plan* plan, bint may_release_lock) except -1:
    if not plan.size:
        return 0
    plan.block, plan.tile = BLOCK_BYTES // plan.itemsize if plan.steps > 1 else SHARE, 0
    if plan.ndim > 1:
        arrange(plan)
    if not plan.scratches and plan.size <= SHARE:
        run_range(plan, 0, plan.size, NULL, NULL)
        return 0
    if not plan.tile:
        return run_tasks(plan, run_shares, parts(plan.size, SHARE), may_release_lock)
    cdef npy_intp width = plan.shape[plan.ndim - 1], height = plan.shape[plan.ndim - 2]
    cdef npy_intp tiles = parts(width, plan.tile) * parts(height, min(height, TILE_ROWS))
    return run_tasks(plan, run_tiles, plan.size // (width * height) * tiles, may_release_lock)


def noting_underflow(work):
    """The result of `work()`, and whether a kernel on any thread has meanwhile had a result too small to be normal."""
    cdef int64_t before = ax_load(&underflows) + Underflows.count
    ax_add(&watchers, 1)
    try:
        return work(), ax_load(&underflows) + Underflows.count != before
    finally:
        ax_add(&watchers, -1)
