from numpy cimport ndarray, npy_intp

cdef enum:
    DIMS = 8  # an array with more is left to NumPy

cdef struct Layout:
    char* data  # NULL for a value that has yet to be computed
    int ndim, type_num
    npy_intp size, itemsize
    npy_intp* shape
    npy_intp* strides

cdef struct Extent:
    char* low
    char* high


cdef class Value:
    """What an array on the host holds until something asks for its ndarray."""

    cdef ndarray value  # None until then
    cdef int ndim, type_num
    cdef npy_intp size, itemsize
    cdef npy_intp shape[DIMS]

    cdef ndarray computed(self)


cdef class Strided(Value):
    """A view or a small result. Most die at once, and making their ndarrays would take longer than using them."""

    cdef char* data
    cdef npy_intp strides[DIMS]
    cdef ndarray base  # None if it owns `data`, which its ndarray then copies
    cdef double number[2]  # in the place of other memory, if that is enough


# In C order, with memory of its own.
cdef Strided fresh(int ndim, npy_intp* shape, int type_num, npy_intp size, npy_intp itemsize)
cdef Strided view_of(ndarray base, Layout* layout)
# The layout borrows from an ndarray or a Value. False if the executor's kernels cannot take that.
cdef bint describe(Layout* layout, object source) noexcept
cdef Extent extent_of(Layout* layout) noexcept
cdef bint is_same_place(Layout* a, Layout* b) noexcept
# True for all that slicing and transposing give, unless their axes interleave.
cdef bint has_distinct_elements(Layout* at) noexcept


cdef inline ndarray ndarray_of(object source):
    return <ndarray>source if type(source) is ndarray else (<Value>source).computed()


cdef inline bint overlap(Extent a, Extent b) noexcept:
    return a.low < b.high and b.low < a.high
