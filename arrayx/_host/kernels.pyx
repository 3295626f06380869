"""The inner loops that the executor runs: NumPy's own, from a ufunc's table, and the few in loops.h."""

import numpy as np

cimport cython
cimport numpy as cnp

cnp.import_array()


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        void** functions
        void** data


cdef extern from "loops.h":
    InnerLoop ax_copy_loop(int itemsize)
    InnerLoop ax_where_loop(int itemsize)
    InnerLoop ax_cast_loop(int given, int wanted)
    InnerLoop ax_power_loop(int given, int exponent)

_DTYPES = [np.dtype(name) for name in "bool i1 u1 i2 u2 i4 u4 i8 u8 f4 f8 c8 c16".split()]
# Not `negative`: in NumPy 2.4 a strided result is wrong if the operand has a stride of eight elements.
_EXACT = "add subtract multiply divide square sqrt less less_equal greater greater_equal equal not_equal".split()
_EXACT += "relu gate affine lerp lerp_square".split()
_CHEAP = {*_EXACT, *"negative absolute maximum minimum bitwise_and bitwise_or invert isnan".split()} - {"sqrt"}


@cython.final
cdef class Kernels:
    def __init__(self, ufunc, dtypes=_DTYPES):
        """Only for the `dtypes`. Any other function than an element-wise ufunc has no kernels."""
        self.ufunc = ufunc
        if not isinstance(ufunc, np.ufunc) or ufunc.nin > ARITY or ufunc.nout != 1 or ufunc.signature:
            return
        self.name = ufunc.__name__
        cdef PyUFuncObject* table = <PyUFuncObject*><void*>ufunc
        cdef void* extra
        cdef int row
        rows = {types.partition("->")[0]: (k, types[-1]) for k, types in reversed(list(enumerate(ufunc.types)))}
        for dtype in _DTYPES:
            if dtype not in dtypes or (ufunc is np.power and dtype.kind in "iu"):  # that loop raises Python's errors
                continue
            row, result = rows.get(dtype.char * ufunc.nin, (0, "O"))
            made, is_real = np.dtype(result), dtype.kind != "c"
            if made in _DTYPES:
                extra = table.data[row] if table.data else NULL
                self.by_type[<int>dtype.num] = Kernel(
                    <InnerLoop>table.functions[row], extra, ufunc.nin,
                    is_real and self.name in _EXACT, 1 if is_real and self.name in _CHEAP else 8,
                    made.num, made.itemsize,
                )


cdef Kernels own(str name, int arity, result, int exponent=0):
    """Without a `result`, that has the operand's dtype."""
    cdef Kernels kernels = Kernels(None)
    cdef InnerLoop loop
    kernels.name = name
    for dtype in _DTYPES:
        made = dtype if result is None else result
        if exponent or arity == 3:
            loop = ax_power_loop(dtype.num, exponent) if exponent else ax_where_loop(dtype.itemsize)
        else:
            loop = ax_copy_loop(dtype.itemsize) if made is dtype else ax_cast_loop(dtype.num, made.num)
        kernels.by_type[<int>dtype.num] = Kernel(loop, NULL, arity, True, 1, made.num, made.itemsize)
    return kernels


COPY, WHERE = own("copy", 1, None), own("where", 3, None)
CASTS = {dtype: own("cast", 1, dtype) for dtype in _DTYPES}
POWERS = {n: own("pow", 1, None, n) for n in (3, 4)}

cdef Kernels copies = COPY
cdef dict casts = {dtype.num: kernels for dtype, kernels in CASTS.items()}


cdef Kernel* copying(int type_num) noexcept:
    return &copies.by_type[type_num] if 0 <= type_num < TYPES and copies.by_type[type_num].loop else NULL


cdef Kernels casting(int type_num):
    return casts[type_num]
