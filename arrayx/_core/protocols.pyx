"""The slots of the array's type. Each leads to the `Operator` that the array's kind has for it.

As methods, even of a class in Cython, they would take twice as long to reach from a subclass.
"""

from cpython.object cimport PyObject

from arrayx._core.array cimport ArrayState
from arrayx._core.eager cimport DIALECT
from arrayx._core.operators cimport Operator
from arrayx._host.values cimport IS_TEMPORARY


cdef extern from "protocols.h":
    enum:
        GETITEM, SETITEM, COUNT
    object new_protocols(object base)
    Py_ssize_t Py_REFCNT(void*)

_STEMS = "add sub mul truediv floordiv mod matmul and or xor lshift rshift pow".split()
_NAMES = [*"lt le eq ne gt ge getitem setitem".split(), *[form + stem for stem in _STEMS for form in ("", "r", "i")]]

cdef list table = [None] * (COUNT * (DIALECT + 1))


def operate_as(operators, *dialects):
    """Say what the arrays of some dialects do, by the name of each method without its underscores."""
    for dialect in dialects:
        table[dialect * COUNT : (dialect + 1) * COUNT] = [<Operator?>operators[name] for name in _NAMES]


cdef inline int if_temporary(object x) noexcept:
    """A guess, on which no value depends."""
    return IS_TEMPORARY if Py_REFCNT(<void*>x) == 1 else 0


cdef inline Operator found(int which, object x):
    return <Operator>table[((<ArrayState>x)._traits & DIALECT) * COUNT + which]


cdef object operate "operate"(object x, object other, int which):
    return found(which, x).call(<ArrayState>x, other, None, if_temporary(other), False)


cdef object in_either_order "in_either_order"(object x, object y, int which):
    """An operand on the right that is of a subclass has the say, as in Python."""
    if isinstance(x, ArrayState):
        if (<ArrayState>x)._traits & DIALECT or not (isinstance(y, ArrayState) and (<ArrayState>y)._traits & DIALECT):
            return operate(x, y, which)
    return operate(y, x, which + 1)


cdef int set_item "set_item"(object x, object key, PyObject* value) except -1:
    if not value:
        raise ValueError("del: cannot delete array elements; arrayx.numpy.delete() gives a copy without them")
    found(SETITEM, x).call(<ArrayState>x, key, <object>value, IS_TEMPORARY if Py_REFCNT(value) == 1 else 0, False)
    return 0


Protocols = new_protocols(ArrayState)
