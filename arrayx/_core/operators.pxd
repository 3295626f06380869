cdef enum:
    ALONE = 0  # forms of an operator
    REFLECTED = 1
    AUGMENTED = 2


cdef int form_of(str prefix) except -1
cdef object by_primitive(object prim, int form, object x, object other, int how)
