"""`x[key]` and `x[key] = value` for integers, slices, None and `...`, by arithmetic on strides."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.string cimport memcpy
from numpy cimport ndarray, npy_intp

from arrayx._core.array cimport Alias, ArrayState, alias_of, in_memory, source_of, wrap
from arrayx._core.constants cimport as_number
from arrayx._core.dispatch cimport bind, live
from arrayx._core.eager cimport DIALECT, NUMPY, is_free, plain, to_write, write
from arrayx._core.gathers cimport gathered, scattered, selected
from arrayx._core.modes cimport is_for_user as called_by_user
from arrayx._core.operators cimport Operator
from arrayx._host.layouts cimport DIMS, Extent, Layout, Strided, describe, is_same_place, view_of
from arrayx._host.pending cimport Pending, finish_others
from arrayx._host.values cimport WARNS, Operand

from arrayx._core.lazy.buffers import is_shared
from arrayx._core.lazy.graph import Node
from arrayx._core.array import ViewStep

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void*, void*, PyObject*)
    void* descriptor "PyArray_DESCR"(ndarray)
    Py_ssize_t clipped "PyNumber_AsSsize_t"(object, void*) except? -1
    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

cdef frozenset integers = frozenset([np.dtype(code).type for code in np.typecodes["AllInteger"]])

cdef object step_type = ViewStep, new_tuple = tuple.__new__  # a named tuple's own constructor is written in Python

cdef struct Place:
    Layout at
    bint has_ellipsis
    npy_intp shape[DIMS]
    npy_intp strides[DIMS]


cdef inline bint is_integer(object item) noexcept:
    return type(item) is int or (type(item) is not slice and type(item) in integers)


cdef inline bint is_fixed(PyObject* bound) noexcept:
    return <object>bound is None or is_integer(<object>bound)


cdef inline bint add_axis(Place* place, npy_intp size, npy_intp stride) noexcept:
    if place.at.ndim == DIMS:
        return False
    place.shape[place.at.ndim], place.strides[place.at.ndim] = size, stride
    place.at.ndim, place.at.size = place.at.ndim + 1, place.at.size * size
    return True


cdef bint locate(Place* place, Layout* whole, object key) except -1:
    """False unless the key is basic, can never change, and fits."""
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t count = len(<tuple>key) if is_tuple else 1, k, start, stop, step, size, kept
    cdef int axis = 0, ndim = whole.ndim
    cdef npy_intp* shape = whole.shape
    cdef npy_intp* strides = whole.strides
    cdef PySliceObject* part
    place.at = whole[0]
    place.at.shape, place.at.strides = &place.shape[0], &place.strides[0]
    place.at.ndim, place.at.size, place.has_ellipsis = 0, 1, False
    for k in range(count):
        item = (<tuple>key)[k] if is_tuple else key
        if item is None:
            if not add_axis(place, 1, 0):
                return False
        elif item is Ellipsis and not place.has_ellipsis:
            place.has_ellipsis, kept = True, ndim - axis
            for start in range(k + 1, count):
                kept -= (<tuple>key)[start] is not None
            for _ in range(kept):
                if not add_axis(place, shape[axis], strides[axis]):
                    return False
                axis += 1
        elif axis == ndim:
            return False
        elif is_integer(item):
            start = clipped(item, NULL)
            if not -shape[axis] <= start < shape[axis]:
                return False
            place.at.data += (start + shape[axis] if start < 0 else start) * strides[axis]
            axis += 1
        elif type(item) is slice:
            part = <PySliceObject*><void*>item
            if not (is_fixed(part.start) and is_fixed(part.stop) and is_fixed(part.step)):
                return False
            if <object>part.step is not None and not <object>part.step:
                return False
            PySlice_Unpack(item, &start, &stop, &step)
            size = PySlice_AdjustIndices(shape[axis], &start, &stop, step)
            if size < 2:  # it has no use, and could overflow
                step = 1
            if not add_axis(place, size, strides[axis] * step):
                return False
            place.at.data += start * strides[axis] if size else 0
            axis += 1
        else:
            return False
    for axis in range(axis, ndim):
        if not add_axis(place, shape[axis], strides[axis]):
            return False
    return True


cdef bint only_integers(object key) noexcept:
    if type(key) is not tuple:
        return is_integer(key)
    for item in <tuple>key:
        if not is_integer(item):
            return False
    return True


cdef inline tuple as_tuple(object key):
    return <tuple>key if type(key) is tuple else (key,)


cdef ArrayState linked(ArrayState x, ArrayState out, object key):
    """Make `out` the view of an up-to-date array that an index or a `ViewStep` gives. Its steps are found later."""
    cdef Alias parent = alias_of(x), alias = Alias.__new__(Alias)
    cdef bint is_index = type(key) is not step_type
    alias.storage, alias.epoch, alias.key = parent.storage, parent.epoch, key
    alias.base = x if parent.base is None else parent.base
    if parent.base is None and not (parent.steps if parent.known_steps is None else parent.known_steps):
        alias.is_indexed = is_index
    elif is_index and parent.is_indexed and parent.base is not None and only_integers(parent.key):
        alias.is_indexed, alias.key = True, as_tuple(parent.key) + as_tuple(key)  # `x[i][j]` is `x[i, j]`
    elif parent.is_indexed and parent.base is not None and parent.known_steps is None:
        alias.parent = None, parent.key, x.shape
    else:
        alias.parent = parent.steps, None if parent.base is None else parent.path, x.shape
    if not in_memory(x) and type(x.payload) is Node and is_shared(x.payload):
        alias.epoch = -1
    out._alias = alias
    return out


def linked_view(ArrayState x not None, prim, dict params):
    """Apply a view primitive, and keep the result linked to `x` and its history."""
    x = live(x)
    return linked(x, bind(prim, (x,), params), new_tuple(step_type, (prim, params)))


cdef object with_bounds_read(object key):
    """A key whose slices begin or end at 0-d arrays, with their values, if those are at hand. Else None."""
    items, is_new = [], False
    for item in as_tuple(key):
        if type(item) is slice:
            bounds = [item.start, item.stop, item.step]
            for k, bound in enumerate(bounds):
                if isinstance(bound, ArrayState):
                    value = plain(bound)
                    if value is None or value.ndim or value.dtype.kind not in "iu":
                        return None
                    bounds[k], is_new = value.item(), True
            item = slice(*bounds)
        items.append(item)
    return tuple(items) if is_new else None


cdef class Reader(Operator):
    """`general` as `__getitem__`, behind what can be done here.

    With `gives_views_only`, elements and copies are left to it. But with `gives_scalars`, a user's code gets NumPy's
    scalar for an element in NumPy's dialect.
    """

    cdef bint gives_views_only, gives_scalars

    def __init__(self, general, bint gives_views_only=False, bint gives_scalars=False):
        self.general, self.gives_views_only, self.gives_scalars = general, gives_views_only, gives_scalars

    cdef object call(self, ArrayState x, object key, object value, int how, bint is_for_user):
        cdef Layout whole
        cdef Place place
        if x._edge is not None or not is_free(x):
            return self.general(x, key)
        cdef bint is_view = type(x.pending) is Strided and (<Strided>x.pending).base is not None
        cdef ndarray memory = (<Strided>x.pending).base if is_view else x.value()
        cdef bint as_numpy = self.gives_scalars and x._traits & DIALECT == NUMPY
        source, out = source_of(x), None
        describe(&whole, source)
        if locate(&place, &whole, key):
            if place.at.ndim or place.has_ellipsis or not self.gives_views_only:
                return linked(x, wrap(view_of(memory, &place.at), x._traits, x.place), key)
            if as_numpy and called_by_user():
                return PyArray_Scalar(place.at.data, descriptor(memory), <PyObject*>memory)
        elif as_numpy and called_by_user():
            out = selected(x, key)
        elif not self.gives_views_only:
            out = gathered(x, key)
            fixed = with_bounds_read(key) if out is None else None
            if fixed is not None and locate(&place, &whole, fixed):
                out = linked(x, wrap(view_of(memory, &place.at), x._traits, x.place), fixed)
        return self.general(x, key) if out is None else out


def length(ArrayState x not None, /):
    if x.pending is not None and x.pending.ndim:
        return x.pending.shape[0]
    if type(x.payload) is ndarray and cnp.PyArray_NDIM(<ndarray>x.payload):
        return cnp.PyArray_DIM(<ndarray>x.payload, 0)
    if not x.ndim:
        raise TypeError("len: a 0-d array has no length")
    return x.shape[0]


cdef bint is_at(ArrayState view, Layout* place) except -1:
    cdef Layout own
    if view._edge is not None or type(view.pending) is Pending or not is_free(view):
        return False
    describe(&own, source_of(view))
    return is_same_place(&own, place)


cdef class Writer(Operator):
    """`general` as `__setitem__`, behind what can be done here. A row stored in its own array `may_exchange`."""

    cdef object may_exchange

    def __init__(self, general, may_exchange):
        self.general, self.may_exchange = general, may_exchange

    cdef object call(self, ArrayState x, object key, object value, int how, bint is_for_user):
        cdef Operand operands[2]
        cdef Layout whole
        cdef Place place
        cdef Alias theirs = (<ArrayState>value)._alias if isinstance(value, ArrayState) else None
        cdef bint is_own = theirs is not None and x._alias is not None and theirs.storage is x._alias.storage
        memory, source = to_write(x, &whole), source_of(x)  # which the layout borrows from
        if memory is None or source is None:
            return self.general(x, key, value)
        if not locate(&place, &whole, key):
            return None if scattered(x, &whole, key, value) else self.general(x, key, value)
        if not place.at.ndim and as_number(&operands[1], value, whole.type_num):
            finish_others(Extent(place.at.data, place.at.data + whole.itemsize), None)
            memcpy(place.at.data, operands[1].number, whole.itemsize)
            x._alias.storage.writes += 1
        elif not (is_own and is_at(<ArrayState>value, &place.at)):  # as it is at the end of `x[key] += y`
            operands[0].at = place.at
            may_exchange = is_own and type(key) is int and self.may_exchange()
            how |= WARNS if x._traits & DIALECT == NUMPY else 0
            if may_exchange or not write(x, memory, operands, None, value, how):
                self.general(x, key, value)
