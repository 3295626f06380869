from cpython.object cimport PyObject
from numpy cimport ndarray, npy_intp

from arrayx._host.kernels cimport ARITY, Kernel, Kernels
from arrayx._host.layouts cimport Extent, Layout, Value
from arrayx._host.plans cimport STEPS, Plan

cdef enum:
    LONGEST = STEPS - 4  # steps of an expression. A plan adds a few of its own


cdef class Pending(Value):
    """An element-wise result that is computed when it is needed, in one pass with those that it needs."""

    cdef Kernels kernels  # keeps `kernel` valid
    cdef Kernel* kernel
    cdef PyObject* operands[ARITY]  # owned: an ndarray, a Pending that waits, or NULL for a number
    cdef double numbers[ARITY][2]
    cdef Extent extents[ARITY]  # of the ndarrays
    cdef int steps, cost  # at most, with all that waits below it
    cdef npy_intp bytes_read  # likewise
    cdef int readers  # how often other pending values name it
    cdef int repeats  # how often it has been computed without being stored
    cdef bint is_held  # by an array
    cdef Py_ssize_t position  # among those that wait, or -1
    cdef unsigned long long born, busy  # `busy` is the process's generation while a thread runs it
    cdef unsigned long long mark  # the last expression that it was found in, for which the rest holds
    cdef int uses, slot
    cdef bint is_stored

# The pending values that one plan computes, operands first. It borrows them, so no Python may run while it is in use.
cdef struct Expression:
    unsigned long long mark
    int count
    PyObject* nodes[ARITY * STEPS]


cdef inline bint waits(object source) noexcept:
    return type(source) is Pending and (<Pending>source).value is None


cdef inline void let_go(object value) noexcept:
    """The array that held a value has died."""
    if type(value) is Pending:
        (<Pending>value).is_held = False


# Of `count` sources that may be NULL. It returns when no other thread runs any of it.
cdef int collect(Expression* expression, PyObject** sources, int count) except -1
# Whether it reads memory in an extent, other than each element of `harmless` for its own place.
cdef bint reads(Expression* expression, Extent extent, Layout* harmless) noexcept
# Marks what is needed afterwards to be stored, unless that `may_be_repeated` and is cheap.
cdef void choose_stored(Expression* expression, bint may_be_repeated) noexcept
# Adds the steps, the last one's into the slot `result` unless it is stored. The list keeps their memory for `finish`.
cdef list add_expression(Plan* plan, Expression* expression, int result)
cdef int finish(list running, bint has_run) except -1

# Makes `pending` wait, with the operands that it has been given.
cdef int enter(Pending pending) except -1
cdef int redirect(Pending pending, ndarray memory) except -1
cdef int finish_others(Extent extent, object spared) except -1
cpdef finish_readers(ndarray memory)
