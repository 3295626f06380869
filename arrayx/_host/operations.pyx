"""A primitive in the executor."""

import numpy as np

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._host.kernels cimport ARITY, Kernel
from arrayx._host.pending cimport waits
from arrayx._host.reductions cimport reduced
from arrayx._host.values cimport Operand, as_operand, evaluate

from arrayx._base.errors import quiet
from arrayx._host.kernels import WHERE

cnp.import_array()

cdef Kernels where = WHERE


cdef object by_inner_loops(Kernels kernels, object folds, list sources, dict params, int how):
    cdef Operand operands[ARITY]
    cdef int count = len(sources), k
    if folds is not False:
        out = reduced(kernels, sources[0], params["axes"])
        if out is None or folds is True:
            return out
        as_operand(operands, sources[0])
        return np.asarray(quiet().run(folds, out, operands[0].at.size // cnp.PyArray_SIZE(<ndarray>out)))
    for k in range(count):
        if k == ARITY or not as_operand(&operands[k], sources[k]):
            return None
    cdef Operand* last = &operands[count - 1]
    cdef Kernel* kernel = &kernels.by_type[last.at.type_num]
    if not kernel.loop or kernel.arity != count:
        return None
    for k in range(count - 1):
        if operands[k].at.type_num != (cnp.NPY_BOOL if kernels is where and not k else last.at.type_num):
            return None
    if params and "shape" in params:  # a copy, which gains from waiting only as a part of a chain
        if params["shape"] != tuple([last.at.shape[k] for k in range(last.at.ndim)]):
            return None
        how = how if waits(sources[0]) else 0
    return evaluate(kernels, kernel, operands, how)
