/* The inner loop of a convolution: products of filters with an image that is read in place, at an offset for each term.
 *
 * It needs fused products, and is compiled for x86's two widths of them. Both give the same bits.
 */
#include <string.h>

#include "numpy/npy_common.h"
#include "platform.h"

/* A tile has so many outputs and positions. Terms are added in runs, and then the runs, as BLAS does. */
enum { AX_OUTPUTS = 6, AX_POSITIONS = 64, AX_TERMS = 256 };

/* tile[o][p] = the sum over k of w[o * terms + k] * x[offsets[k] + p] */
typedef void (*ax_tile_loop)(float *tile, int outputs, const float *w, const float *x, const npy_intp *offsets, npy_intp terms);

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define AX_EACH(name, count) _Pragma("GCC unroll 8") for (int name = 0; name < count; name++)
#define AX_PARAMETERS const float *w, const float *x, const npy_intp *offsets, npy_intp terms
#define AX_TILE_LOOP(bits, features, vectors) \
    __attribute__((target(features))) AX_INLINE void ax_rows_##bits(float *tile, const int rows, AX_PARAMETERS) { \
        for (int p = 0; p < AX_POSITIONS; p += vectors * bits / 32) \
            for (npy_intp k = 0, start = 0; start < terms; start = k) { \
                const npy_intp end = terms - k < AX_TERMS ? terms : k + AX_TERMS; \
                __m##bits sums[AX_OUTPUTS][vectors], image[vectors]; \
                AX_EACH(o, rows) AX_EACH(v, vectors) sums[o][v] = _mm##bits##_setzero_ps(); \
                for (; k < end; k++) { \
                    AX_EACH(v, vectors) image[v] = _mm##bits##_loadu_ps(x + offsets[k] + p + v * bits / 32); \
                    AX_EACH(o, rows) AX_EACH(v, vectors) \
                        sums[o][v] = _mm##bits##_fmadd_ps(_mm##bits##_set1_ps(w[o * terms + k]), image[v], sums[o][v]); \
                } \
                AX_EACH(o, rows) AX_EACH(v, vectors) { \
                    float *place = tile + o * AX_POSITIONS + p + v * bits / 32; \
                    if (start) sums[o][v] += _mm##bits##_loadu_ps(place); \
                    _mm##bits##_storeu_ps(place, sums[o][v]); \
                } \
            } \
    } \
    __attribute__((target(features))) static void ax_tile_##bits(float *tile, int outputs, AX_PARAMETERS) { \
        for (int rows; outputs; outputs -= rows, tile += rows * AX_POSITIONS, w += rows * terms) \
            if (outputs == 6) ax_rows_##bits(tile, rows = 6, w, x, offsets, terms); \
            else if (outputs >= 4) ax_rows_##bits(tile, rows = 4, w, x, offsets, terms); \
            else if (outputs >= 2) ax_rows_##bits(tile, rows = 2, w, x, offsets, terms); \
            else ax_rows_##bits(tile, rows = 1, w, x, offsets, terms); \
    }
AX_TILE_LOOP(512, "avx512f", 4)
AX_TILE_LOOP(256, "avx2,fma", 2)

static ax_tile_loop ax_loop_for(int bits) {
    if (bits == 512) return __builtin_cpu_supports("avx512f") ? ax_tile_512 : NULL;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? ax_tile_256 : NULL;
}
#else
static ax_tile_loop ax_loop_for(int bits) { return NULL; }
#endif
