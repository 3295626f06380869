"""Where the elements of a value lie in the host's memory."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy

from arrayx._host.kernels cimport copying

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject*, void*, int, npy_intp*, npy_intp*, void*, int, void*)
    void* descriptor "PyArray_DESCR"(ndarray)


@cython.no_gc  # it can be in no cycle
cdef class Value:
    cdef ndarray computed(self):
        return self.value


@cython.final
@cython.no_gc
cdef class Strided(Value):
    def __dealloc__(self):
        if self.base is None and self.data != <char*>self.number:
            PyMem_Free(self.data)

    cdef ndarray computed(self):
        cdef ndarray made
        if self.value is not None:
            return self.value
        if self.base is None:
            made = <ndarray>cnp.PyArray_SimpleNew(self.ndim, self.shape, self.type_num)
            memcpy(cnp.PyArray_DATA(made), self.data, self.size * self.itemsize)
        else:
            Py_INCREF(<object>descriptor(self.base))  # the new array takes this reference
            made = <ndarray>PyArray_NewFromDescr(
                <PyTypeObject*>ndarray, descriptor(self.base), self.ndim, self.shape, self.strides, self.data,
                cnp.PyArray_FLAGS(self.base) & cnp.NPY_ARRAY_WRITEABLE, NULL,
            )
            cnp.set_array_base(made, self.base)
        self.value = made
        return made


cdef Strided fresh(int ndim, npy_intp* shape, int type_num, npy_intp size, npy_intp itemsize):
    cdef Strided made = Strided.__new__(Strided)
    cdef npy_intp stride = itemsize
    cdef int axis
    made.ndim, made.type_num, made.size, made.itemsize = ndim, type_num, size, itemsize
    for axis in range(ndim - 1, -1, -1):
        made.shape[axis], made.strides[axis], stride = shape[axis], stride, stride * shape[axis]
    made.data = <char*>made.number if stride <= <npy_intp>sizeof(made.number) else <char*>PyMem_Malloc(stride)
    if not made.data:
        raise MemoryError
    return made


cdef Strided view_of(ndarray base, Layout* layout):
    cdef Strided made = Strided.__new__(Strided)
    cdef int axis
    made.base, made.data, made.ndim, made.size = base, layout.data, layout.ndim, layout.size
    made.type_num, made.itemsize = layout.type_num, layout.itemsize
    for axis in range(layout.ndim):
        made.shape[axis], made.strides[axis] = layout.shape[axis], layout.strides[axis]
    return made


cdef bint describe(Layout* layout, object source) noexcept:
    cdef void* memory = <void*>source
    cdef int axis
    if type(source) is not ndarray:
        memory = <void*>(<Value>source).value
    if memory == <void*>None:
        layout.data, layout.strides = NULL, NULL
        layout.ndim, layout.type_num = (<Value>source).ndim, (<Value>source).type_num
        layout.size, layout.itemsize = (<Value>source).size, (<Value>source).itemsize
        layout.shape = (<Value>source).shape
        if type(source) is not Strided:
            return True
        layout.data, layout.strides = (<Strided>source).data, (<Strided>source).strides
        memory = <void*>(<Strided>source).base
        if memory == <void*>None:
            return True
    else:
        layout.data, layout.ndim = cnp.PyArray_BYTES(<ndarray>memory), cnp.PyArray_NDIM(<ndarray>memory)
        layout.type_num, layout.itemsize = cnp.PyArray_TYPE(<ndarray>memory), cnp.PyArray_ITEMSIZE(<ndarray>memory)
        layout.shape, layout.strides = cnp.PyArray_DIMS(<ndarray>memory), cnp.PyArray_STRIDES(<ndarray>memory)
        layout.size = 1
        for axis in range(layout.ndim):
            layout.size *= layout.shape[axis]
    return layout.ndim <= DIMS and copying(layout.type_num) and cnp.PyArray_ISBEHAVED_RO(<ndarray>memory)


cdef Extent extent_of(Layout* layout) noexcept:
    cdef Extent extent = Extent(layout.data, layout.data + layout.itemsize)
    cdef npy_intp reach
    cdef int axis
    for axis in range(layout.ndim):
        reach = max(layout.shape[axis] - 1, 0) * layout.strides[axis]
        if reach < 0:
            extent.low += reach
        else:
            extent.high += reach
    return extent


cdef bint is_same_place(Layout* a, Layout* b) noexcept:
    cdef int axis
    if a.data != b.data or a.ndim != b.ndim or a.type_num != b.type_num:
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != b.shape[axis] or a.strides[axis] != b.strides[axis]:
            return False
    return True


cdef bint has_distinct_elements(Layout* at) noexcept:
    cdef int axis, other
    cdef npy_intp inner
    for axis in range(at.ndim):
        inner = at.itemsize
        for other in range(at.ndim if at.shape[axis] > 1 else 0):
            if other != axis and abs(at.strides[other]) <= abs(at.strides[axis]):
                inner += (at.shape[other] - 1) * abs(at.strides[other])
        if at.shape[axis] > 1 and abs(at.strides[axis]) < inner:
            return False
    return True


def broadcast_to(x, shape):
    """`numpy.broadcast_to`, whose iterator takes longer than most small operations."""
    cdef Layout source
    cdef npy_intp sizes[DIMS]
    cdef npy_intp strides[DIMS]
    cdef int axis, own, ndim = len(shape)
    cdef double length, size = 1
    if type(x) is not ndarray or not describe(&source, x) or not source.ndim <= ndim <= DIMS:
        return np.broadcast_to(x, shape, subok=True)
    for axis in range(ndim):
        own, length = axis + source.ndim - ndim, shape[axis]
        size *= length
        if not 0 < size < 1e15 or (own >= 0 and source.shape[own] not in (1, length)):
            return np.broadcast_to(x, shape)
        sizes[axis], strides[axis] = <npy_intp>length, 0 if own < 0 or source.shape[own] == 1 else source.strides[own]
    source.ndim, source.shape, source.strides = ndim, &sizes[0], &strides[0]
    cdef ndarray view = view_of(x, &source).computed()
    cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
    return view
