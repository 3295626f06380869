"""Numbers as operands and as arrays."""

import numpy as np

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.float cimport FLT_MAX
from libc.math cimport fabs, isinf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from arrayx._core.array cimport wrap
from arrayx._core.modes cimport Switch, current, is_recorded
from arrayx._host.kernels cimport TYPES, copying
from arrayx._host.layouts cimport Layout, Strided, fresh

from arrayx._base.devices import CPU, META
from arrayx._base.errors import quiet
from arrayx._base.shapes import Spec
from arrayx._base.sizes import Symbolic, no_value
from arrayx._core import modes
from arrayx._core.payloads import from_host
from arrayx._core.lazy.graph import abstract

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    void PyArray_ScalarAsCtype(object, void*)

cdef union Integer:
    int8_t i1
    int16_t i2
    int32_t i4
    int64_t i8

cdef Switch switch = modes.switch
cdef object float64 = np.float64, int64 = np.int64
cdef list scalar_types = [(<object>cnp.PyArray_DescrFromType(k)).type if copying(k) else None for k in range(TYPES)]


cdef bint as_floating(Operand* operand, double real, double imaginary) noexcept:
    if operand.at.type_num == cnp.NPY_DOUBLE or operand.at.type_num == cnp.NPY_CDOUBLE:
        operand.number[0], operand.number[1] = real, imaginary
        return True
    if (fabs(real) > FLT_MAX and not isinf(real)) or (fabs(imaginary) > FLT_MAX and not isinf(imaginary)):
        return False
    cdef float pair[2]
    pair[0], pair[1] = <float>real, <float>imaginary
    memcpy(operand.number, pair, sizeof(pair))
    return True


cdef bint as_integer(Operand* operand, int64_t whole) noexcept:
    cdef int size = copying(operand.at.type_num).itemsize
    cdef bint is_signed = cnp.PyTypeNum_ISSIGNED(operand.at.type_num)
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
    cdef int overflow = 0
    cdef int64_t whole
    cdef bint is_complex = cnp.PyTypeNum_ISCOMPLEX(type_num), is_inexact = is_complex or cnp.PyTypeNum_ISFLOAT(type_num)
    cdef bint is_double = type_num == cnp.NPY_DOUBLE or type_num == cnp.NPY_CDOUBLE
    if not copying(type_num):
        return False
    operand.source = NULL
    operand.at = Layout(<char*>operand.number, 0, type_num, 1, copying(type_num).itemsize, NULL, NULL)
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


cdef ArrayState holding_number(Operand* operand, object device):
    cdef Strided value = fresh(0, NULL, operand.at.type_num, 1, operand.at.itemsize)
    memcpy(value.data, operand.number, operand.at.itemsize)
    return wrap(value, 0, device) if switch.fast and not is_recorded(device) else from_host(value.computed(), device)


def scalar(value, cnp.dtype dtype not None, like=CPU, op="scalar"):
    """A number as an uncommitted 0-d array, made on the device of `like` to save it a move."""
    cdef Operand operand
    device = (<ArrayState>like).place if isinstance(like, ArrayState) else like
    if as_number(&operand, value, dtype.type_num):
        return holding_number(&operand, device)
    try:
        return from_host(quiet().run(np.array, value, dtype), device)
    except OverflowError:
        raise OverflowError(f"{op}: {value} does not fit in {(<object>dtype).name}") from None
    except (TypeError, ValueError) as error:
        if not isinstance(value, Symbolic):
            raise type(error)(f"{op}: {value!r} cannot be stored as {(<object>dtype).name}: {error}") from None
    if current().trace is not None:
        return wrap(current().trace.size(value, dtype, device), 0, device)
    if device is not META:
        raise TypeError(f"{op}: {no_value(value)}")
    return wrap(abstract(Spec((), dtype), META), 0, META)
