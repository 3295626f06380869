"""Running a `Function` on the host: in the executor, and by NumPy's kernels where that has no inner loop."""

from collections import defaultdict

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from numpy cimport ndarray

from arrayx._host.kernels cimport Kernels
from arrayx._host.layouts cimport Value
from arrayx._host.operations cimport by_inner_loops
from arrayx._host.pending cimport finish_readers, let_go
from arrayx._host.values cimport MAY_WAIT, assign, copied

from arrayx._base import keys
from arrayx._host import tiling
from arrayx._ir.function import last_uses, once_per_function
from arrayx._ir.ops import LITERAL
from arrayx._ir.passes import executable

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void*)


@cython.final
@cython.no_gc
cdef class Instruction:
    cdef object op, prim, constant, key  # `key` is NumPy's, for a view or a write that does no more
    cdef Kernels kernels
    cdef dict params
    cdef tuple operands, dying
    cdef bint overwrites  # whether it is a write to a value that dies with it
    cdef bint is_large  # whether it may be worth tiles
    cdef bint is_copied  # whether it is a view that would stand in the way of such a write


cdef Instruction prepared(op, tuple numbers, dying):
    cdef Instruction step = Instruction.__new__(Instruction)
    step.prim, step.params, step.operands, step.dying = op.prim, op.params, numbers, tuple(dying)
    step.op, step.is_large = op, op.cost >= tiling.LEAST_WORK and not op.is_view and bool(op.tilings)
    kernels = op.prim.kernels
    step.kernels = kernels[1].get(op.params[kernels[0]]) if type(kernels) is tuple else kernels
    step.overwrites = op.prim.in_place is not None and numbers[0] in dying and numbers[0] not in numbers[1:]
    if op.prim is LITERAL:
        step.constant = LITERAL.numpy(**op.params)
    elif op.prim.name in ("select", "put") and not op.params.get("add"):
        step.key = keys.for_numpy(op.params["key"])
    return step


@once_per_function
def program_for(function):
    cdef Instruction step
    function = executable(function)
    steps, roots, views, last = [], {}, defaultdict(list), dict.fromkeys(function.outputs, len(function.instructions))
    for k, dying in enumerate(last_uses(function)):
        last.update(dict.fromkeys(dying, k))
    for k, ((op, numbers, _), dying) in enumerate(zip(function.instructions, last_uses(function))):
        step = prepared(op, numbers, dying)
        steps.append(step)
        if op.is_view:
            roots[k] = roots.get(numbers[0], numbers[0])
            views[roots[k]].append(k)
        for view in views.pop(numbers[0], ()) if step.overwrites else ():
            (<Instruction>steps[view]).is_copied = last.get(view, 0) >= k
    return steps, function.outputs


cdef inline object value_of(object value):
    return (<Value>value).computed() if isinstance(value, Value) else value


cdef bint is_private(PyObject* memory) noexcept:
    """Whether nothing but its one holder can reach an ndarray."""
    cdef int flags = cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_OWNDATA
    return Py_REFCNT(memory) == 1 and cnp.PyArray_CHKFLAGS(<ndarray>memory, flags)


cdef object written(Instruction step, list values):
    cdef Py_ssize_t first = step.operands[0] % len(values)
    given = [value_of(values[n]) for n in step.operands[1:]]
    values[first] = value_of(values[first])
    finish_readers(values[first])
    target = values[first] if is_private(PyList_GET_ITEM(values, first)) else copied(values[first])
    if step.key is None:
        step.prim.in_place(target, *given, **step.params)
    else:
        assign(target[step.key], given[0])
    return target


cdef object result_of(Instruction step, list values):
    if step.constant is not None:
        return step.constant
    if step.overwrites:
        return written(step, values)
    given = [values[n] for n in step.operands]
    if step.kernels is not None:
        result = by_inner_loops(step.kernels, step.prim.folds, given, step.params, MAY_WAIT)
        if result is not None:
            return result
    if step.key is not None and len(given) == 1:
        result = value_of(given[0])[step.key]
    else:
        given = [value_of(value) for value in given]
        result = tiling.run(step.op, step.params, given) if step.is_large else None
        result = step.prim.numpy(*given, **step.params) if result is None else result
        result = result if type(result) is ndarray or step.prim.multiple else np.asarray(result)
    return copied(result) if step.is_copied else result


def run(function, list inputs):
    """The outputs, which may share memory. Call it inside `roomy()`.

    It empties `inputs`, and a write then goes straight into any of them that nothing else holds.
    """
    cdef Instruction step
    cdef Py_ssize_t k = 0
    steps, outputs = program_for(function)
    cdef list values = [None] * len(steps) + inputs[::-1]
    inputs.clear()
    for step in <list>steps:
        PyErr_CheckSignals()
        for n in step.dying:
            let_go(values[n])
        values[k] = result_of(step, values)
        for n in step.dying:
            values[n] = None
        k += 1
    return [value_of(values[n]) for n in outputs]


def owned(list arrays):
    """The same list, with a C-ordered copy in the place of each array whose memory anything else can reach."""
    for k in range(len(arrays)):
        if not is_private(PyList_GET_ITEM(arrays, k)):
            arrays[k] = copied(arrays[k])
    return arrays
