"""Operators whose operands need no promotion. Others go to a function in Python, which sees the same caller."""

cimport numpy as cnp

from arrayx._core.array cimport dtype_of
from arrayx._core.constants cimport as_number, holding_number
from arrayx._core.dispatch cimport bind
from arrayx._core.eager cimport update
from arrayx._core.modes cimport Switch
from arrayx._host.values cimport Operand

from arrayx._core import modes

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


cdef class Operator:
    """`general`, behind a primitive if there is one. The `form` "r" is reflected, and "i" augmented."""

    def __init__(self, general, prim=None, form=""):
        self.general, self.prim, self.form = general, prim, ("", "r", "i").index(form)

    def __call__(self, ArrayState x not None, other=None, value=None, *, bint is_for_user=False):
        return self.call(x, other, value, 0, is_for_user)

    cdef object by_primitive(self, ArrayState x, object other, int how):
        if self.prim is None or other is None:
            return None
        if self.form == AUGMENTED:
            return x if update(x, self.prim.kernels, other, how) else None
        return unpromoted(self.prim, other, x) if self.form == REFLECTED else unpromoted(self.prim, x, other)

    cdef object call(self, ArrayState x, object other, object value, int how, bint is_for_user):
        out = self.by_primitive(x, other, how)
        if out is None:
            return self.general(x, other, True) if is_for_user else self.general(x, other)
        return out
