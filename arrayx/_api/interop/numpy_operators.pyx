"""A user's operators and ufuncs in NumPy's dialect: NumPy's loops in the executor, or else NumPy's own function.

That gives NumPy's values, dtypes, memory order, scalars and warnings. What it declines goes to a function in Python.
"""

from functools import update_wrapper

import numpy as np

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._core.array cimport ArrayState, dtype_of, source_of, wrap
from arrayx._core.constants cimport as_number
from arrayx._core.eager cimport COMMITTED, DIALECT, NUMPY, is_free, update, writable
from arrayx._core.modes cimport is_for_user as called_by_user
from arrayx._core.operators cimport ALONE, AUGMENTED, REFLECTED, Operator
from arrayx._host.buffers cimport SMALLEST, recycling
from arrayx._host.kernels cimport TYPES, Kernel, Kernels
from arrayx._host.layouts cimport Layout, describe
from arrayx._host.pending cimport Pending, finish_readers
from arrayx._host.values cimport MAY_WAIT, WARNS, Operand, as_operand, converted, evaluate

from arrayx._api.interop.direct_calls import FUSES
from arrayx._base.devices import CPU
from arrayx._base.dtypes import BY_NUMPY, STANDARD, bfloat16

cnp.import_array()
cnp.import_umath()


cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_getfperr()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void (*dotfunc)(void*, Py_ssize_t, void*, Py_ssize_t, void*, Py_ssize_t, void*) noexcept nogil
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(void*)
    object PyArray_Scalar(void*, void*, void*)

NUMBERS = frozenset({bool, int, float, complex, *[dtype.type for dtype in BY_NUMPY if dtype is not bfloat16]})

cdef frozenset numbers = NUMBERS
cdef Py_ssize_t fuses = FUSES
cdef int unknown_to_numpy = bfloat16.num
cdef Kernels square = Kernels(np.square), root = Kernels(np.sqrt), reciprocal = Kernels(np.reciprocal)
cdef object matmul = np.matmul, power = np.power, divide = np.divide, cpu = CPU, float64 = np.dtype(np.float64)
cdef frozenset logical = frozenset({np.logical_and, np.logical_or, np.logical_xor})

cdef int promoted[TYPES][TYPES]
for _first in STANDARD:
    for _second in STANDARD:
        promoted[<int>_first.num][<int>_second.num] = np.promote_types(_first, _second).num


cdef bint lies_in_c_order(Layout* at) noexcept:
    cdef Py_ssize_t inner = 0
    cdef int axis
    for axis in range(at.ndim - 1 if at.data and at.ndim > 1 else -1, -1, -1):
        if at.strides[axis] and at.shape[axis] > 1:
            if abs(at.strides[axis]) < inner:
                return False
            inner = abs(at.strides[axis])
    return True


cdef object described(ArrayState x, Operand* operand):
    """Returns what the description borrows, or None if the executor cannot take the array."""
    source = source_of(x)
    return source if is_free(x) and as_operand(operand, source) and lies_in_c_order(&operand.at) else None


cdef object device_of(ArrayState x, ArrayState y):
    """None if the two must not meet."""
    if x.place is y.place or (x._traits & ~y._traits & COMMITTED):
        return x.place
    if x._traits & COMMITTED:
        return None
    return y.place if y._traits & COMMITTED or x.place is cpu else x.place


cdef object in_executor(Kernels kernels, object x, object y):
    """`y` is None for a kernel of one operand. Of two dtypes, this takes only those that make a floating one."""
    cdef Operand operands[2]
    cdef bint is_first = isinstance(x, ArrayState)
    cdef Operand* own = &operands[not is_first]
    cdef Operand* other = &operands[is_first]
    cdef ArrayState array = <ArrayState>(x if is_first else y)
    cdef int traits = array._traits, common
    source, given, device, second = described(array, own), y if is_first else x, array.place, None
    if source is None:
        return None
    common = own.at.type_num
    if isinstance(given, ArrayState):
        second, device = described(<ArrayState>given, other), device_of(array, <ArrayState>given)
        if second is None or device is None:
            return None
        traits, common = traits | (<ArrayState>given)._traits, promoted[common][other.at.type_num]
        if own.at.type_num != other.at.type_num and cnp.PyTypeNum_ISINTEGER(own.at.type_num):
            if cnp.PyTypeNum_ISINTEGER(other.at.type_num) and not cnp.PyTypeNum_ISINTEGER(common):
                return None  # NumPy compares signed and unsigned integers exactly
    elif type(given) is float and common < cnp.NPY_FLOAT:
        common = cnp.NPY_DOUBLE
    elif type(given) is float and common != cnp.NPY_DOUBLE and kernels.ufunc in logical:
        return None  # NumPy takes the truth of a number before it rounds
    if kernels.ufunc is divide and common < cnp.NPY_FLOAT:
        common = cnp.NPY_DOUBLE
    cdef Kernel* kernel = &kernels.by_type[common]
    if not kernel.loop or (kernel.arity == 1) != (y is None) or traits & DIALECT != NUMPY:
        return None
    if second is None and y is not None and not as_number(other, given, common):
        return None
    if own.at.type_num != common and (source := converted(own, common, 0)) is None:
        return None
    if second is not None and other.at.type_num != common and (second := converted(other, common, 0)) is None:
        return None
    value = evaluate(kernels, kernel, operands, MAY_WAIT | WARNS)
    if value is None:
        return None
    out = wrap(value, traits, device)
    return out if own.at.ndim or (y is not None and other.at.ndim) else out.value()[()]


cdef object for_numpy(object x, bint is_product):
    """What NumPy gets for an operand, unless a formula would gain on it. Else None."""
    if not isinstance(x, ArrayState):
        return x if type(x) in numbers else None
    cdef ArrayState array = <ArrayState>x
    if not is_free(array) or (<cnp.dtype>dtype_of(array)).type_num == unknown_to_numpy:
        return None
    if type(array.pending) is Pending and not is_product and 8 * array.pending.size >= fuses:
        return None
    cdef ndarray value = array.value()
    # A formula gains only on a stack of products, and would copy a strided matrix.
    return value if (is_product and value.ndim <= 2) or cnp.PyArray_NBYTES(value) < fuses else None


cdef object dot(object x, object y):
    """The product of two vectors of float64, as NumPy finds it. Else None."""
    cdef Layout a, b
    cdef double result
    if not (isinstance(x, ArrayState) and isinstance(y, ArrayState) and (<ArrayState>x).place is (<ArrayState>y).place):
        return None
    if not (is_free(x) and is_free(y)) or ((<ArrayState>x)._traits | (<ArrayState>y)._traits) & DIALECT != NUMPY:
        return None
    if not (describe(&a, source_of(x)) and describe(&b, source_of(y)) and a.data and b.data):
        return None
    if not (a.ndim == b.ndim == 1 and a.size == b.size > 0 and a.type_num == b.type_num == cnp.NPY_DOUBLE):
        return None
    if a.strides[0] <= 0 or b.strides[0] <= 0 or a.size * a.itemsize >= SMALLEST:
        return None
    PyUFunc_getfperr()  # which clears them
    PyDataType_GetArrFuncs(<void*>float64).dotfunc(a.data, a.strides[0], b.data, b.strides[0], &result, a.size, NULL)
    return None if PyUFunc_getfperr() else PyArray_Scalar(&result, <void*>float64, NULL)  # NumPy may have to warn


def dot_in_front_of(general):
    """`numpy.dot`. Loops over rows are full of it."""

    def call(*args, **kwargs):
        out = dot(args[0], args[1]) if len(args) == 2 and not kwargs and called_by_user() else None
        return general(*args, **kwargs) if out is None else out

    return update_wrapper(call, general)


cdef object by_numpy(object theirs, Kernels kernels, int form, object x, object other):
    cdef bint is_product = kernels.ufunc is matmul, is_large = False
    a, b = for_numpy(x, is_product), None if other is None else for_numpy(other, is_product)
    if a is None or (b is None and other is not None):
        return None
    cdef ArrayState array = <ArrayState>(x if isinstance(x, ArrayState) else other)
    cdef int traits = array._traits
    device = array.place
    if type(a) is ndarray and type(b) is ndarray:
        traits, device = traits | (<ArrayState>other)._traits, device_of(array, <ArrayState>other)
        is_large = cnp.PyArray_NBYTES(<ndarray>a) + cnp.PyArray_NBYTES(<ndarray>b) >= SMALLEST
    if traits & DIALECT != NUMPY or device is None:
        return None
    if form == AUGMENTED:
        if writable(array) is None:
            return None
        finish_readers(a)
        theirs(a, b)
        array._alias.storage.writes += 1
        return x
    args = (a,) if other is None else (b, a) if form == REFLECTED else (a, b)
    result = recycling(theirs, args, None) if is_large else theirs(*args)
    return wrap(result, traits, device) if type(result) is ndarray else result


cdef object as_numpy(object theirs, Kernels kernels, int form, object x, object other, int how):
    if kernels.ufunc is matmul:
        out = None if form == AUGMENTED else dot(x, other)
    elif form == AUGMENTED:
        is_ours = (<ArrayState>x)._traits & DIALECT == NUMPY and kernels.ufunc is not power
        out = x if is_ours and update(<ArrayState>x, kernels, other, how | WARNS) else None
    else:
        out = in_executor(kernels, other, x) if form == REFLECTED else in_executor(kernels, x, other)
    return by_numpy(theirs, kernels, form, x, other) if out is None else out


cdef Kernels in_place_of_power(ArrayState x, object exponent):
    """What NumPy's `**` calls for some exponents, or None."""
    if type(exponent) is int and exponent == 2:
        return square
    if type(exponent) is float and exponent == 0.5:
        return root
    return reciprocal if type(exponent) is int and exponent == -1 and dtype_of(x).kind in "fc" else None


cdef class NumPyOperator(Operator):
    """An operator of `ndarray`, whose `general(x, other, is_for_user)` has the rest. `theirs` is NumPy's."""

    cdef Kernels kernels
    cdef object theirs

    def __init__(self, general, prim, form, theirs, ufunc):
        Operator.__init__(self, general, prim, form)
        self.theirs, self.kernels = theirs, Kernels(ufunc)

    cdef object call(self, ArrayState x, object other, object value, int how, bint is_for_user):
        cdef Kernels special = None
        cdef bint is_plain = type(other) is type(x) or type(other) in numbers
        cdef int traits = x._traits | ((<ArrayState>other)._traits if type(other) is type(x) else 0)
        is_for_user, out = is_for_user or called_by_user(), None
        if is_for_user and self.kernels.ufunc is power and self.form == ALONE:
            special = in_place_of_power(x, other)
        if special is not None:
            out = in_executor(special, x, None)
            out = by_numpy(self.theirs, self.kernels, ALONE, x, other) if out is None else out
        elif not is_for_user:
            out = self.by_primitive(x, other, how)
        elif is_plain and traits & DIALECT == NUMPY:
            out = as_numpy(self.theirs, self.kernels, self.form, x, other, how)
        elif is_plain and x.ndim:  # in the standard's dialect, only a 0-d result is another than `Array`'s
            out = self.by_primitive(x, other, how)
        return self.general(x, other, is_for_user) if out is None else out


def numpy_unary(general, theirs, ufunc):
    """The same for an operator of one operand."""
    cdef Kernels kernels = Kernels(ufunc)

    def method(ArrayState x not None, /):
        out = as_numpy(theirs, kernels, ALONE, x, None, 0) if called_by_user() else None
        return general(x) if out is None else out

    return update_wrapper(method, general)


cdef class Ufunc:
    """The base of a class for NumPy's ufuncs, whose method `_called` has the rest. It gets all, without `kernels`."""

    cdef readonly object _original
    cdef readonly int _count
    cdef Kernels kernels

    def __init__(self, original, bint has_kernels):
        self._original, self._count, self.kernels = original, original.nin, Kernels(original) if has_kernels else None

    def __call__(self, *args, **kwargs):
        cdef Py_ssize_t count = len(args)
        if not kwargs and 0 < count <= 2 and count == self._count and called_by_user():
            x, y = args[0], args[count - 1]
            if not (isinstance(x, ArrayState) or isinstance(y, ArrayState)):
                if type(x) in numbers and type(y) in numbers:  # a constant, on any device and in any recording
                    return self._original(*args)
            elif self.kernels is not None and y is not None:
                out = as_numpy(self._original, self.kernels, ALONE, x, y if count == 2 else None, 0)
                if out is not None:
                    return out
        return self._called(*args, **kwargs)


def array_ufunc(general, dict reflected):
    """`__array_ufunc__`, through which NumPy's scalars pass an operator on. That is `reflected` by its ufunc."""

    def call(ArrayState x not None, ufunc, method, *inputs, **kwargs):
        if not kwargs and len(inputs) == 2 and inputs[1] is x and x._traits & DIALECT == NUMPY and method == "__call__":
            if type(inputs[0]) in numbers and ufunc in reflected:
                return getattr(x, reflected[ufunc])(inputs[0])
        return general(x, ufunc, method, *inputs, **kwargs)

    return update_wrapper(call, general)
