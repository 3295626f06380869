"""Keys that hold small arrays, for which NumPy's own indexing serves."""

import numpy as np

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._core.array cimport wrap
from arrayx._core.constants cimport as_number
from arrayx._core.eager cimport DIALECT, NUMPY, plain
from arrayx._host.layouts cimport describe, extent_of, has_distinct_elements, overlap
from arrayx._host.pending cimport finish_readers
from arrayx._host.values cimport Operand

cnp.import_array()

cdef Py_ssize_t worth_threads = 1 << 20  # bytes

cdef struct Found:
    int traits
    Py_ssize_t count  # of the elements of the largest array
    bint has_axes, has_slices


cdef tuple for_numpy(ArrayState x, object key, Found* found):
    """The key with ndarrays, if it has only masks, integers and whole slices. Else None."""
    cdef ndarray values
    found[0], index = Found(x._traits, 1, False, False), []
    for item in <tuple>key if type(key) is tuple else (key,):
        if isinstance(item, ArrayState):
            if (<ArrayState>item).place is not x.place or item.size >= worth_threads:
                return None
            found.traits, values = found.traits | (<ArrayState>item)._traits, plain(item)
            if values is None or (<object>values).dtype.char not in ("?bhilHI" if values.ndim else "bhilHI"):
                return None
            found.count, found.has_axes = max(found.count, cnp.PyArray_SIZE(values)), found.has_axes or values.ndim
            item = values
        elif type(item) is slice and item.start is None and item.stop is None and item.step is None:
            found.has_slices = True
        elif type(item) is not int:
            return None
        index.append(item)
    return tuple(index) if ndarray in map(type, index) else None


cdef object gathered(ArrayState x, object key):
    """The small copy that one array selects, or 0-d ones among integers."""
    cdef Found found
    index, memory = for_numpy(x, key, &found), x.value()
    if index is None or found.has_slices or (found.has_axes and len(index) > 1) or not memory.size:
        return None
    nbytes = found.count * memory.itemsize
    for size in memory.shape[index[0].ndim if found.has_axes and index[0].dtype.kind == "b" else len(index):]:
        nbytes *= size
    try:
        return wrap(np.asarray(memory[index], order="C"), found.traits, x.place) if nbytes < worth_threads else None
    except (IndexError, OverflowError):
        return None


cdef object selected(ArrayState x, object key):
    """What NumPy selects with arrays, in its dialect."""
    cdef Found found
    index = for_numpy(x, key, &found)
    if index is None or not found.has_axes or found.traits & DIALECT != NUMPY:
        return None
    return wrap(x.value()[index], found.traits, x.place)


cdef bint scattered(ArrayState x, Layout* whole, object key, object value) except -1:
    """Write a number or an array of the same dtype. Beside slices, the dialects place the axes differently."""
    cdef Found found
    cdef Operand other
    index = for_numpy(x, key, &found)
    if index is None or not found.has_axes or not has_distinct_elements(whole):
        return False
    if len(index) > 1 and found.traits & DIALECT != NUMPY:
        return False
    if isinstance(value, ArrayState):
        value = plain(value) if (<ArrayState>value).place is x.place else None
        if value is None or cnp.PyArray_TYPE(<ndarray>value) != whole.type_num:
            return False
    elif not as_number(&other, value, whole.type_num):
        return False
    for item in (*index, value):
        if type(item) is ndarray and (not describe(&other.at, item) or overlap(extent_of(&other.at), extent_of(whole))):
            return False
    memory = x.value()
    finish_readers(memory)
    try:
        memory[index] = value
    except (IndexError, OverflowError, TypeError, ValueError):  # which come before any write
        return False
    x._alias.storage.writes += 1
    return True
