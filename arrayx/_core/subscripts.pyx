"""`x[key]` and `x[key] = value` for integers, slices, None and `...`, by arithmetic on strides."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from numpy cimport ndarray, npy_intp

from arrayx._core.array cimport Alias, ArrayState, alias_of, wrap
from arrayx._core.eager cimport DIALECT, NUMPY, if_temporary, plain, writable, write, write_element
from arrayx._core.modes cimport is_for_user
from arrayx._host.plans cimport DIMS

from arrayx._core.eager import named_as

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject*, void*, int, npy_intp*, npy_intp*, void*, int, PyObject*)
    object PyArray_Scalar(void*, void*, PyObject*)
    void* descriptor "PyArray_DESCR"(ndarray)
    Py_ssize_t clipped "PyNumber_AsSsize_t"(object, void*) except? -1
    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

cdef frozenset integers = frozenset([np.dtype(code).type for code in np.typecodes["AllInteger"]])
cdef Py_ssize_t worth_threads = 1 << 20  # bytes

cdef struct Place:
    char* data
    int ndim
    bint has_ellipsis
    npy_intp shape[DIMS]
    npy_intp strides[DIMS]


cdef inline bint is_integer(object item) noexcept:
    return type(item) is int or (type(item) is not slice and type(item) in integers)


cdef inline bint is_fixed(PyObject* bound) noexcept:
    return <object>bound is None or is_integer(<object>bound)


cdef inline bint add_axis(Place* place, npy_intp size, npy_intp stride) noexcept:
    if place.ndim == DIMS:
        return False
    place.shape[place.ndim], place.strides[place.ndim] = size, stride
    place.ndim += 1
    return True


cdef bint locate(Place* place, ndarray memory, object key) except -1:
    """False unless the key is basic, can never change, and fits."""
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t count = len(<tuple>key) if is_tuple else 1, k, start, stop, step, size, kept
    cdef int axis = 0, ndim = cnp.PyArray_NDIM(memory)
    cdef npy_intp* shape = cnp.PyArray_DIMS(memory)
    cdef npy_intp* strides = cnp.PyArray_STRIDES(memory)
    cdef PySliceObject* part
    place.data, place.ndim, place.has_ellipsis = cnp.PyArray_BYTES(memory), 0, False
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
            place.data += (start + shape[axis] if start < 0 else start) * strides[axis]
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
            place.data += start * strides[axis] if size else 0
            axis += 1
        else:
            return False
    for axis in range(axis, ndim):
        if not add_axis(place, shape[axis], strides[axis]):
            return False
    return True


cdef ndarray view_at(Place* place, ndarray memory):
    cdef int flags = cnp.PyArray_FLAGS(memory) & cnp.NPY_ARRAY_WRITEABLE
    Py_INCREF(<object>descriptor(memory))  # the new array takes this reference
    cdef ndarray view = <ndarray>PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, descriptor(memory), place.ndim, place.shape, place.strides, place.data, flags, NULL
    )
    cnp.set_array_base(view, memory)
    return view


cdef bint only_integers(object key) noexcept:
    if type(key) is not tuple:
        return is_integer(key)
    for item in <tuple>key:
        if not is_integer(item):
            return False
    return True


cdef inline tuple as_tuple(object key):
    return <tuple>key if type(key) is tuple else (key,)


cdef object linked(ArrayState x, ndarray memory, Place* place, object key):
    """The view of an array that has passed the guard."""
    cdef ArrayState out = wrap(view_at(place, memory), x._traits, x.place)
    cdef Alias parent = alias_of(x), alias = Alias.__new__(Alias)
    alias.storage, alias.epoch, alias.key = parent.storage, parent.epoch, key
    alias.base = x if parent.base is None else parent.base
    if parent.base is None and not parent.steps:
        alias.is_indexed = True
    elif parent.is_indexed and parent.base is not None and only_integers(parent.key):  # `x[i][j]` is `x[i, j]`
        alias.is_indexed, alias.key = True, as_tuple(parent.key) + as_tuple(key)
    else:
        alias.parent = parent.steps, None if parent.base is None else parent.path, (<object>memory).shape
    out._alias = alias
    return out


cdef object gathered(ArrayState x, ndarray memory, object key):
    """The small copy that an array of integers selects, or 0-d ones among integers. Else None."""
    cdef int traits = x._traits
    cdef Py_ssize_t count = 1
    index = []
    for item in as_tuple(key):
        if isinstance(item, ArrayState):
            values = plain(item)
            if values is None or values.dtype.char not in "bhilBHI" or (<ArrayState>item).place is not x.place:
                return None
            if values.ndim and item is not key:
                return None
            traits, count, item = traits | item._traits, values.size, values
        elif type(item) is not int:
            return None
        index.append(item)
    if len(index) > memory.ndim or not memory.size:
        return None
    nbytes = count * <object>cnp.PyArray_ITEMSIZE(memory)
    for size in (<object>memory).shape[len(index):]:
        nbytes *= size
    if nbytes >= worth_threads:
        return None
    try:
        return wrap(np.asarray(memory[tuple(index)], order="C"), traits, x.place)
    except (IndexError, OverflowError):
        return None


cdef object selected(ArrayState x, ndarray memory, ArrayState key):
    """What NumPy selects with one array of integers or one mask, in its dialect. Else None."""
    cdef int traits = x._traits | key._traits
    values = plain(key) if key.place is x.place and traits & DIALECT == NUMPY else None
    if values is None or not cnp.PyArray_NDIM(<ndarray>values) or cnp.PyArray_NBYTES(<ndarray>values) >= 4 * worth_threads:
        return None
    return wrap(memory[values], traits, x.place)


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


def reader(general, bint gives_views_only=False, bint gives_scalars=False):
    """`general` as `__getitem__`, behind what can be done here.

    With `gives_views_only`, elements and copies are left to it. But with `gives_scalars`, a user's code gets NumPy's
    scalar for an element in NumPy's dialect.
    """

    def getitem(ArrayState x not None, key, /):
        cdef Place place
        memory = plain(x) if x._edge is None else None
        if type(memory) is not ndarray:
            return general(x, key)
        out = None
        if locate(&place, <ndarray>memory, key):
            if place.ndim or place.has_ellipsis or not gives_views_only:
                out = linked(x, <ndarray>memory, &place, key)
            elif gives_scalars and x._traits & DIALECT == NUMPY and is_for_user():
                return PyArray_Scalar(place.data, descriptor(<ndarray>memory), <PyObject*>memory)
        elif gives_scalars and type(key) is type(x) and x._traits & DIALECT == NUMPY and is_for_user():
            out = selected(x, <ndarray>memory, key)
        elif not gives_views_only:
            out = gathered(x, <ndarray>memory, key)
            if out is None:
                fixed = with_bounds_read(key)
                if fixed is not None and locate(&place, <ndarray>memory, fixed):
                    out = linked(x, <ndarray>memory, &place, fixed)
        return general(x, key) if out is None else out

    return named_as(getitem, general)


def length(ArrayState x not None, /):
    if type(x.payload) is ndarray and cnp.PyArray_NDIM(<ndarray>x.payload):
        return cnp.PyArray_DIM(<ndarray>x.payload, 0)
    if not x.ndim:
        raise TypeError("len: a 0-d array has no length")
    return x.shape[0]


cdef bint is_at(ArrayState view, Place* place, ndarray memory) noexcept:
    if view._edge is not None or type(view.payload) is not ndarray:
        return False
    cdef ndarray own = <ndarray>view.payload
    if cnp.PyArray_BYTES(own) != place.data or own.ndim != place.ndim or descriptor(own) != descriptor(memory):
        return False
    cdef int axis
    for axis in range(place.ndim):
        if cnp.PyArray_DIM(own, axis) != place.shape[axis] or cnp.PyArray_STRIDE(own, axis) != place.strides[axis]:
            return False
    return True


def writer(general, may_exchange):
    """`general` as `__setitem__`, behind what can be done here. A row stored in its own array `may_exchange`."""

    def setitem(ArrayState x not None, key, value, /):
        cdef Place place
        cdef int how = if_temporary(value)
        cdef Alias theirs = (<ArrayState>value)._alias if isinstance(value, ArrayState) else None
        cdef bint is_own = theirs is not None and x._alias is not None and theirs.storage is x._alias.storage
        cdef ndarray memory = writable(x)
        if memory is not None and locate(&place, memory, key):
            # `x[key] += y` ends by storing the view in its own place.
            if is_own and is_at(<ArrayState>value, &place, memory):
                return
            if not place.ndim and write_element(x, memory, place.data, value):
                return
            if not (is_own and type(key) is int and may_exchange()):
                if write(x, view_at(&place, memory), None, value, how):
                    return
        general(x, key, value)

    return named_as(setitem, general)
