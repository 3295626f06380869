from arrayx._host.kernels cimport Kernels


# The C-ordered reduction of an ndarray or a Pending over sorted axes, by an associative ufunc. None if it declines.
cdef object reduced(Kernels kernels, object source, tuple axes)
