from arrayx._host.kernels cimport Kernels


cdef class Route:
    """What the host needs of a primitive's record."""

    cdef Kernels kernels
    cdef dict choices  # the kernels for each value of a `parameter`
    cdef object parameter, folds
    cdef bint is_view, is_ufunc, is_tiled, is_nested, is_at_once, is_multiple


# The payloads of the results, for up-to-date operands in memory. One may be a `Pending`, if it `may_wait`.
cdef object run_on_host(object prim, object args, dict params, object device, bint may_wait)
