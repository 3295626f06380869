/* The inner loops that no ufunc has: copies, casts, selection and small powers. They are called as a ufunc's are. */
#include <string.h>

#include "numpy/npy_common.h"
#include "numpy/ndarraytypes.h"
#include "platform.h"

#define AX_LOOP(name) static void name(char **data, const npy_intp *count, const npy_intp *strides, void *extra)
#define AX_AT(type, k, i, stride) (*(type *)(data##k + (i) * (npy_intp)(stride)))

typedef void (*ax_loop)(char **, const npy_intp *, const npy_intp *, void *);
typedef struct { npy_float re, im; } ax_c8;
typedef struct { npy_double re, im; } ax_c16;

/* With constant strides, the compiler uses vectors. */
#define AX_EACH(from, to, value, ahead, on) \
    for (i = 0; i < n; i++) { \
        from x = AX_AT(from, 0, i, ahead); \
        to y = value; \
        AX_AT(to, 1, i, on) = y; \
    }
#define AX_UNARY(name, from, to, value) \
    AX_LOOP(name) { \
        char *data0 = data[0], *data1 = data[1]; \
        npy_intp i, n = *count, ahead = strides[0], on = strides[1]; \
        if (ahead == sizeof(from) && on == sizeof(to)) AX_EACH(from, to, value, sizeof(from), sizeof(to)) \
        else AX_EACH(from, to, value, ahead, on) \
    }

#define AX_COPY(name, type) \
    AX_LOOP(name) { \
        char *data0 = data[0], *data1 = data[1]; \
        npy_intp i, n = *count, ahead = strides[0], on = strides[1]; \
        type x; \
        if (ahead == sizeof(type) && on == sizeof(type)) memmove(data1, data0, n * sizeof(type)); \
        else if (!ahead && on == sizeof(type)) { \
            memcpy(&x, data0, sizeof(type)); \
            for (i = 0; i < n; i++) memcpy(data1 + i * sizeof(type), &x, sizeof(type)); \
        } \
        else for (i = 0; i < n; i++) memmove(data1 + i * on, data0 + i * ahead, sizeof(type)); \
    }
AX_COPY(ax_copy_1, npy_uint8) AX_COPY(ax_copy_2, npy_uint16) AX_COPY(ax_copy_4, npy_uint32)
AX_COPY(ax_copy_8, npy_uint64) AX_COPY(ax_copy_16, ax_c16)

static ax_loop ax_copy_loop(int size) {
    return size == 1 ? ax_copy_1 : size == 2 ? ax_copy_2 : size == 4 ? ax_copy_4 : size == 8 ? ax_copy_8 : ax_copy_16;
}

/* Masks of bits, since a branch for each element is mispredicted. */
#define AX_CHOOSE(type, asked, first, second, on) \
    for (i = 0; i < n; i++) { \
        type x, y, mask = (type)0 - (data0[i * (npy_intp)(asked)] != 0); \
        memcpy(&x, data1 + i * (npy_intp)(first), sizeof(type)); \
        memcpy(&y, data2 + i * (npy_intp)(second), sizeof(type)); \
        x = (x & mask) | (y & ~mask); \
        memcpy(data3 + i * (npy_intp)(on), &x, sizeof(type)); \
    }
#define AX_WHERE(name, type) \
    AX_FOR_EACH_PROCESSOR AX_LOOP(name) { \
        char *data0 = data[0], *data1 = data[1], *data2 = data[2], *data3 = data[3]; \
        npy_intp i, n = *count, asked = strides[0], first = strides[1], second = strides[2], on = strides[3]; \
        const npy_intp size = sizeof(type), is_dense = asked == 1 && on == size; \
        if (is_dense && first == size && second == size) AX_CHOOSE(type, 1, size, size, size) \
        else if (is_dense && first == size && !second) AX_CHOOSE(type, 1, size, 0, size) \
        else if (is_dense && !first && second == size) AX_CHOOSE(type, 1, 0, size, size) \
        else AX_CHOOSE(type, asked, first, second, on) \
    }
AX_WHERE(ax_where_1, npy_uint8) AX_WHERE(ax_where_2, npy_uint16) AX_WHERE(ax_where_4, npy_uint32)
AX_WHERE(ax_where_8, npy_uint64)

static ax_loop ax_where_loop(int size) {
    return size == 1 ? ax_where_1 : size == 2 ? ax_where_2 : size == 4 ? ax_where_4 : size == 8 ? ax_where_8 : NULL;
}

/* C leaves the cast of a large float to an integer undefined, so those stay with NumPy. */
#define AX_TO_INEXACT(X, name, from, x) \
    X(name, BOOL, from, npy_bool, x != 0) X(name, FLOAT, from, npy_float, (npy_float)(x)) \
    X(name, DOUBLE, from, npy_double, (npy_double)(x)) X(name, CFLOAT, from, ax_c8, {(npy_float)(x)}) \
    X(name, CDOUBLE, from, ax_c16, {(npy_double)(x)})
#define AX_TO_ALL(X, name, from, x) \
    AX_TO_INEXACT(X, name, from, x) X(name, INT32, from, npy_int32, (npy_int32)(x)) \
    X(name, INT64, from, npy_int64, (npy_int64)(x)) X(name, UINT64, from, npy_uint64, (npy_uint64)(x))
#define AX_CASTS(X) \
    AX_TO_ALL(X, BOOL, npy_bool, (x != 0)) AX_TO_ALL(X, INT8, npy_int8, x) AX_TO_ALL(X, UINT8, npy_uint8, x) \
    AX_TO_ALL(X, INT16, npy_int16, x) AX_TO_ALL(X, UINT16, npy_uint16, x) AX_TO_ALL(X, INT32, npy_int32, x) \
    AX_TO_ALL(X, UINT32, npy_uint32, x) AX_TO_ALL(X, INT64, npy_int64, x) AX_TO_ALL(X, UINT64, npy_uint64, x) \
    AX_TO_INEXACT(X, FLOAT, npy_float, x) AX_TO_INEXACT(X, DOUBLE, npy_double, x)
#define AX_DEFINE(source, target, from, to, value) AX_UNARY(ax_cast_##source##_##target, from, to, value)
#define AX_OFFER(source, target, from, to, value) \
    if (given == NPY_##source && wanted == NPY_##target) return ax_cast_##source##_##target;
AX_CASTS(AX_DEFINE)

static ax_loop ax_cast_loop(int given, int wanted) {
    AX_CASTS(AX_OFFER)
    return NULL;
}

/* Single precision is rounded once. */
AX_UNARY(ax_cube_4, npy_float, npy_float, (npy_float)((npy_double)x * x * x))
AX_UNARY(ax_fourth_4, npy_float, npy_float, (npy_float)(((npy_double)x * x) * ((npy_double)x * x)))
AX_UNARY(ax_cube_8, npy_double, npy_double, x * x * x)
AX_UNARY(ax_fourth_8, npy_double, npy_double, (x * x) * (x * x))

static ax_loop ax_power_loop(int given, int exponent) {
    if (given == NPY_FLOAT) return exponent == 3 ? ax_cube_4 : ax_fourth_4;
    return given != NPY_DOUBLE ? NULL : exponent == 3 ? ax_cube_8 : ax_fourth_8;
}
