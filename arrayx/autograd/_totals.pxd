cdef class Total:
    cdef tuple shape
    cdef object dense, sparse  # an Array and an AddInto, or None
    cdef bint owned  # whether nothing but this pass can reach the memory of `dense`
    cdef object half  # the dtype that is due, while `dense` is wider

    cdef int add(self, object term, bint owned) except -1
    cdef int add_sparse(self, object dense, object term) except -1
    cdef object value(self)
    cdef object sum(self)
