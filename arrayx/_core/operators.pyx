"""Operators whose operands need no promotion. Others go to a function in Python, which sees the same caller."""

cimport numpy as cnp
from numpy cimport ndarray

from arrayx._core.array cimport ArrayState, dtype_of
from arrayx._core.constants cimport as_number, holding_number
from arrayx._core.dispatch cimport bind
from arrayx._core.eager cimport if_temporary, writable, write
from arrayx._core.modes cimport Switch
from arrayx._host.values cimport Operand

from arrayx._core import modes
from arrayx._core.eager import named_as

cnp.import_array()

cdef Switch switch = modes.switch
cdef dict no_params = {}


cpdef object unpromoted(object prim, object x, object y=None):
    """A pointwise primitive of an array in one of its own dtypes, and another such array or a number. Else None."""
    cdef Operand number
    cdef bint is_first = isinstance(x, ArrayState)
    if not switch.fast or not (is_first or isinstance(y, ArrayState)):
        return None
    cdef ArrayState array = <ArrayState>(x if is_first else y)
    dtype, other = dtype_of(array), y if is_first else x
    if dtype not in <frozenset?>prim.unconverted:
        return None
    if y is None:
        return bind(prim, (x,), no_params)
    if isinstance(other, ArrayState):
        return bind(prim, (x, y), no_params) if dtype_of(<ArrayState>other) is dtype else None
    if not as_number(&number, other, (<cnp.dtype>dtype).type_num):
        return None
    other = holding_number(&number, array.place)
    return bind(prim, (x, other) if is_first else (other, y), no_params)


cdef int form_of(str prefix) except -1:
    return ("", "r", "i").index(prefix)


cdef object by_primitive(object prim, int form, object x, object other, int how):
    if other is None:
        return None
    if form != AUGMENTED:
        return unpromoted(prim, other, x) if form == REFLECTED else unpromoted(prim, x, other)
    cdef ndarray memory = None if prim.kernels is None else writable(<ArrayState>x)
    return x if memory is not None and write(<ArrayState>x, memory, prim.kernels, other, how) else None


def operator(general, prim, form=""):
    """`general`, behind a primitive. The `form` "r" is a reflected operator, and "i" an augmented one."""
    cdef int kind = form_of(form)

    def method(ArrayState self not None, other, /):
        out = by_primitive(prim, kind, self, other, if_temporary(other))
        return general(self, other) if out is None else out

    return named_as(method, general)
