from arrayx._core.array cimport ArrayState
from arrayx._host.layouts cimport Layout


# These take an array that nothing follows. What they decline, with None or False, is left to the primitives.
cdef object gathered(ArrayState x, object key)
cdef object selected(ArrayState x, object key)
cdef bint scattered(ArrayState x, Layout* whole, object key, object value) except -1
