from numpy cimport ndarray, npy_intp


# An ordinary C-ordered ndarray that owns its memory. Unless it is small, that is aligned, and if possible reused.
cdef ndarray empty(int ndim, npy_intp* shape, int type_num, npy_intp nbytes)
