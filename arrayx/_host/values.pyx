"""Element-wise work on host memory: at once, put off where nobody can tell, or straight into the target of a write.

One rule keeps waiting invisible: before memory changes, or reaches other code, `finish_readers` computes what reads it.
The interpreter's lock guards all state. Threads that need the same value each compute it, and the first result stays.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcpy

from arrayx._host.buffers cimport empty
from arrayx._host.plans cimport STEPS, Plan, add_memory, add_step, begin, copying, run

from arrayx._base.errors import is_strict
from arrayx._memory.exposure import is_exposed, lent

cnp.import_array()
cnp.import_umath()


cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_getfperr()
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1
    Py_ssize_t Py_REFCNT(void*)

cdef enum:
    MOST_HELD = 12  # pending arrays. Each may keep its operands alive, and every write looks at all
    MOST_BYTES = 1 << 28  # a larger result is allocated at the call, where a lack of memory belongs
    MOST_ORPHANED = 1 << 20  # bytes that only one expression keeps alive, besides the size of its result

cdef list held = []  # oldest first


@cython.final
@cython.no_gc  # it can be in no cycle
@cython.freelist(32)
cdef class Pending:
    def __dealloc__(self):
        forget_operands(self)


cdef inline bint waits(object source) noexcept:
    return type(source) is Pending and (<Pending>source).value is None


cdef inline ndarray memory_of(object source):
    return (<Pending>source).value if type(source) is Pending else <ndarray>source


cdef void forget_operands(Pending pending) noexcept:
    if type(pending.first) is Pending:
        (<Pending>pending.first).readers -= 1
    if type(pending.second) is Pending:
        (<Pending>pending.second).readers -= 1
    first, second, pending.first, pending.second = pending.first, pending.second, None, None
    del first, second  # only now may a finaliser run


cdef void let_go(Pending pending) noexcept:
    cdef Py_ssize_t k
    if pending.is_held:
        pending.is_held = False
        for k in range(len(held) - 1, -1, -1):
            if held[k] is pending:
                del held[k]
                break


cdef bint describe(Operand* operand, object source) noexcept:
    cdef ndarray memory
    cdef Pending pending
    if waits(source):
        pending = <Pending>source
        operand.source, operand.type_num = <void*>source, pending.type_num
        operand.ndim, operand.shape, operand.size = pending.ndim, pending.shape, pending.size
        return True
    memory = memory_of(source)
    operand.source, operand.type_num = <void*>memory, cnp.PyArray_TYPE(memory)
    operand.ndim, operand.shape, operand.size = cnp.PyArray_NDIM(memory), cnp.PyArray_DIMS(memory), 1
    cdef int axis
    for axis in range(operand.ndim):
        operand.size *= operand.shape[axis]
    if operand.ndim > DIMS or not copying(operand.type_num) or not cnp.PyArray_ISBEHAVED_RO(memory):
        return False
    if not operand.ndim:  # no later write can reach it
        operand.source = NULL
        memcpy(operand.number, cnp.PyArray_DATA(memory), cnp.PyArray_ITEMSIZE(memory))
    return True


# Which memory is read


cdef struct Extent:
    char* low
    char* high


cdef Extent extent_of(ndarray memory) noexcept:
    cdef Extent extent = Extent(cnp.PyArray_BYTES(memory), cnp.PyArray_BYTES(memory) + cnp.PyArray_ITEMSIZE(memory))
    cdef npy_intp reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(memory)):
        reach = max(cnp.PyArray_DIM(memory, axis) - 1, 0) * cnp.PyArray_STRIDE(memory, axis)
        if reach < 0:
            extent.low += reach
        else:
            extent.high += reach
    return extent


cdef bint is_same_place(ndarray a, ndarray b) noexcept:
    cdef int axis
    if cnp.PyArray_DATA(a) != cnp.PyArray_DATA(b) or cnp.PyArray_NDIM(a) != cnp.PyArray_NDIM(b):
        return False
    for axis in range(cnp.PyArray_NDIM(a)):
        if cnp.PyArray_DIM(a, axis) != cnp.PyArray_DIM(b, axis):
            return False
        if cnp.PyArray_STRIDE(a, axis) != cnp.PyArray_STRIDE(b, axis):
            return False
    return cnp.PyArray_ITEMSIZE(a) == cnp.PyArray_ITEMSIZE(b)


cdef bint reads(object source, Extent extent, ndarray harmless) noexcept:
    """Whether a value may read memory in an extent, other than each element of `harmless` for its own place."""
    if source is None:
        return False
    if waits(source):
        return reads((<Pending>source).first, extent, harmless) or reads((<Pending>source).second, extent, harmless)
    cdef ndarray memory = memory_of(source)
    cdef Extent own = extent_of(memory)
    if own.high <= extent.low or extent.high <= own.low:
        return False
    return harmless is None or not is_same_place(memory, harmless)


cdef int finish_others(ndarray memory, object spared) except -1:
    cdef Extent extent = extent_of(memory)
    for pending in held.copy():
        if pending is not spared and waits(pending) and reads(pending, extent, None):
            computed(pending)
    return 0


cpdef finish_readers(ndarray memory):
    """Compute every pending array that reads this memory."""
    if held:
        finish_others(memory, None)


def finish_all():
    while held:
        computed(held[0])


cdef bint is_ours_alone(Operand* operand) except -1:
    if not operand or not operand.source or type(<object>operand.source) is Pending:
        return True
    cdef PyObject* base = cnp.PyArray_BASE(<ndarray>operand.source)
    if not lent and (not base or (type(<object>base) is ndarray and not cnp.PyArray_BASE(<ndarray>base))):
        return True
    return not is_exposed(<object>operand.source)


cdef npy_intp orphaned_bytes(PyObject* source) noexcept:
    """How much of the memory that an expression reads NumPy would have freed. A wrong count only costs time or room."""
    cdef PyObject* base
    if source == <PyObject*>None or Py_REFCNT(source) > 1:
        return 0
    if type(<object>source) is Pending:
        return orphaned_below(source)
    base = cnp.PyArray_BASE(<ndarray>source)
    return orphaned_bytes(base) if base and cnp.PyArray_Check(<object>base) else cnp.PyArray_NBYTES(<ndarray>source)


cdef npy_intp orphaned_below(PyObject* pending) noexcept:
    if (<Pending>pending).value is not None:
        return orphaned_bytes(<PyObject*>(<Pending>pending).value)
    return orphaned_bytes(<PyObject*>(<Pending>pending).first) + orphaned_bytes(<PyObject*>(<Pending>pending).second)


cdef bint dies_large(Operand* operand) noexcept:
    """Whether waiting would keep much memory alive that is about to be freed."""
    if not (operand and operand.source and operand.is_temporary and type(<object>operand.source) is ndarray):
        return False
    cdef PyObject* base = cnp.PyArray_BASE(<ndarray>operand.source)
    if base and orphaned_bytes(base) == 0:
        return False
    return cnp.PyArray_NBYTES(<ndarray>operand.source) >= MOST_ORPHANED


# Running


cdef inline int add_array(Plan* plan, ndarray memory) noexcept:
    return add_memory(
        plan, cnp.PyArray_BYTES(memory), cnp.PyArray_NDIM(memory), cnp.PyArray_DIMS(memory), cnp.PyArray_STRIDES(memory)
    )


cdef int add_source(Plan* plan, object source, double* number, list alive, int result) except -1:
    """The slot of a value. A pending one is computed into the slot `result`, or if that is negative into scratch."""
    if source is None:
        return add_memory(plan, <char*>number, 0, NULL, NULL)
    if alive is not None:
        alive.append(source)  # another thread may finish it, and drop its operands
    if not waits(source):
        return add_array(plan, memory_of(source))
    cdef Pending pending = <Pending>source
    cdef int first = add_source(plan, pending.first, pending.numbers[0], alive, -1), second = -1
    if pending.kernel.arity == 2:
        second = add_source(plan, pending.second, pending.numbers[1], alive, -1)
    return add_step(plan, pending.kernel, first, second, result)


cdef inline object source_of(Operand* operand):
    return <object>operand.source if operand and operand.source else None


cdef int store_shared(object source) except -1:
    """Compute the parts of an expression that something else needs too. The rest will live in scratch."""
    if waits(source):
        if (<Pending>source).is_held or (<Pending>source).readers > 1:
            computed(source)
        else:
            store_shared((<Pending>source).first)
            store_shared((<Pending>source).second)
    return 0


cdef ndarray computed(Pending pending):
    cdef Plan plan
    cdef ndarray value
    if pending.value is None:
        store_shared(pending.first)
        store_shared(pending.second)
        value = empty(pending.ndim, pending.shape, pending.type_num, pending.size * pending.kernel.itemsize)
        alive = []
        if pending.value is None:
            begin(&plan, pending.ndim, pending.shape)
            add_source(&plan, pending, NULL, alive, add_array(&plan, value))
            run(&plan, True)
        if pending.value is None:
            pending.value = value
            let_go(pending)
            forget_operands(pending)
    return pending.value


cdef int run_step(ndarray target, Kernels kernels, Kernel* kernel, Operand* a, Operand* b, bint warns) except -1:
    """One kernel into the target, with the steps of its pending operands."""
    cdef Plan plan
    cdef int first, second = -1, errors
    x, y = source_of(a), source_of(b)
    alive = [] if type(x) is Pending or type(y) is Pending else None
    begin(&plan, cnp.PyArray_NDIM(target), cnp.PyArray_DIMS(target))
    first = add_source(&plan, x, a.number, alive, -1)
    if b:
        second = add_source(&plan, y, b.number, alive, -1)
    cdef int slot = add_step(&plan, kernel, first, second, add_array(&plan, target))
    if plan.size == 1:  # as NumPy has it, which decides how a complex product rounds
        plan.slot[slot].strides[0] = kernel.itemsize
    if warns and plan.size < WORTH_WAITING:
        PyUFunc_getfperr()  # which clears them
        run(&plan, False)
        errors = PyUFunc_getfperr()
        if errors:
            PyUFunc_GiveFloatingpointErrors(kernels.name, errors)
    else:
        run(&plan, True)
    return 0


cdef int steps_of(Operand* operand, npy_intp size, npy_intp itemsize, bint may_wait) except -1:
    """How many steps an operand brings along. One that should not join an expression of this size is computed."""
    if not operand or not operand.source or not waits(<object>operand.source):
        return 0
    cdef Pending pending = <Pending>operand.source
    if pending.size == size and (may_wait or operand.is_temporary) and 2 * pending.steps < STEPS - 2:
        if orphaned_below(<PyObject*>pending) <= size * itemsize + size * itemsize // 2 + MOST_ORPHANED:
            return pending.steps
    computed(pending)
    return 0


cdef bint runs_backward(Operand* operand) noexcept:
    cdef int axis
    if operand and operand.source and type(<object>operand.source) is ndarray:
        for axis in range(operand.ndim):
            if cnp.PyArray_STRIDE(<ndarray>operand.source, axis) < 0:
                return True
    return False


cdef object evaluate(Kernels kernels, Kernel* kernel, Operand* a, Operand* b, bint may_wait, bint warns):
    cdef npy_intp shape[DIMS]
    cdef npy_intp m, n, size = 1
    cdef double estimate = 1
    cdef int axis, steps, ndim = max(a.ndim, b.ndim if b else 0)
    for axis in range(-ndim, 0):
        m = a.shape[a.ndim + axis] if a.ndim + axis >= 0 else 1
        n = b.shape[b.ndim + axis] if b and b.ndim + axis >= 0 else 1
        shape[ndim + axis] = n if m == 1 else m
        estimate *= max(shape[ndim + axis], 1)
        if (m != n and m != 1 and n != 1) or estimate > 1e15:
            return None
        size *= shape[ndim + axis]
    if not kernel.is_exact and (runs_backward(a) or runs_backward(b)):
        return None
    if size >= WORTH_WAITING and warns and is_strict():
        return None
    may_wait = may_wait and WORTH_WAITING <= size <= MOST_BYTES // kernel.itemsize
    may_wait = may_wait and is_ours_alone(a) and is_ours_alone(b) and not (dies_large(a) or dies_large(b))
    steps = 1 + steps_of(a, size, kernel.itemsize, may_wait) + steps_of(b, size, kernel.itemsize, may_wait)
    if may_wait:
        return put_off(kernels, kernel, a, b, ndim, shape, size, steps)
    cdef ndarray value = empty(ndim, shape, kernel.type_num, size * kernel.itemsize)
    if steps > 1:
        store_parts(source_of(a))
        store_parts(source_of(b))
    run_step(value, kernels, kernel, a, b, warns)
    return value


cdef int store_parts(object source) except -1:
    if waits(source):
        store_shared((<Pending>source).first)
        store_shared((<Pending>source).second)
    return 0


cdef Pending put_off(
    Kernels kernels, Kernel* kernel, Operand* a, Operand* b, int ndim, npy_intp* shape, npy_intp size, int steps
):
    cdef Pending pending = Pending.__new__(Pending)
    pending.kernels, pending.kernel, pending.type_num = kernels, kernel, kernel.type_num
    pending.ndim, pending.size, pending.steps, pending.is_held = ndim, size, steps, True
    memcpy(pending.shape, shape, ndim * sizeof(npy_intp))
    pending.first, pending.second = source_of(a), source_of(b)
    if pending.first is None:
        memcpy(pending.numbers[0], a.number, sizeof(a.number))
    elif type(pending.first) is Pending:
        (<Pending>pending.first).readers += 1
    if b and pending.second is None:
        memcpy(pending.numbers[1], b.number, sizeof(b.number))
    elif type(pending.second) is Pending:
        (<Pending>pending.second).readers += 1
    held.append(pending)
    if len(held) > MOST_HELD:
        computed(held[0])
    return pending


cdef bint has_distinct_elements(ndarray memory) noexcept:
    """True for all that slicing and transposing give, unless their axes interleave."""
    cdef int axis, other
    cdef npy_intp stride, inner
    for axis in range(cnp.PyArray_NDIM(memory)):
        stride, inner = abs(cnp.PyArray_STRIDE(memory, axis)), cnp.PyArray_ITEMSIZE(memory)
        if cnp.PyArray_DIM(memory, axis) > 1:
            for other in range(cnp.PyArray_NDIM(memory)):
                if other != axis and abs(cnp.PyArray_STRIDE(memory, other)) <= stride:
                    inner += (cnp.PyArray_DIM(memory, other) - 1) * abs(cnp.PyArray_STRIDE(memory, other))
            if stride < inner:
                return False
    return True


cdef bint store(ndarray target, Kernels kernels, Operand* source, bint warns) except -1:
    cdef Operand own, copy = source[0]
    cdef Kernel* kernel
    cdef int axis
    if not describe(&own, target) or own.type_num != source.type_num or source.ndim > own.ndim:
        return False
    kernel = copying(own.type_num) if kernels is None else &kernels.by_type[own.type_num]
    if not (kernel.loop and kernel.type_num == own.type_num and cnp.PyArray_ISWRITEABLE(target)):
        return False
    for axis in range(1, source.ndim + 1):
        if source.shape[source.ndim - axis] not in (1, own.shape[own.ndim - axis]):
            return False
    if not kernel.is_exact and (runs_backward(&own) or runs_backward(source)):
        return False
    if not has_distinct_elements(target) or (own.size >= WORTH_WAITING and warns and is_strict()):
        return False

    cdef Extent extent = extent_of(target)
    value = source_of(source)
    if held:
        finish_others(target, value)
    store_parts(value)
    if waits(value) and not (source.is_temporary and source.size == own.size and not (<Pending>value).readers):
        computed(value)
    if waits(value) and reads(value, extent, target if kernels is None and source.ndim == own.ndim else None):
        computed(value)
    if value is not None and not waits(value):
        value = memory_of(value)
        if kernels is None and is_same_place(value, target):
            return True
        if reads(value, extent, target):
            value = cnp.PyArray_NewCopy(value, cnp.NPY_CORDER)
        copy.source = <void*>value

    if kernels is not None:
        run_step(target, kernels, kernel, &own, &copy, warns)
    elif waits(value):
        write_through(target, value, reads(value, extent, None))
    else:
        run_step(target, None, kernel, &copy, NULL, False)
    return True


cdef int write_through(ndarray target, Pending pending, bint overwrites_operand) except -1:
    cdef Plan plan
    alive = []
    begin(&plan, cnp.PyArray_NDIM(target), cnp.PyArray_DIMS(target))
    cdef int slot = add_array(&plan, target)
    if pending.kernel.is_exact or cnp.PyArray_IS_C_CONTIGUOUS(target):
        add_source(&plan, pending, NULL, alive, slot)
    else:
        add_step(&plan, copying(pending.type_num), add_source(&plan, pending, NULL, alive, -1), -1, slot)
    run(&plan, not overwrites_operand)
    if overwrites_operand:  # should it be needed again, the target has it
        pending.kernel, pending.steps = copying(pending.type_num), 1
        forget_operands(pending)
        pending.first = target
    return 0
