from arrayx._core.array cimport ArrayState

cdef enum:
    ALONE = 0  # forms of an operator
    REFLECTED = 1
    AUGMENTED = 2


cdef class Operator:
    cdef object general, prim
    cdef int form

    # `how` is a guess for the executor: whether the last operand is a temporary.
    cdef object call(self, ArrayState x, object other, object value, int how, bint is_for_user)
    cdef object by_primitive(self, ArrayState x, object other, int how)
