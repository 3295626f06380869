"""The compiled front of each operator. What it declines goes to a function in Python, which sees the same caller."""

import numpy as np

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._core.array cimport ArrayState
from arrayx._core.eager cimport (
    ALONE,
    AUGMENTED,
    DIALECT,
    NUMPY,
    REFLECTED,
    Shortcut,
    apply,
    beside,
    broadcasts_small,
    is_free,
    is_on_cpu,
    plain,
    to_write,
    together,
    write,
)
from arrayx._core.modes cimport is_for_user as called_by_user
from arrayx._host.plans cimport Kernels
from arrayx._host.values cimport finish_readers

from arrayx._base.dtypes import BY_NUMPY, bfloat16
from arrayx._core.eager import SMALL, named_as
from arrayx._core.in_place import updated_lazily

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void (*dotfunc)(void*, Py_ssize_t, void*, Py_ssize_t, void*, Py_ssize_t, void*) noexcept nogil
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(void*)
    void* descriptor "PyArray_DESCR"(ndarray)
    object PyArray_Scalar(void*, void*, void*)

NUMBERS = frozenset({bool, int, float, complex, *[dtype.type for dtype in BY_NUMPY if dtype is not bfloat16]})

cdef frozenset numbers = NUMBERS
cdef Py_ssize_t small = SMALL
cdef int unknown_to_numpy = bfloat16.num
cdef Kernels square = Kernels(np.square), root = Kernels(np.sqrt), reciprocal = Kernels(np.reciprocal)
cdef dict FORMS = {"": ALONE, "r": REFLECTED, "i": AUGMENTED}
cdef object matmul = np.matmul, power = np.power


cdef object by_primitive(Shortcut shortcut, int form, object x, object other):
    cdef ndarray memory
    if other is None:
        return None
    if form != AUGMENTED:
        return shortcut.run(other, x) if form == REFLECTED else shortcut.run(x, other)
    if not is_on_cpu(<ArrayState>x):
        return x if updated_lazily(x, shortcut, other) else None
    memory = to_write(<ArrayState>x)
    return x if memory is not None and write(<ArrayState>x, memory, shortcut.kernels, other, False) else None


def operator(general, Shortcut shortcut not None, form=""):
    """`general`, behind a primitive. The `form` "r" is a reflected operator, and "i" an augmented one."""
    cdef int kind = FORMS[form]

    def method(ArrayState self not None, other, /):
        out = by_primitive(shortcut, kind, self, other)
        return general(self, other) if out is None else out

    return named_as(method, general)


# NumPy's dialect


cdef object small_value(object x):
    """What NumPy gets for an operand, if that is small or a number. Else None."""
    if not isinstance(x, ArrayState):
        return x if type(x) in numbers else None
    if not is_free(<ArrayState>x) or ((<ArrayState>x).pending is not None and x.size * x.dtype.itemsize >= small):
        return None
    value = plain(<ArrayState>x)
    if type(value) is not ndarray or cnp.PyArray_TYPE(<ndarray>value) == unknown_to_numpy:
        return None
    return value if cnp.PyArray_NBYTES(<ndarray>value) < small else None


cdef object dot(ndarray a, ndarray b):
    """The product of two vectors of real floats, as NumPy's `matmul` finds it. Else None."""
    cdef double result
    cdef int kind = cnp.PyArray_TYPE(a)
    if a.ndim != 1 or b.ndim != 1 or a.shape[0] != b.shape[0] or not a.shape[0] or kind != cnp.PyArray_TYPE(b):
        return None
    if kind != cnp.NPY_DOUBLE or not (cnp.PyArray_ISBEHAVED_RO(a) and cnp.PyArray_ISBEHAVED_RO(b)):
        return None
    PyDataType_GetArrFuncs(descriptor(a)).dotfunc(a.data, a.strides[0], b.data, b.strides[0], &result, a.shape[0], NULL)
    return PyArray_Scalar(&result, descriptor(a), NULL) if result - result == 0 else None  # else NumPy may warn


cdef object by_numpy(object theirs, Kernels kernels, int form, object x, object other):
    """NumPy's own function for small operands that the executor does not take, such as those of two dtypes."""
    a, b = small_value(x), None if other is None else small_value(other)
    if a is None or (b is None and other is not None):
        return None
    cdef ArrayState array = <ArrayState>(x if isinstance(x, ArrayState) else other)
    cdef int traits = array._traits
    if type(a) is ndarray and type(b) is ndarray:
        traits |= (<ArrayState>other)._traits
        if not together(array, <ArrayState>other):
            return None
        if kernels.ufunc is not matmul and not broadcasts_small(a, b):
            return None
    if traits & DIALECT != NUMPY:
        return None
    if form == AUGMENTED:
        if to_write(array) is None:
            return None
        finish_readers(a)
        theirs(a, b)
        array._alias.storage.writes += 1
        return x
    result = dot(a, b) if kernels.ufunc is matmul and type(a) is ndarray and type(b) is ndarray else None
    if result is None:
        if not is_on_cpu(array) and kernels.ufunc is matmul and not is_small_product(a, b):
            return None
        result = theirs(a) if other is None else theirs(b, a) if form == REFLECTED else theirs(a, b)
    if type(result) is not ndarray:
        return result
    if is_on_cpu(array) or cnp.PyArray_NDIM(<ndarray>result) < 2 or cnp.PyArray_IS_C_CONTIGUOUS(<ndarray>result):
        return beside(array, result, traits)
    return in_its_order(result, array.device, traits)


cdef bint is_small_product(object a, object b) except -1:
    return type(a) is not ndarray or type(b) is not ndarray or a.ndim == 1 or b.ndim == 1 or a.nbytes * b.size < small


cdef object in_its_order = None


def place_with(function):
    global in_its_order
    in_its_order = function


cdef object as_numpy(object theirs, Kernels kernels, int form, object x, object other):
    cdef ndarray memory
    if form == AUGMENTED:
        memory = to_write(<ArrayState>x) if (<ArrayState>x)._traits & DIALECT == NUMPY else None
        if memory is not None and kernels.ufunc is not power and write(<ArrayState>x, memory, kernels, other, True):
            return x
        out = None
    else:
        out = apply(kernels, other, x, True) if form == REFLECTED else apply(kernels, x, other, True)
    return by_numpy(theirs, kernels, form, x, other) if out is None else out


cdef Kernels in_place_of_power(object x, object exponent):
    """What NumPy's `**` calls for some exponents, or None."""
    if type(exponent) is int and exponent == 2:
        return square
    if type(exponent) is float and exponent == 0.5:
        return root
    return reciprocal if type(exponent) is int and exponent == -1 and x.dtype.kind in "fc" else None


def numpy_operator(general, theirs, ufunc, Shortcut shortcut, form=""):
    """An operator of `ndarray`, whose `general(x, other, is_for_user)` has the rest. `theirs` is NumPy's."""
    cdef Kernels kernels = Kernels(ufunc)
    cdef int kind = FORMS[form]

    def method(ArrayState x not None, other, /, is_for_user=False):
        cdef Kernels special = None
        out = None
        if is_for_user or called_by_user():
            is_for_user = True
            if ufunc is power and kind == ALONE:
                special = in_place_of_power(x, other)
            if special is not None:
                out = apply(special, x, None, True)
                if out is None:
                    out = by_numpy(theirs, kernels, kind, x, other)
            elif type(other) is type(x) or type(other) in numbers:
                out = as_numpy(theirs, kernels, kind, x, other)
                # In the standard's dialect, only a 0-d result is another than `Array`'s.
                if out is None and shortcut is not None and x._traits & DIALECT != NUMPY and x.ndim:
                    if type(other) is not type(x) or other._traits & DIALECT != NUMPY:
                        out = by_primitive(shortcut, kind, x, other)
        elif shortcut is not None:
            out = by_primitive(shortcut, kind, x, other)
        return general(x, other, is_for_user) if out is None else out

    return named_as(method, general)


def numpy_unary(general, theirs, ufunc):
    """The same for an operator of one operand."""
    cdef Kernels kernels = Kernels(ufunc)

    def method(ArrayState x not None, /):
        out = as_numpy(theirs, kernels, ALONE, x, None) if called_by_user() else None
        return general(x) if out is None else out

    return named_as(method, general)


def numpy_ufunc(general):
    """The `__call__` of a class whose instances have the `_kernels` of a ufunc, or None to leave all to `general`."""

    def __call__(self, *args, **kwargs):
        cdef Kernels kernels = self._kernels
        cdef Py_ssize_t count = len(args)
        if not kwargs and 0 < count <= 2 and count == self._count and called_by_user():
            x, y = args[0], args[count - 1]
            if type(x) in numbers and type(y) in numbers:  # a constant, on any device and in any recording
                return self._original(*args)
            if kernels is not None and y is not None and (isinstance(x, ArrayState) or isinstance(y, ArrayState)):
                out = as_numpy(kernels.ufunc, kernels, ALONE, x, y if count == 2 else None)
                if out is not None:
                    return out
        return general(self, *args, **kwargs)

    return named_as(__call__, general)


def array_ufunc(general, dict reflected):
    """`__array_ufunc__`, through which NumPy's scalars pass an operator on. That is `reflected` by its ufunc."""

    def call(ArrayState x not None, ufunc, method, *inputs, **kwargs):
        if not kwargs and len(inputs) == 2 and inputs[1] is x and x._traits & DIALECT == NUMPY and method == "__call__":
            if type(inputs[0]) in numbers and ufunc in reflected:
                return getattr(x, reflected[ufunc])(inputs[0])
        return general(x, ufunc, method, *inputs, **kwargs)

    return named_as(call, general)
