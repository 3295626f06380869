"""Element-wise results that are put off where nobody can tell, so that a chain of them takes one pass over memory.

One rule keeps that invisible: before memory changes, or reaches other code, `finish_readers` computes what reads it.
The interpreter's lock guards all state here. Reference counts only say which memory nothing else can reach.
"""

import os

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, Py_XDECREF

from arrayx._host.buffers cimport SMALLEST, empty
from arrayx._host.kernels cimport copying
from arrayx._host.layouts cimport describe, extent_of, is_same_place, overlap
from arrayx._host.plans cimport SCRATCH, add_array, add_number, add_step, begin, run
from arrayx._host.platform cimport ax_yield

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void*)
    void* PyMem_Realloc(void*, size_t)
    int PyGC_Disable()
    int PyGC_Enable()

cdef enum:
    MOST_WAITING = 256  # every write looks at all
    MOST_LOOKS = 100000  # by writes that concern none of them, before they are computed to be out of the way
    MOST_ORPHANED = 1 << 20  # bytes that only pending values keep alive, beyond the size of their results
    BEYOND_THE_CACHE = 1 << 21  # bytes, from which storing a result costs as much as `CHEAP` additions
    CHEAP = 3

cdef PyObject** waiting = NULL  # borrowed
cdef Py_ssize_t count = 0, room = 0, looks = 0
cdef unsigned long long clock = 0, generation = 1


@cython.final
@cython.no_gc
cdef class Pending(Value):
    def __cinit__(self):
        self.position = -1

    def __dealloc__(self):
        leave(self)

    cdef ndarray computed(self):
        return computed(self) if self.value is None else self.value

    def steps_as_text(self):
        """The name, dtype and shape of each operation that computing it would run."""
        cdef Expression expression
        cdef PyObject* source = <PyObject*>self
        found = []
        collect(&expression, &source, 1)
        for k in range(expression.count):
            found.append(<object>expression.nodes[k])
        return [as_text(node) for node in found]


cdef str as_text(Pending node):
    shape = [node.shape[axis] for axis in range(node.ndim)]
    return f"{node.kernels.name}: {cnp.PyArray_DescrFromType(node.type_num).name}{shape}"


cdef inline bint is_pending(PyObject* source) noexcept:
    return source != NULL and type(<object>source) is Pending


cdef inline bint is_memory(PyObject* source) noexcept:
    return source != NULL and type(<object>source) is not Pending


cdef inline npy_intp nbytes_of(Pending pending) noexcept:
    return pending.size * pending.itemsize


cdef void leave(Pending pending) noexcept:
    global count
    cdef PyObject* operands[ARITY]
    cdef int k
    if pending.position >= 0:
        count -= 1
        waiting[pending.position] = waiting[count]
        (<Pending>waiting[count]).position, pending.position = pending.position, -1
    for k in range(ARITY):
        operands[k], pending.operands[k] = pending.operands[k], NULL
        if is_pending(operands[k]):
            (<Pending>operands[k]).readers -= 1
    for k in range(ARITY):  # only now may a finaliser run
        Py_XDECREF(operands[k])


cdef int join(Pending pending) except -1:
    global waiting, count, room, clock
    cdef Pending operand
    cdef int k
    pending.steps, pending.cost, pending.bytes_read = 1, pending.kernel.cost, 0
    for k in range(ARITY):
        if is_pending(pending.operands[k]):
            operand = <Pending>pending.operands[k]
            operand.readers += 1
            pending.steps, pending.cost = pending.steps + operand.steps, min(pending.cost + operand.cost, 1000)
            pending.bytes_read = min(pending.bytes_read + operand.bytes_read, 4 * nbytes_of(pending))
        elif pending.operands[k]:
            pending.extents[k] = extent_in(<ndarray>pending.operands[k])
            pending.bytes_read += cnp.PyArray_NBYTES(<ndarray>pending.operands[k])
    if count == room:
        more = PyMem_Realloc(waiting, (room + MOST_WAITING) * sizeof(PyObject*))
        if not more:
            raise MemoryError
        waiting, room = <PyObject**>more, room + MOST_WAITING
    clock += 1
    waiting[count], pending.position, pending.born = <PyObject*>pending, count, clock
    count += 1
    return 0


cdef int enter(Pending pending) except -1:
    global looks
    cdef Expression expression
    join(pending)
    looks = 0
    if pending.steps > LONGEST:  # that counts a shared operand for each use
        collect(&expression, pending.operands, ARITY)
        pending.steps = expression.count + 1
    for k in range(ARITY if pending.steps > LONGEST else 0):
        if is_pending(pending.operands[k]):
            computed(<Pending>pending.operands[k])
        pending.steps = 1
    while count > MOST_WAITING:
        computed(oldest())
    if count > 1:
        free_orphans(pending)
    return 0


cdef int redirect(Pending pending, ndarray memory) except -1:
    """Let a value that has been written into `memory` be a copy of that, should it be needed again."""
    alive = [<object>pending.operands[k] for k in range(ARITY) if pending.operands[k]]
    leave(pending)
    Py_INCREF(memory)
    pending.kernel, pending.operands[0] = copying(pending.type_num), <PyObject*>memory
    join(pending)
    del alive
    return 0


# Which memory is read


cdef Extent extent_in(ndarray memory) noexcept:
    cdef Layout layout
    describe(&layout, memory)
    return extent_of(&layout)


cdef bint reads_directly(PyObject* node, Extent extent, Layout* harmless) noexcept:
    cdef Layout layout
    cdef int k
    for k in range(ARITY):
        if is_memory((<Pending>node).operands[k]) and overlap((<Pending>node).extents[k], extent):
            describe(&layout, <object>(<Pending>node).operands[k])
            if not harmless or not is_same_place(&layout, harmless):
                return True
    return False


cdef bint reads(Expression* expression, Extent extent, Layout* harmless) noexcept:
    cdef int k
    for k in range(expression.count):
        if reads_directly(expression.nodes[k], extent, harmless):
            return True
    return False


cdef inline bint is_root(Pending pending) noexcept:
    return pending.is_held or not pending.readers


cdef Pending oldest():
    cdef Pending found = None
    for k in range(count):
        if is_root(<Pending>waiting[k]) and (found is None or (<Pending>waiting[k]).born < found.born):
            found = <Pending>waiting[k]
    return found


cdef int compute_readers(Extent extent, object spared) except -1:
    """The newest first, which take the others along."""
    cdef Expression expression
    cdef PyObject* source
    cdef Py_ssize_t k
    roots = []
    for k in range(count):
        if is_root(<Pending>waiting[k]):
            roots.append(<object>waiting[k])
    for root in reversed(roots):
        source = <PyObject*>root
        if root is not spared and waits(root):
            collect(&expression, &source, 1)
            if reads(&expression, extent, NULL):
                computed(root)
    return 0


cdef int finish_others(Extent extent, object spared) except -1:
    global looks
    cdef Py_ssize_t k
    for k in range(count):
        if reads_directly(waiting[k], extent, NULL):
            return compute_readers(extent, spared)
    looks += count
    if looks > MOST_LOOKS and spared is None:
        looks = 0
        finish_all()
    return 0


cpdef finish_readers(ndarray memory):
    """Compute every pending array that reads this memory."""
    if count:
        finish_others(extent_in(memory), None)


def finish_all():
    compute_readers(Extent(NULL, <char*>-1), None)


# Memory that NumPy would have freed


cdef inline PyObject* owner_of(PyObject* memory) noexcept:
    cdef PyObject* base = cnp.PyArray_BASE(<ndarray>memory)
    return base if base and cnp.PyArray_Check(<object>base) else memory


cdef bint is_orphan(PyObject* owner, Py_ssize_t first) noexcept:
    """Whether only pending values hold some memory, and the one at `first` is the first of them."""
    cdef double held = 0
    cdef PyObject* memory
    cdef Py_ssize_t k
    for k in range(ARITY * count):
        memory = (<Pending>waiting[k // ARITY]).operands[k % ARITY]
        if is_memory(memory) and owner_of(memory) == owner:
            if k < first:
                return False
            held += 1 if memory == owner else 1.0 / Py_REFCNT(memory)
    return held > Py_REFCNT(owner) - 0.01


cdef int free_orphans(Pending newest) except -1:
    """Compute what keeps much more memory alive than its results would take."""
    cdef npy_intp excess = -MOST_ORPHANED, nbytes, most = 0
    cdef PyObject* memory
    cdef Extent largest
    cdef Py_ssize_t k
    for k in range(count):
        if (<Pending>waiting[k]).is_held and waiting[k] != <PyObject*>newest:
            excess -= nbytes_of(<Pending>waiting[k])
    for k in range(ARITY * count):
        memory = (<Pending>waiting[k // ARITY]).operands[k % ARITY]
        if is_memory(memory):
            nbytes = cnp.PyArray_NBYTES(<ndarray>owner_of(memory))
            if nbytes * count > MOST_ORPHANED and is_orphan(owner_of(memory), k):
                excess += nbytes
                if nbytes > most:
                    most, largest = nbytes, (<Pending>waiting[k // ARITY]).extents[k % ARITY]
    return compute_readers(largest, newest) if excess > 0 else 0


cdef inline PyObject* operand_at(Expression* expression, int k) noexcept:
    return (<Pending>expression.nodes[k // ARITY]).operands[k % ARITY]


cdef ndarray dying_operand(Expression* expression, Pending root):
    """Memory like the result's that nothing can reach once the expression has run, or None."""
    cdef PyObject* memory
    cdef Py_ssize_t others
    cdef int k, i
    for k in range(expression.count):
        if is_needed(<Pending>expression.nodes[k]) and not (<Pending>expression.nodes[k]).is_stored:
            return None
    for k in range(ARITY * expression.count):
        memory = operand_at(expression, k)
        if not is_memory(memory) or cnp.PyArray_TYPE(<ndarray>memory) != root.type_num:
            continue
        others = Py_REFCNT(memory)
        for i in range(ARITY * expression.count):
            others -= operand_at(expression, i) == memory
        if not others and cnp.PyArray_CHKFLAGS(<ndarray>memory, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_OWNDATA):
            if cnp.PyArray_NDIM(<ndarray>memory) == root.ndim and cnp.PyArray_SIZE(<ndarray>memory) == root.size:
                return <ndarray>memory
    return None


# Expressions


cdef bint visit(Expression* expression, PyObject* source, bint is_operand) noexcept:
    """Returns whether another thread is running any of it."""
    if not is_pending(source) or (<Pending>source).value is not None:
        return False
    cdef Pending pending = <Pending>source
    cdef bint is_busy = pending.busy == generation
    cdef int k
    if pending.mark != expression.mark:
        pending.mark, pending.uses, pending.slot, pending.is_stored = expression.mark, 0, 0, False
        for k in range(ARITY):
            is_busy |= visit(expression, pending.operands[k], True)
        expression.nodes[expression.count] = source
        expression.count += 1
    pending.uses += 1
    pending.slot += is_operand  # until it has a slot: how many of its readers are in the expression
    return is_busy


cdef int collect(Expression* expression, PyObject** sources, int number) except -1:
    global clock
    cdef bint is_busy
    cdef int k
    while True:
        clock += 1
        expression.mark, expression.count, is_busy = clock, 0, False
        for k in range(number):
            is_busy |= visit(expression, sources[k], False)
        if not is_busy:
            return 0
        with nogil:
            ax_yield()


cdef inline bint is_needed(Pending pending) noexcept:
    return pending.is_held or pending.readers > pending.slot


cdef void choose_stored(Expression* expression, bint may_be_repeated) noexcept:
    cdef Pending pending
    cdef bint is_cheap
    cdef int k
    for k in range(expression.count):
        pending = <Pending>expression.nodes[k]
        is_cheap = pending.cost <= CHEAP and pending.repeats < CHEAP and nbytes_of(pending) >= BEYOND_THE_CACHE
        is_cheap = is_cheap and pending.bytes_read <= nbytes_of(pending) + nbytes_of(pending) // 4
        if not pending.readers and not pending.repeats:  # it is probably a temporary
            is_cheap = pending.cost <= 2 * CHEAP or nbytes_of(pending) >= 128 * BEYOND_THE_CACHE
        pending.is_stored = is_needed(pending) and not (may_be_repeated and is_cheap)


cdef list add_expression(Plan* plan, Expression* expression, int result):
    cdef list running = spare_list()
    cdef Pending pending
    cdef int slots[ARITY]
    cdef int k, i, own
    for k in range(expression.count):
        pending, own, value = <Pending>expression.nodes[k], result if k == expression.count - 1 else SCRATCH, None
        if pending.is_stored:
            value = empty(pending.ndim, pending.shape, pending.type_num, nbytes_of(pending))
            own = add_array(plan, value)
        for i in range(pending.kernel.arity):
            if is_pending(pending.operands[i]):
                slots[i] = (<Pending>pending.operands[i]).slot
            elif pending.operands[i]:
                slots[i] = add_array(plan, <ndarray>pending.operands[i])
            else:
                slots[i] = add_number(plan, pending.numbers[i])
        pending.slot = add_step(plan, pending.kernel, slots, own, pending.uses)
        running.append(pending)
        running.append(value)
    for k in range(expression.count):
        (<Pending>expression.nodes[k]).busy = generation
    return running


cdef list spare_list():
    """Making one could start the collector, and so a finaliser."""
    cdef bint was_on = PyGC_Disable()
    try:
        return []
    finally:
        if was_on:
            PyGC_Enable()


cdef void publish(Pending pending, ndarray value) noexcept:
    """Give a value its memory, which its readers hold from now on."""
    cdef Pending reader
    cdef Py_ssize_t k
    pending.value = value
    for k in range(ARITY * count if pending.readers else 0):
        reader = <Pending>waiting[k // ARITY]
        if reader.operands[k % ARITY] == <PyObject*>pending:
            Py_INCREF(value)
            reader.operands[k % ARITY], reader.extents[k % ARITY] = <PyObject*>value, extent_in(value)
            reader.cost = max(reader.cost - pending.cost, reader.kernel.cost)
            pending.readers -= 1
            Py_XDECREF(<PyObject*>pending)


cdef int finish(list running, bint has_run) except -1:
    cdef Pending pending
    cdef Py_ssize_t k
    for k in range(0, len(running), 2):
        pending = <Pending>running[k]
        pending.busy, pending.repeats = 0, pending.repeats + 1
        if has_run and running[k + 1] is not None:
            publish(pending, running[k + 1])
    for k in range(0, len(running), 2):
        if (<Pending>running[k]).value is not None:
            leave(<Pending>running[k])
    return 0


cdef ndarray computed(Pending pending):
    cdef Expression expression
    cdef Plan plan
    cdef PyObject* source = <PyObject*>pending
    cdef bint has_run = False
    collect(&expression, &source, 1)
    if not expression.count:
        return pending.value
    choose_stored(&expression, True)
    pending.is_stored = True
    cdef ndarray value = dying_operand(&expression, pending) if nbytes_of(pending) >= 4 * SMALLEST else None
    cdef bint overwrites = value is not None
    if not overwrites:
        value = empty(pending.ndim, pending.shape, pending.type_num, nbytes_of(pending))
    pending.is_stored = False
    begin(&plan, pending.ndim, pending.shape)
    running = add_expression(&plan, &expression, add_array(&plan, value))
    running[-1] = value
    try:
        run(&plan, not overwrites)  # or another thread could fork while it is half done
        has_run = True
    finally:
        finish(running, has_run)
    return value


def _after_fork():
    global generation
    generation += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
