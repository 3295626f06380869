from numpy cimport ndarray, npy_intp

cdef enum:
    SMALLEST = 1 << 16  # bytes; `malloc` reuses less than this by itself


# An ordinary C-ordered ndarray that owns its memory. Unless it is small, that is aligned, and if possible reused.
# No Python runs meanwhile, not even a finaliser.
cdef ndarray empty(int ndim, npy_intp* shape, int type_num, npy_intp nbytes)
# A call in which NumPy takes its memory from here.
cdef object recycling(object function, tuple args, dict kwargs)
