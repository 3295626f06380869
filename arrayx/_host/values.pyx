"""One element-wise operation on host memory: at once, put off, or straight into the target of a write."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy
from numpy cimport npy_intp

from arrayx._host.buffers cimport SMALLEST, empty
from arrayx._host.kernels cimport ARITY, casting, copying
from arrayx._host.layouts cimport (
    DIMS,
    Extent,
    describe,
    extent_of,
    fresh,
    has_distinct_elements,
    is_same_place,
    ndarray_of,
    overlap,
    view_of,
)
from arrayx._host.pending cimport (
    LONGEST,
    Expression,
    Pending,
    add_expression,
    choose_stored,
    collect,
    enter,
    finish,
    finish_others,
    finish_readers,
    let_go,
    reads,
    redirect,
    waits,
)
from arrayx._host.plans cimport SCRATCH, Plan, add_memory, add_step, begin, run

from arrayx._base.errors import is_strict
from arrayx._host.exposure import is_exposed, lent

cnp.import_array()
cnp.import_umath()


cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_getfperr()
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1

cdef enum:
    MOST_BYTES = 1 << 28  # a larger result is allocated at the call, where a lack of memory belongs
    FEW_BYTES = 2048  # are copied in less time than it takes to make an ndarray

cdef double BEYOND_ANY_MEMORY = 2.0**44  # bytes
cdef dict outside = lent


cdef bint as_operand(Operand* operand, object source) noexcept:
    operand.source = <PyObject*>source
    if not describe(&operand.at, source):
        return False
    if not operand.at.ndim:  # no later write can reach it
        memcpy(operand.number, operand.at.data, operand.at.itemsize)
        operand.source, operand.at.data = NULL, <char*>operand.number
    return True


cdef bint is_ours_alone(ndarray memory) except -1:
    cdef PyObject* link = <PyObject*>memory
    while type(<object>link) is ndarray and cnp.PyArray_BASE(<ndarray>link):
        link = cnp.PyArray_BASE(<ndarray>link)
    if type(<object>link) is ndarray and not (outside and <size_t>link in outside):
        return True
    return not is_exposed(memory)


cdef inline bint is_waiting(Operand* operand) noexcept:
    """The layout of one that has been computed meanwhile is brought up to date."""
    if not operand.at.data and not waits(<object>operand.source):
        describe(&operand.at, <object>operand.source)
    return not operand.at.data


cdef bint runs_backward(Operand* operand) noexcept:
    cdef int axis
    for axis in range(operand.at.ndim if operand.at.data else 0):
        if operand.at.strides[axis] < 0:
            return True
    return False


cdef inline int run_vectors(Layout* target, Kernel* kernel, Operand* operands) noexcept:
    cdef char* data[ARITY + 1]
    cdef npy_intp strides[ARITY + 1]
    cdef int k
    for k in range(kernel.arity):
        data[k], strides[k] = operands[k].at.data, operands[k].at.strides[0] if operands[k].at.size > 1 else 0
    data[kernel.arity], strides[kernel.arity] = target.data, target.strides[0] if target.size > 1 else target.itemsize
    kernel.loop(data, &target.size, strides, kernel.extra)
    return 0


cdef int run_plan(Expression* expression, Layout* target, Kernel* kernel, Operand* operands) except -1:
    """One kernel into the target, after the steps of its pending operands."""
    cdef Plan plan
    cdef int slots[ARITY]
    cdef int k
    cdef bint has_run = False
    begin(&plan, target.ndim, target.shape)
    running = add_expression(&plan, expression, SCRATCH) if expression.count else None
    for k in range(kernel.arity):
        if is_waiting(&operands[k]):
            slots[k] = (<Pending>operands[k].source).slot
        else:
            slots[k] = add_memory(&plan, &operands[k].at)
    k = add_step(&plan, kernel, slots, add_memory(&plan, target), 0)
    if plan.size == 1:  # as NumPy has it, which decides how a complex product rounds
        plan.slot[k].strides[0] = kernel.itemsize
    try:
        run(&plan, True)
        has_run = True
    finally:
        if running is not None:
            finish(running, has_run)
    return 0


cdef int run_step(
    Expression* expression, Layout* target, Kernels kernels, Kernel* kernel, Operand* operands, int how
) except -1:
    cdef bint is_quiet = kernel.type_num == cnp.NPY_BOOL and not cnp.PyTypeNum_ISCOMPLEX(operands[0].at.type_num)
    cdef bint warns = how & WARNS and target.size < WORTH_WAITING and not is_quiet
    if warns:
        PyUFunc_getfperr()  # which clears them
    if target.ndim < 2 and 0 < target.size < WORTH_WAITING:  # a loop may read a repeated operand before it counts
        run_vectors(target, kernel, operands)
    else:
        run_plan(expression, target, kernel, operands)
    cdef int errors = PyUFunc_getfperr() if warns else 0
    return PyUFunc_GiveFloatingpointErrors(kernels.name.encode(), errors) if errors else 0


cdef object evaluate(Kernels kernels, Kernel* kernel, Operand* operands, int how):
    cdef npy_intp shape[DIMS]
    cdef npy_intp length, size = 1
    cdef double nbytes = kernel.itemsize
    cdef Layout* at
    cdef int axis, k, ndim = 0
    for k in range(kernel.arity):
        ndim = max(ndim, operands[k].at.ndim)
        if not kernel.is_exact and runs_backward(&operands[k]):
            return None
    for axis in range(-ndim, 0):
        shape[ndim + axis] = 1
        for k in range(kernel.arity):
            at = &operands[k].at
            length = at.shape[at.ndim + axis] if at.ndim + axis >= 0 else 1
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
    for k in range(kernel.arity):
        if not operands[k].at.data and operands[k].at.size != size:
            ndarray_of(<object>operands[k].source)
        if not is_waiting(&operands[k]) and may_wait and operands[k].source:
            may_wait = is_ours_alone(ndarray_of(<object>operands[k].source))
    if may_wait:
        return put_off(kernels, kernel, operands, ndim, shape, size)

    cdef Layout target
    if nbytes <= FEW_BYTES:
        value = fresh(ndim, shape, kernel.type_num, size, kernel.itemsize)
    else:
        value = empty(ndim, shape, kernel.type_num, size * kernel.itemsize)
    describe(&target, value)
    cdef Expression expression
    expression.count = 0
    if size >= WORTH_WAITING:
        gather(&expression, operands, kernel.arity)
    run_step(&expression, &target, kernels, kernel, operands, how)
    return value


cdef object converted(Operand* operand, int type_num, int how):
    cdef Kernels kernels = casting(type_num)
    cdef Kernel* kernel = &kernels.by_type[operand.at.type_num]
    value = evaluate(kernels, kernel, operand, how | MAY_WAIT) if kernel.loop else None
    let_go(value)
    return value if value is not None and as_operand(operand, value) else None


cdef int gather(Expression* expression, Operand* operands, int count) except -1:
    cdef PyObject* sources[ARITY]
    cdef int k, steps = 0
    for k in range(count):
        sources[k] = operands[k].source
        if is_waiting(&operands[k]):
            steps += (<Pending>sources[k]).steps
            if steps > LONGEST:
                ndarray_of(<object>sources[k])
    collect(expression, sources, count)
    choose_stored(expression, True)
    return 0


cdef Pending put_off(Kernels kernels, Kernel* kernel, Operand* operands, int ndim, npy_intp* shape, npy_intp size):
    cdef Pending pending = Pending.__new__(Pending)
    cdef int k
    pending.kernels, pending.kernel = kernels, kernel
    pending.type_num, pending.itemsize = kernel.type_num, kernel.itemsize
    pending.ndim, pending.size, pending.is_held = ndim, size, True
    memcpy(pending.shape, shape, ndim * sizeof(npy_intp))
    for k in range(kernel.arity):
        if operands[k].source:
            source = <object>operands[k].source
            source = source if waits(source) else ndarray_of(source)
            Py_INCREF(source)
            pending.operands[k], source = <PyObject*>source, None
        else:
            memcpy(pending.numbers[k], operands[k].number, sizeof(operands[k].number))
    enter(pending)
    return pending


cdef bint store(ndarray memory, Kernels kernels, Operand* operands, int how) except -1:
    cdef Layout* target = &operands[0].at
    cdef Operand* source = &operands[1]
    cdef int axis
    if target.type_num != source.at.type_num or source.at.ndim > target.ndim:
        return False
    cdef Kernel* kernel = copying(target.type_num) if kernels is None else &kernels.by_type[target.type_num]
    if not (kernel.loop and kernel.type_num == target.type_num and has_distinct_elements(target)):
        return False
    for axis in range(1, source.at.ndim + 1):
        if source.at.shape[source.at.ndim - axis] not in (1, target.shape[target.ndim - axis]):
            return False
    if not kernel.is_exact and (runs_backward(operands) or runs_backward(source)):
        return False
    if kernels is not None and target.size >= WORTH_WAITING and how & WARNS and is_strict():
        return False

    cdef Extent extent = extent_of(target)
    cdef Expression expression
    cdef Pending pending = None if source.at.data else <Pending>source.source
    cdef bint overwrites
    finish_others(extent, pending)
    expression.count = 0
    if pending is not None:
        collect(&expression, &source.source, 1)
        if source.at.size != target.size or source.at.ndim != target.ndim or reads(&expression, extent, target):
            pending.computed()
            expression.count = 0
    if is_waiting(source):
        overwrites = reads(&expression, extent, NULL)
        choose_stored(&expression, not overwrites)
        if not pending.readers and (kernels is None or not overwrites):
            pending.is_stored = not how & IS_TEMPORARY
        if kernels is None and not pending.is_stored:
            write_through(&expression, memory, target, pending, overwrites)
            return True
    elif overlap(extent_of(&source.at), extent) and not is_same_place(&source.at, target):
        apart = cnp.PyArray_NewCopy(ndarray_of(<object>source.source), cnp.NPY_CORDER)
        as_operand(source, apart)
    if kernels is None:
        run_step(&expression, target, None, kernel, source, 0)
    else:
        run_step(&expression, target, kernels, kernel, operands, how)
    return True


cdef int write_through(
    Expression* expression, ndarray memory, Layout* target, Pending pending, bint overwrites
) except -1:
    cdef Plan plan
    cdef ndarray written = view_of(memory, target).computed()
    cdef bint has_run = False, is_direct = pending.kernel.is_exact or cnp.PyArray_IS_C_CONTIGUOUS(written)
    begin(&plan, target.ndim, target.shape)
    cdef int slot = add_memory(&plan, target)
    running = add_expression(&plan, expression, slot if is_direct else SCRATCH)
    if not is_direct:
        add_step(&plan, copying(pending.type_num), &pending.slot, slot, 0)
    try:
        run(&plan, not overwrites)
        has_run = True
        if overwrites:
            redirect(pending, written)
    finally:
        finish(running, has_run)
    return 0


cpdef ndarray assign(ndarray target, ndarray source):
    """`target[...] = source`, which returns the target."""
    cdef Operand operands[2]
    if not (cnp.PyArray_ISWRITEABLE(target) and describe(&operands[0].at, target) and as_operand(&operands[1], source)
            and store(target, None, operands, 0)):
        finish_readers(target)
        target[...] = source
    return target


cpdef ndarray copied(ndarray source):
    """A C-ordered copy, which XLA can read in place."""
    cdef npy_intp nbytes = cnp.PyArray_NBYTES(source)
    if nbytes < SMALLEST:
        return cnp.PyArray_NewCopy(source, cnp.NPY_CORDER)
    return assign(empty(cnp.PyArray_NDIM(source), cnp.PyArray_DIMS(source), cnp.PyArray_TYPE(source), nbytes), source)
