from numpy cimport ndarray, npy_intp


# An ordinary C-ordered ndarray that owns its memory. If it is not small, that is aligned, and was used before if it can be.
cdef ndarray empty(int ndim, npy_intp* shape, int type_num, npy_intp nbytes)
