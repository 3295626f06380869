"""One element-wise operation on host memory: at once, put off, or straight into the target of a write."""

cimport numpy as cnp
from cpython.ref cimport Py_XINCREF
from libc.string cimport memcpy

from arrayx._host.buffers cimport SMALLEST, empty
from arrayx._host.kernels cimport ARITY, copying
from arrayx._host.pending cimport (
    LONGEST,
    Expression,
    Extent,
    Pending,
    add_expression,
    choose_stored,
    collect,
    computed,
    enter,
    extent_of,
    finish,
    finish_others,
    is_same_place,
    reads,
    redirect,
    waits,
)
from arrayx._host.plans cimport DIMS, SCRATCH, Plan, add_array, add_number, add_step, begin, run

from arrayx._base.errors import is_strict
from arrayx._memory.exposure import is_exposed, lent

cnp.import_array()
cnp.import_umath()


cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_getfperr()
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1

cdef enum:
    MOST_BYTES = 1 << 28  # a larger result is allocated at the call, where a lack of memory belongs

cdef double BEYOND_ANY_MEMORY = 2.0**44  # bytes
cdef dict outside = lent


cdef bint describe(Operand* operand, object source) noexcept:
    cdef Pending pending
    if waits(source):
        pending = <Pending>source
        operand.source, operand.type_num = <PyObject*>source, pending.type_num
        operand.ndim, operand.shape, operand.size = pending.ndim, pending.shape, pending.size
        return True
    cdef ndarray memory = (<Pending>source).value if type(source) is Pending else <ndarray>source
    cdef int axis
    operand.source, operand.type_num = <PyObject*>memory, cnp.PyArray_TYPE(memory)
    operand.ndim, operand.shape, operand.size = cnp.PyArray_NDIM(memory), cnp.PyArray_DIMS(memory), 1
    for axis in range(operand.ndim):
        operand.size *= operand.shape[axis]
    if operand.ndim > DIMS or not copying(operand.type_num) or not cnp.PyArray_ISBEHAVED_RO(memory):
        return False
    if not operand.ndim:  # no later write can reach it
        operand.source = NULL
        memcpy(operand.number, cnp.PyArray_DATA(memory), cnp.PyArray_ITEMSIZE(memory))
    return True


cdef bint is_ours_alone(ndarray memory) except -1:
    cdef PyObject* base = cnp.PyArray_BASE(memory)
    if not outside and (not base or (type(<object>base) is ndarray and not cnp.PyArray_BASE(<ndarray>base))):
        return True
    return not is_exposed(memory)


cdef inline ndarray memory_of(Operand* operand):
    """None for a number, or a value that still waits."""
    if not operand.source:
        return None
    return (<Pending>operand.source).value if type(<object>operand.source) is Pending else <ndarray>operand.source


cdef inline bint is_waiting(Operand* operand) noexcept:
    return operand.source != NULL and waits(<object>operand.source)


cdef bint runs_backward(Operand* operand) noexcept:
    cdef ndarray memory = memory_of(operand)
    cdef int axis
    for axis in range(0 if memory is None else operand.ndim):
        if cnp.PyArray_STRIDE(memory, axis) < 0:
            return True
    return False


cdef int run_step(
    Plan* plan, Expression* expression, ndarray target, Kernels kernels, Kernel* kernel, Operand* operands, int how
) except -1:
    """One kernel into the target, after the steps of its pending operands."""
    cdef int slots[ARITY]
    cdef int k, errors
    cdef bint has_run = False
    begin(plan, cnp.PyArray_NDIM(target), cnp.PyArray_DIMS(target))
    running = add_expression(plan, expression, SCRATCH) if expression.count else None
    for k in range(kernel.arity):
        if not operands[k].source:
            slots[k] = add_number(plan, operands[k].number)
        else:
            memory = memory_of(&operands[k])
            slots[k] = (<Pending>operands[k].source).slot if memory is None else add_array(plan, memory)
    k = add_step(plan, kernel, slots, add_array(plan, target), 0)
    if plan.size == 1:  # as NumPy has it, which decides how a complex product rounds
        plan.slot[k].strides[0] = kernel.itemsize
    if running is not None:
        try:
            run(plan, True)
            has_run = True
        finally:
            finish(running, has_run)
    elif how & WARNS and plan.size < WORTH_WAITING and not cnp.PyTypeNum_ISBOOL(kernel.type_num):
        PyUFunc_getfperr()  # which clears them
        run(plan, False)
        errors = PyUFunc_getfperr()
        if errors:
            PyUFunc_GiveFloatingpointErrors(kernels.name.encode(), errors)
    else:
        run(plan, True)
    return 0


cdef object evaluate(Kernels kernels, Kernel* kernel, Operand* operands, int how):
    cdef npy_intp shape[DIMS]
    cdef npy_intp length, size = 1
    cdef double nbytes = kernel.itemsize
    cdef int axis, k, ndim = 0, steps = 0
    for k in range(kernel.arity):
        ndim = max(ndim, operands[k].ndim)
        if not kernel.is_exact and runs_backward(&operands[k]):
            return None
    for axis in range(-ndim, 0):
        shape[ndim + axis] = 1
        for k in range(kernel.arity):
            length = operands[k].shape[operands[k].ndim + axis] if operands[k].ndim + axis >= 0 else 1
            if length != 1:
                if shape[ndim + axis] not in (1, length):
                    return None
                shape[ndim + axis] = length
        nbytes *= max(shape[ndim + axis], 1)
        if nbytes > BEYOND_ANY_MEMORY:
            return None
        size *= shape[ndim + axis]
    if size >= WORTH_WAITING and how & WARNS and is_strict():
        return None

    cdef bint may_wait = how & MAY_WAIT and size >= WORTH_WAITING and (how & MAY_EXCEED_MEMORY or nbytes <= MOST_BYTES)
    cdef PyObject* sources[ARITY]
    for k in range(kernel.arity):
        if is_waiting(&operands[k]) and operands[k].size != size:
            computed(<Pending>operands[k].source)
        if may_wait and operands[k].source and not is_waiting(&operands[k]):
            may_wait = is_ours_alone(memory_of(&operands[k]))
    if may_wait:
        return put_off(kernels, kernel, operands, ndim, shape, size)

    cdef ndarray value = empty(ndim, shape, kernel.type_num, size * kernel.itemsize)
    cdef Expression expression
    cdef Plan plan
    for k in range(kernel.arity):
        sources[k] = operands[k].source
        if is_waiting(&operands[k]):
            steps += (<Pending>sources[k]).steps
            if steps > LONGEST:
                computed(<Pending>sources[k])
    expression.count = 0
    if steps:
        collect(&expression, sources, kernel.arity)
        choose_stored(&expression, True)
    run_step(&plan, &expression, value, kernels, kernel, operands, how)
    return value


cdef Pending put_off(Kernels kernels, Kernel* kernel, Operand* operands, int ndim, npy_intp* shape, npy_intp size):
    cdef Pending pending = Pending.__new__(Pending)
    cdef int k
    pending.kernels, pending.kernel, pending.type_num = kernels, kernel, kernel.type_num
    pending.ndim, pending.size, pending.is_held = ndim, size, True
    memcpy(pending.shape, shape, ndim * sizeof(npy_intp))
    for k in range(kernel.arity):
        if not operands[k].source:
            memcpy(pending.numbers[k], operands[k].number, sizeof(operands[k].number))
        else:
            memory = memory_of(&operands[k])
            pending.operands[k] = operands[k].source if memory is None else <PyObject*>memory
            Py_XINCREF(pending.operands[k])
    memory = None
    enter(pending)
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


cdef bint store(ndarray target, Kernels kernels, Operand* source, int how) except -1:
    cdef Operand operands[2]
    cdef Operand* own = &operands[0]
    cdef Kernel* kernel
    cdef int axis
    if not describe(own, target) or own.type_num != source.type_num or source.ndim > own.ndim:
        return False
    kernel = copying(own.type_num) if kernels is None else &kernels.by_type[own.type_num]
    if not (kernel.loop and kernel.type_num == own.type_num and cnp.PyArray_ISWRITEABLE(target)):
        return False
    for axis in range(1, source.ndim + 1):
        if source.shape[source.ndim - axis] not in (1, own.shape[own.ndim - axis]):
            return False
    if not kernel.is_exact and (runs_backward(own) or runs_backward(source)):
        return False
    if not has_distinct_elements(target) or (own.size >= WORTH_WAITING and how & WARNS and is_strict()):
        return False

    cdef Extent extent = extent_of(target), other
    cdef Expression expression
    cdef Plan plan
    cdef Pending pending = <Pending>source.source if is_waiting(source) else None
    cdef bint overwrites = False
    finish_others(target, pending)
    expression.count, operands[1] = 0, source[0]
    if pending is not None:
        collect(&expression, &source.source, 1)
        if source.size != own.size or source.ndim != own.ndim or reads(&expression, extent, target):
            computed(pending)
            expression.count = 0
    if expression.count:
        overwrites = reads(&expression, extent, None)
        choose_stored(&expression, not overwrites)
        if not pending.readers and (kernels is None or not overwrites):
            pending.is_stored = not how & IS_TEMPORARY
        if kernels is None and not pending.is_stored:
            write_through(&plan, &expression, target, pending, overwrites)
            return True
    elif source.source:
        memory = memory_of(source)
        if kernels is None and is_same_place(memory, target):
            return True
        other = extent_of(memory)
        if other.low < extent.high and extent.low < other.high and not is_same_place(memory, target):
            memory = cnp.PyArray_NewCopy(memory, cnp.NPY_CORDER)
        operands[1].source = <PyObject*>memory
    if kernels is None:
        run_step(&plan, &expression, target, None, kernel, &operands[1], 0)
    else:
        run_step(&plan, &expression, target, kernels, kernel, operands, how)
    return True


cdef int write_through(Plan* plan, Expression* expression, ndarray target, Pending pending, bint overwrites) except -1:
    cdef bint has_run = False, is_direct = pending.kernel.is_exact or cnp.PyArray_IS_C_CONTIGUOUS(target)
    begin(plan, cnp.PyArray_NDIM(target), cnp.PyArray_DIMS(target))
    cdef int slot = add_array(plan, target)
    running = add_expression(plan, expression, slot if is_direct else SCRATCH)
    if not is_direct:
        add_step(plan, copying(pending.type_num), &pending.slot, slot, 0)
    try:
        run(plan, not overwrites)
        has_run = True
        if overwrites:
            redirect(pending, target)
    finally:
        finish(running, has_run)
    return 0


cpdef ndarray assign(ndarray target, ndarray source):
    """`target[...] = source`, which returns the target."""
    cdef Operand operand
    if not (describe(&operand, source) and store(target, None, &operand, 0)):
        finish_others(target, None)
        target[...] = source
    return target


cpdef ndarray copied(ndarray source):
    """A C-ordered copy, which XLA can read in place."""
    cdef npy_intp nbytes = cnp.PyArray_NBYTES(source)
    if nbytes < SMALLEST:
        return cnp.PyArray_NewCopy(source, cnp.NPY_CORDER)
    return assign(empty(cnp.PyArray_NDIM(source), cnp.PyArray_DIMS(source), cnp.PyArray_TYPE(source), nbytes), source)
