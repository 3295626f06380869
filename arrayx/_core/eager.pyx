"""Operations on values that are at hand on the host and that nothing follows: no tape, transform, recording or hook.

Each function here gives what `bind` would, or declines. None words an error.
"""

from itertools import zip_longest
from math import prod

import numpy as np

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.float cimport FLT_MAX
from libc.math cimport fabs, isinf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from arrayx._core.array cimport Alias, alias_of, wrap
from arrayx._core.modes cimport Switch
from arrayx._host.plans cimport TYPES, Kernel, copying
from arrayx._host.values cimport Operand, describe, evaluate, finish_readers, store

from arrayx._base.errors import quiet
from arrayx._base.settings import COMPILE
from arrayx._core import modes as _modes
from arrayx._core.snapshots import WATCHING
from arrayx._lazy.graph import Node
from arrayx._memory.host import LARGE

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    void PyArray_ScalarAsCtype(object, void*)
    Py_ssize_t Py_REFCNT(void*)

cdef union Integer:
    int8_t i1
    int16_t i2
    int32_t i4
    int64_t i8

SMALL = 2 * LARGE  # bytes; from here on, the lazy device records an operation

cdef Py_ssize_t small = SMALL
cdef Switch switch = _modes.switch
cdef object modes = _modes.modes, compile_entry = COMPILE.entry, node_type = Node
cdef object float64 = np.float64, int64 = np.int64
cdef dict watchers = WATCHING[0]
cdef list newly_watched = WATCHING[1]
cdef object set_apart = WATCHING[2]
cdef list scalar_types = [(<object>cnp.PyArray_DescrFromType(k)).type if copying(k) else None for k in range(TYPES)]


def _references(_, x, /):
    return Py_REFCNT(<void*>x)


cdef Py_ssize_t to_a_temporary = _references(None, object())  # what Cython adds to the count is measured, not assumed


cdef bint is_temporary(object x) noexcept:
    return Py_REFCNT(<void*>x) <= to_a_temporary


cdef bint is_free(ArrayState x) except -1:
    """The guard: whether an array is up to date, and nothing follows it."""
    if not switch.fast or (x._alias is not None and x._alias.epoch != x._alias.storage.epoch):
        return False
    return x._edge is None or not modes.grad


cdef inline object value_of_node(object data):
    if type(data) is node_type and data.device._host and (compile_entry() is None or COMPILE.get() == "auto"):
        return data.value
    return None


cpdef object plain(ArrayState x):
    """The values of an array that passes the guard, if they are on the host and nothing has to be compiled for them."""
    if not is_free(x):
        return None
    data = x.value()
    return data if type(data) is ndarray else value_of_node(data)


cpdef ArrayState beside(ArrayState x, object value, int traits):
    """A kernel's result, on the device of `x`."""
    if type(value) is not ndarray:
        value = np.asarray(value)
    if is_on_cpu(x):
        return wrap(value, traits)
    node = node_type()
    node.value, node.device = value, x.payload.device
    return wrap(node, traits)


cpdef bint together(ArrayState x, ArrayState y) except -1:
    if is_on_cpu(x) or is_on_cpu(y):
        return is_on_cpu(x) and is_on_cpu(y)
    return type(x.payload) is type(y.payload) and x.payload.device is y.payload.device


# Operands


cdef object source_of(ArrayState x, Operand* operand):
    """Describe an array to the executor. Returns what the description borrows, or None if it cannot take the array."""
    if not is_free(x):
        return None
    source = x.pending if x.pending is not None else x.payload
    if not is_on_cpu(x):
        source = value_of_node(source)
        if type(source) is not ndarray or cnp.PyArray_NBYTES(<ndarray>source) >= small:
            return None
    return source if describe(operand, source) else None


cdef bint as_floating(Operand* operand, double real, double imaginary) noexcept:
    if operand.type_num == cnp.NPY_DOUBLE or operand.type_num == cnp.NPY_CDOUBLE:
        operand.number[0], operand.number[1] = real, imaginary
        return True
    if (fabs(real) > FLT_MAX and not isinf(real)) or (fabs(imaginary) > FLT_MAX and not isinf(imaginary)):
        return False
    cdef float pair[2]
    pair[0], pair[1] = <float>real, <float>imaginary
    memcpy(operand.number, pair, sizeof(pair))
    return True


cdef bint as_integer(Operand* operand, int64_t whole) noexcept:
    cdef int size = copying(operand.type_num).itemsize
    cdef bint is_signed = cnp.PyTypeNum_ISSIGNED(operand.type_num)
    cdef int64_t limit = (<int64_t>1) << (8 * size - is_signed) if size < 8 else 0
    if (whole < 0 and not is_signed) or (limit and not -limit <= whole < limit):
        return False
    cdef Integer narrow
    if size == 1:
        narrow.i1 = <int8_t>whole
    elif size == 2:
        narrow.i2 = <int16_t>whole
    elif size == 4:
        narrow.i4 = <int32_t>whole
    else:
        narrow.i8 = whole
    memcpy(operand.number, &narrow, size)
    return True


cdef bint as_number(Operand* operand, object number, int type_num) except -1:
    """Describe a number, if beside an array of a dtype it takes that dtype, and fits."""
    cdef int overflow = 0
    cdef int64_t whole
    cdef bint is_complex = cnp.PyTypeNum_ISCOMPLEX(type_num), is_inexact = is_complex or cnp.PyTypeNum_ISFLOAT(type_num)
    cdef bint is_double = type_num == cnp.NPY_DOUBLE or type_num == cnp.NPY_CDOUBLE
    operand.source, operand.ndim, operand.size, operand.type_num = NULL, 0, 1, type_num
    if type(number) is float or (is_double and type(number) is float64):
        return is_inexact and as_floating(operand, number, 0)
    if type(number) is int or (is_double and type(number) is int64):
        whole = PyLong_AsLongLongAndOverflow(number, &overflow)
        if overflow or type_num == cnp.NPY_BOOL:
            return False
        return as_floating(operand, <double>whole, 0) if is_inexact else as_integer(operand, whole)
    if type(number) is scalar_types[type_num]:
        PyArray_ScalarAsCtype(number, operand.number)
        return True
    if type(number) is bool and type_num == cnp.NPY_BOOL:
        return as_integer(operand, number)
    return is_complex and type(number) is complex and as_floating(operand, number.real, number.imag)


cdef bint lies_in_c_order(Operand* operand) noexcept:
    if operand.ndim < 2 or type(<object>operand.source) is not ndarray:
        return True
    cdef Py_ssize_t stride, inner = 0
    cdef int axis
    for axis in range(operand.ndim - 1, -1, -1):
        stride = abs(cnp.PyArray_STRIDE(<ndarray>operand.source, axis))
        if stride and operand.shape[axis] > 1:
            if stride < inner:
                return False
            inner = stride
    return True


cdef object apply(Kernels kernels, object x, object y, bint as_numpy):
    cdef Operand own, other
    own.is_temporary, other.is_temporary = is_temporary(x), is_temporary(y)
    cdef bint is_first = isinstance(x, ArrayState)
    if not is_first:
        if not isinstance(y, ArrayState):
            return None
        own.is_temporary = other.is_temporary
    cdef ArrayState array = <ArrayState>(x if is_first else y)
    source = source_of(array, &own)
    if source is None:
        return None
    cdef Kernel* kernel = &kernels.by_type[own.type_num]
    cdef int traits = array._traits
    cdef bint on_cpu = is_on_cpu(array)
    if not kernel.loop or (kernel.arity == 1) != (y is None) or (as_numpy and not lies_in_c_order(&own)):
        return None
    if is_first and isinstance(y, ArrayState):
        second = source_of(<ArrayState>y, &other)
        if second is None or other.type_num != own.type_num or not together(array, <ArrayState>y):
            return None
        if as_numpy and not lies_in_c_order(&other):
            return None
        if not on_cpu and own.size * other.size * kernel.itemsize >= small and not broadcasts_small(source, second):
            return None
        traits |= (<ArrayState>y)._traits
    elif y is not None and not as_number(&other, y if is_first else x, own.type_num):
        return None
    if as_numpy and traits & DIALECT != NUMPY:
        return None
    if is_first:
        value = evaluate(kernels, kernel, &own, NULL if y is None else &other, on_cpu, as_numpy)
    else:
        value = evaluate(kernels, kernel, &other, &own, on_cpu, as_numpy)
    if value is None:
        return None
    if as_numpy and type(value) is ndarray and not cnp.PyArray_NDIM(<ndarray>value):
        return value[()]
    return wrap(value, traits) if on_cpu else beside(array, value, traits)


cpdef bint broadcasts_small(ndarray a, ndarray b) except -1:
    """Whether two small operands broadcast to a small result, if they do at all."""
    if cnp.PyArray_SAMESHAPE(a, b) or cnp.PyArray_NBYTES(a) * cnp.PyArray_SIZE(b) < small:
        return True
    sizes = zip_longest((<object>a).shape[::-1], (<object>b).shape[::-1], fillvalue=1)
    return prod(map(max, sizes)) * cnp.PyArray_ITEMSIZE(a) < small


# Writes


cdef ndarray to_write(ArrayState x):
    if not (is_on_cpu(x) and is_free(x)):
        return None
    cdef Alias alias = alias_of(x)
    cdef ArrayState owner = x if alias.base is None else alias.base
    if owner._alias is None or owner._alias.storage is not alias.storage or owner._alias.epoch != alias.epoch:
        return None
    if (owner._edge is not None or owner._alias.frozen) and modes.grad:
        return None
    if watchers or newly_watched:
        set_apart(x.payload)
    return x.payload if type(x.payload) is ndarray else None


cdef bint write(ArrayState x, ndarray memory, Kernels kernels, object value, bint warns) except -1:
    cdef Operand operand
    operand.is_temporary = is_temporary(value)
    if isinstance(value, ArrayState):
        source = source_of(<ArrayState>value, &operand) if is_on_cpu(<ArrayState>value) else None
        if source is None:
            return False
    elif not (copying(cnp.PyArray_TYPE(memory)) and as_number(&operand, value, cnp.PyArray_TYPE(memory))):
        return False
    if not store(memory, kernels, &operand, warns):
        return False
    x._alias.storage.writes += 1
    return True


cdef bint write_element(ArrayState x, ndarray memory, char* element, object number) except -1:
    cdef Operand operand
    if not (copying(cnp.PyArray_TYPE(memory)) and as_number(&operand, number, cnp.PyArray_TYPE(memory))):
        return False
    finish_readers(memory)
    memcpy(element, operand.number, cnp.PyArray_ITEMSIZE(memory))
    x._alias.storage.writes += 1
    return True


# A primitive's own kernel, where that is no ufunc, or for a dtype that the executor lacks


def numbers_for(dtype):
    """The types of number that NumPy converts to a dtype as arrayx does, beside an array of it."""
    if dtype.itemsize == 2 and dtype.kind not in "iu":
        return ()
    return (dtype.type, *{"b": (), "i": (int,), "u": (int,)}.get(dtype.kind, (int, float)))


cdef class Shortcut:
    """An element-wise primitive as a function of arrays and numbers that have one of some dtypes, or else None."""

    def __init__(self, prim, dtypes):
        self.kernel = prim.numpy if prim.ufunc and len(prim.operands) <= 2 else None
        on_real = getattr(self.kernel, "on_real", None)
        self.kernels = Kernels(on_real or self.kernel, [d for d in dtypes if on_real is None or d.kind != "c"])
        self.numbers = {dtype: numbers_for(dtype) for dtype in dtypes}
        self.count = len(prim.operands)

    def __call__(self, x, y=None, *others):
        return None if others else self.run(x, y)

    cdef object run(self, object x, object y):
        if self.kernel is None or (self.count == 1) != (y is None):
            return None
        out = apply(self.kernels, x, y, False)
        return self.by_its_kernel(x, y) if out is None else out

    cdef object by_its_kernel(self, object x, object y):
        array, other = (x, y) if isinstance(x, ArrayState) else (y, x)
        if not isinstance(array, ArrayState) or ((<ArrayState>array).pending is not None and array.size >= small):
            return None
        a, traits = plain(array), array._traits
        if a is None or a.nbytes >= small or a.dtype not in self.numbers:
            return None
        try:
            if self.count == 1:
                return beside(array, quiet().run(self.kernel, a, order="C"), traits)
            if type(other) in self.numbers[a.dtype]:
                b = quiet().run(np.array, other, a.dtype)
            elif not (isinstance(other, ArrayState) and other.dtype is a.dtype and together(array, other)):
                return None
            else:
                b, traits = plain(other), traits | other._traits
                if b is None or b.nbytes >= small or not broadcasts_small(a, b):
                    return None
            a, b = (a, b) if array is x else (b, a)
            return beside(array, quiet().run(self.kernel, a, b, order="C"), traits)
        except (ValueError, ArithmeticError):
            return None


def computed(kernel, x, y):
    """Any kernel's result for two small arrays of one dtype, unless it gives None or raises `ValueError`."""
    if not (isinstance(x, ArrayState) and isinstance(y, ArrayState)):
        return None
    a, b = plain(x), plain(y)
    if a is None or b is None or a.dtype is not b.dtype or not together(x, y):
        return None
    try:
        value = quiet().run(kernel, a, b) if a.nbytes < small > b.nbytes else None
    except ValueError:
        return None
    return None if value is None else beside(x, value, x._traits | y._traits)


def viewed(ArrayState x not None, prim, params):
    """The value of a view primitive, whose parameters are known to fit."""
    data = plain(x)
    if data is None:
        return None
    if is_on_cpu(x):
        return wrap(prim.numpy(data, **params), x._traits)
    if data.nbytes >= LARGE:
        return None
    value = prim.numpy(data, **params)
    return None if value.nbytes >= LARGE else beside(x, value, x._traits)


def named_as(front, general):
    """A compiled function under the name and the docstring of the one in Python that it stands before."""
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(front, name, getattr(general, name))
    return front
