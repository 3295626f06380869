"""The loops of networks.h as NumPy's ufuncs. They take the dtypes that they have loops for, and no others."""

cimport numpy as cnp

cnp.import_array()
cnp.import_umath()

ctypedef void* Loop

cdef extern from "numpy/ufuncobject.h":
    object PyUFunc_FromFuncAndDataAndSignature(
        void* loops, void* extras, char* types, int count, int operands, int results, int identity,
        const char* name, const char* doc, int unused, const char* signature,
    )

cdef extern from "networks.h":
    Loop ax_relu_4, ax_relu_8, ax_gate_4, ax_gate_8, ax_affine_4, ax_affine_8, ax_lerp_4, ax_lerp_8
    Loop ax_lerp_square_4, ax_lerp_square_8, ax_add_quotient_4, ax_add_quotient_8, ax_add_scaled_4, ax_add_scaled_8
    Loop ax_silu_4, ax_silu_slope_4, ax_gelu_4, ax_gelu_slope_4, ax_tanh_gelu_4, ax_tanh_gelu_slope_4, ax_expit_4
    Loop ax_softmax_4, ax_log_softmax_4, ax_masked_softmax_4, ax_standardize_4, ax_standardize_slope_4

cdef struct Table:
    Loop loops[2]
    void* extras[2]
    char types[12]

cdef Table tables[24]  # a ufunc borrows its own
UFUNCS = {}


cdef int add(const char* name, int operands, Loop single, Loop wide, const char* rows=NULL, int results=1) except -1:
    """With a loop for float32, and maybe one for float64. One that has a signature of `rows` is not element-wise."""
    cdef Table* table = &tables[len(UFUNCS)]
    cdef int k, count = operands + results
    table.loops[0], table.loops[1] = single, wide
    for k in range(count):
        table.types[k], table.types[count + k] = cnp.NPY_FLOAT, cnp.NPY_DOUBLE
    if single == <Loop>ax_masked_softmax_4:
        table.types[1] = cnp.NPY_BOOL
    UFUNCS[name.decode()] = PyUFunc_FromFuncAndDataAndSignature(
        <void*>table.loops, <void*>table.extras, table.types, 2 if wide else 1, operands, results,
        -1, name, NULL, 0, rows,
    )
    return 0


add("relu", 1, ax_relu_4, ax_relu_8)
add("gate", 2, ax_gate_4, ax_gate_8)
add("affine", 3, ax_affine_4, ax_affine_8)
add("lerp", 3, ax_lerp_4, ax_lerp_8)
add("lerp_square", 3, ax_lerp_square_4, ax_lerp_square_8)
add("addcdiv", 4, ax_add_quotient_4, ax_add_quotient_8)
add("add_scaled", 5, ax_add_scaled_4, ax_add_scaled_8)
add("expit", 1, ax_expit_4, NULL)
add("silu", 1, ax_silu_4, NULL)
add("silu_slope", 1, ax_silu_slope_4, NULL)
add("gelu", 1, ax_gelu_4, NULL)
add("gelu_slope", 1, ax_gelu_slope_4, NULL)
add("tanh_gelu", 1, ax_tanh_gelu_4, NULL)
add("tanh_gelu_slope", 1, ax_tanh_gelu_slope_4, NULL)
add("softmax", 1, ax_softmax_4, NULL, "(n)->(n)")
add("log_softmax", 1, ax_log_softmax_4, NULL, "(n)->(n)")
add("masked_softmax", 3, ax_masked_softmax_4, NULL, "(n),(n),()->(n)")
add("standardize", 2, ax_standardize_4, NULL, "(m,n),()->(m,n),(),(),()", 4)
add("standardize_slope", 3, ax_standardize_slope_4, NULL, "(m,n),(m,n),()->(m,n)")
