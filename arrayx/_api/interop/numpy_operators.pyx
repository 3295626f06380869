"""A user's operators and ufuncs in NumPy's dialect: NumPy's loops in the executor, or else NumPy's own function.

That gives NumPy's values, dtypes, memory order, scalars and warnings. What it declines goes to a function in Python.
"""

import numpy as np

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._core.array cimport ArrayState, dtype_of, wrap
from arrayx._core.constants cimport as_number
from arrayx._core.eager cimport COMMITTED, DIALECT, NUMPY, if_temporary, is_free, writable, write
from arrayx._core.modes cimport is_for_user as called_by_user
from arrayx._core.operators cimport ALONE, AUGMENTED, REFLECTED, by_primitive, form_of
from arrayx._host.buffers cimport SMALLEST, recycling
from arrayx._host.kernels cimport TYPES, Kernel, Kernels, casting
from arrayx._host.pending cimport Pending, finish_others, let_go
from arrayx._host.values cimport MAY_WAIT, WARNS, Operand, describe, evaluate

from arrayx._api.interop.direct_calls import FUSES
from arrayx._base.devices import CPU
from arrayx._base.dtypes import BY_NUMPY, STANDARD, bfloat16
from arrayx._core.eager import named_as

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void (*dotfunc)(void*, Py_ssize_t, void*, Py_ssize_t, void*, Py_ssize_t, void*) noexcept nogil
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(void*)
    void* descriptor "PyArray_DESCR"(ndarray)
    object PyArray_Scalar(void*, void*, void*)

NUMBERS = frozenset({bool, int, float, complex, *[dtype.type for dtype in BY_NUMPY if dtype is not bfloat16]})

cdef frozenset numbers = NUMBERS
cdef Py_ssize_t fuses = FUSES
cdef int unknown_to_numpy = bfloat16.num
cdef Kernels square = Kernels(np.square), root = Kernels(np.sqrt), reciprocal = Kernels(np.reciprocal)
cdef object matmul = np.matmul, power = np.power, divide = np.divide, cpu = CPU

cdef int promoted[TYPES][TYPES]
for _first in STANDARD:
    for _second in STANDARD:
        promoted[<int>_first.num][<int>_second.num] = np.promote_types(_first, _second).num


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


cdef object source_of(ArrayState x, Operand* operand):
    """Describe an array to the executor. Returns what the description borrows, or None if it cannot take the array."""
    source = x.payload if x.pending is None else x.pending
    return source if is_free(x) and describe(operand, source) and lies_in_c_order(operand) else None


cdef object converted(Operand* operand, int type_num):
    """Describe an operand in a wider dtype. Returns what the description borrows, or None."""
    cdef Kernels kernels = casting(type_num)
    cdef Kernel* kernel = &kernels.by_type[operand.type_num]
    value = evaluate(kernels, kernel, operand, MAY_WAIT) if kernel.loop else None
    if type(value) is Pending:
        let_go(<Pending>value)
    return value if value is not None and describe(operand, value) else None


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
    source, given, device, second = source_of(array, own), y if is_first else x, array.place, None
    if source is None:
        return None
    common = own.type_num
    if isinstance(given, ArrayState):
        second, device = source_of(<ArrayState>given, other), device_of(array, <ArrayState>given)
        if second is None or device is None:
            return None
        traits, common = traits | (<ArrayState>given)._traits, promoted[common][other.type_num]
        if own.type_num != other.type_num and cnp.PyTypeNum_ISINTEGER(own.type_num):
            if cnp.PyTypeNum_ISINTEGER(other.type_num) and not cnp.PyTypeNum_ISINTEGER(common):
                return None  # NumPy compares signed and unsigned integers exactly
    elif type(given) is float and common < cnp.NPY_FLOAT:
        common = cnp.NPY_DOUBLE
    if kernels.ufunc is divide and common < cnp.NPY_FLOAT:
        common = cnp.NPY_DOUBLE
    cdef Kernel* kernel = &kernels.by_type[common]
    if not kernel.loop or (kernel.arity == 1) != (y is None) or traits & DIALECT != NUMPY:
        return None
    if second is None and y is not None and not as_number(other, given, common):
        return None
    if own.type_num != common and (source := converted(own, common)) is None:
        return None
    if second is not None and other.type_num != common and (second := converted(other, common)) is None:
        return None
    value = evaluate(kernels, kernel, operands, MAY_WAIT | WARNS)
    if value is None:
        return None
    return value[()] if type(value) is ndarray and not cnp.PyArray_NDIM(<ndarray>value) else wrap(value, traits, device)


cdef object for_numpy(object x, bint is_product):
    """What NumPy gets for an operand, unless a formula would gain on it. Else None."""
    if not isinstance(x, ArrayState):
        return x if type(x) in numbers else None
    cdef ArrayState array = <ArrayState>x
    if not is_free(array) or (<cnp.dtype>dtype_of(array)).type_num == unknown_to_numpy:
        return None
    if array.pending is not None and not is_product and array.pending.size * array.pending.kernel.itemsize >= fuses:
        return None
    cdef ndarray value = array.value()
    # A formula gains only on a stack of products, and would copy a strided matrix.
    return value if (is_product and value.ndim <= 2) or cnp.PyArray_NBYTES(value) < fuses else None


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
    cdef bint is_product = kernels.ufunc is matmul, is_large = False
    a, b = for_numpy(x, is_product), None if other is None else for_numpy(other, is_product)
    if a is None or (b is None and other is not None):
        return None
    cdef ArrayState array = <ArrayState>(x if isinstance(x, ArrayState) else other)
    cdef int traits = array._traits
    device, result = array.place, None
    if type(a) is ndarray and type(b) is ndarray:
        traits, device = traits | (<ArrayState>other)._traits, device_of(array, <ArrayState>other)
        is_large = cnp.PyArray_NBYTES(<ndarray>a) + cnp.PyArray_NBYTES(<ndarray>b) >= SMALLEST
        result = dot(a, b) if is_product and form != AUGMENTED else None
    if traits & DIALECT != NUMPY or device is None:
        return None
    if form == AUGMENTED:
        if writable(array) is None:
            return None
        finish_others(a, None)
        theirs(a, b)
        array._alias.storage.writes += 1
        return x
    if result is None:
        args = (a,) if other is None else (b, a) if form == REFLECTED else (a, b)
        result = recycling(theirs, args, None) if is_large else theirs(*args)
    return wrap(result, traits, device) if type(result) is ndarray else result


cdef object as_numpy(object theirs, Kernels kernels, int form, object x, object other, int how):
    cdef ndarray memory
    if kernels.ufunc is matmul:
        out = None
    elif form == AUGMENTED:
        memory = writable(<ArrayState>x) if (<ArrayState>x)._traits & DIALECT == NUMPY else None
        is_written = memory is not None and kernels.ufunc is not power
        out = x if is_written and write(<ArrayState>x, memory, kernels, other, how | WARNS) else None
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


def numpy_operator(general, theirs, ufunc, prim, form=""):
    """An operator of `ndarray`, whose `general(x, other, is_for_user)` has the rest. `theirs` is NumPy's."""
    cdef Kernels kernels = Kernels(ufunc)
    cdef int kind = form_of(form)

    def method(ArrayState x not None, other, /, is_for_user=False):
        cdef int how = if_temporary(other)
        cdef Kernels special = None
        out = None
        if is_for_user or called_by_user():
            is_for_user = True
            if ufunc is power and kind == ALONE:
                special = in_place_of_power(x, other)
            if special is not None:
                out = in_executor(special, x, None)
                if out is None:
                    out = by_numpy(theirs, kernels, kind, x, other)
            elif type(other) is type(x) or type(other) in numbers:
                out = as_numpy(theirs, kernels, kind, x, other, how)
                # In the standard's dialect, only a 0-d result is another than `Array`'s.
                if out is None and prim is not None and x._traits & DIALECT != NUMPY and x.ndim:
                    if type(other) is not type(x) or other._traits & DIALECT != NUMPY:
                        out = by_primitive(prim, kind, x, other, how)
        elif prim is not None:
            out = by_primitive(prim, kind, x, other, how)
        return general(x, other, is_for_user) if out is None else out

    return named_as(method, general)


def numpy_unary(general, theirs, ufunc):
    """The same for an operator of one operand."""
    cdef Kernels kernels = Kernels(ufunc)

    def method(ArrayState x not None, /):
        out = as_numpy(theirs, kernels, ALONE, x, None, 0) if called_by_user() else None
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
                out = as_numpy(kernels.ufunc, kernels, ALONE, x, y if count == 2 else None, 0)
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
