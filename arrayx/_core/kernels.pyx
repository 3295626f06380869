"""Running a primitive on the host: in the executor if that has inner loops for it, and else by its NumPy kernel."""

import numpy as np

cimport cython
cimport numpy as cnp
from numpy cimport ndarray, npy_intp

from arrayx._core.array cimport ArrayState, source_of
from arrayx._host.operations cimport by_inner_loops
from arrayx._host.values cimport MAY_EXCEED_MEMORY, MAY_WAIT

from arrayx._host import tiling
from arrayx._base.devices import CPU
from arrayx._base.wording import MISTAKES, named
from arrayx._core.payloads import spec_of
from arrayx._host.buffers import roomy
from arrayx._ir.ops import op_for
from arrayx._core.lazy import calling

cnp.import_array()


cdef extern from "Python.h":
    int PyContext_Enter(object) except -1
    int PyContext_Exit(object) except -1

cdef npy_intp worth_tiles = tiling.FEWEST_ELEMENTS
cdef object cpu = CPU, new_context = roomy


@cython.final
cdef class Route:
    def __init__(self, prim):
        if type(prim.kernels) is tuple:
            self.parameter, self.choices = prim.kernels
        else:
            self.kernels = prim.kernels
        self.folds, self.is_view, self.is_ufunc = prim.folds, prim.view is not None, prim.ufunc
        self.is_tiled, self.is_nested = bool(prim.elementwise or prim.tilings), prim.nested is not None
        self.is_at_once, self.is_multiple = prim.at_once is not None, prim.multiple


cdef inline object in_c_order(object result):
    if type(result) is ndarray and cnp.PyArray_IS_C_CONTIGUOUS(<ndarray>result):
        return result
    return np.asarray(result, None, "C")


cdef object by_kernel(object prim, Route route, tuple values, dict params, object device):
    cdef bint is_large = False
    if route.is_view:
        return prim.numpy(*values, **params)
    for value in values if route.is_tiled else ():
        is_large = is_large or cnp.PyArray_SIZE(<ndarray>value) >= worth_tiles
    result = None
    if route.is_nested and device is not cpu:
        return calling.run_nested(op_for(prim, list(map(spec_of, values)), params), values)
    context = new_context()
    PyContext_Enter(context)
    try:
        if is_large:
            result = tiling.run(op_for(prim, list(map(spec_of, values)), params), params, values)
        if result is None and route.is_ufunc:
            result = prim.numpy(*values, order="C", **params)
        elif result is None:
            result = prim.numpy(*values, **params)
        return [in_c_order(part) for part in result] if route.is_multiple else in_c_order(result)
    finally:
        PyContext_Exit(context)


cdef object run_on_host(object prim, object args, dict params, object device, bint may_wait):
    cdef Route route = <Route?>prim.route
    cdef Kernels kernels = route.kernels if route.choices is None else route.choices.get(params[route.parameter])
    cdef ArrayState arg
    cdef int how = (MAY_WAIT if may_wait else 0) | (0 if device is cpu else MAY_EXCEED_MEMORY)
    if kernels is not None:
        sources = [source_of(arg) for arg in args]
        result = by_inner_loops(kernels, route.folds, sources, params, how)
        if result is not None:
            return result
    values = tuple([arg.value() for arg in args])
    if route.is_at_once:
        return prim.at_once(*values, **params)
    try:
        return by_kernel(prim, route, values, params, device)
    except MISTAKES as error:
        # NumPy has done the checking. The shape rule only words the error as other devices do.
        try:
            op_for(prim, list(map(spec_of, values)), params)
        except MISTAKES as worded:
            raise worded from None
        named(error)
        raise
