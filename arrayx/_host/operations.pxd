from arrayx._host.kernels cimport Kernels


# The result for ndarrays and pending values, as a record's `kernels` and `folds` give it. None if it declines.
cdef object by_inner_loops(Kernels kernels, object folds, list sources, dict params, int how)
