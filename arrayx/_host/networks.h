/* What lies between the products of a network, as loops that the compiler turns into vectors.
 *
 * No product is fused into a sum, and every sum has the same lanes, so all processors give the same bits.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "numpy/npy_common.h"
#include "platform.h"

#define AX_UFUNC(name) \
    AX_FOR_EACH_PROCESSOR static void name(char **data, const npy_intp *sizes, const npy_intp *strides, void *extra)

AX_INLINE float ax_power_of_two(npy_uint32 exponent) {
    float power;
    exponent = (exponent + 127) << 23;
    memcpy(&power, &exponent, 4);
    return power;
}

/* Within 1.2 units of the last place. Adding `ROUNDER` leaves the nearest integer in the low bits. */
AX_INLINE float ax_exp(float x) {
    const float ROUNDER = 12582912.0f, near = x < -104 ? 0 : x > 89 ? 89 : x, shifted = near * 1.44269504f + ROUNDER;
    const float whole = shifted - ROUNDER, r = near - whole * 0.693359375f + whole * 2.12194440e-4f;
    const float high = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
    float y = 1 + (r + r * r * (0.5f + r * (1 / 6.f + r * high)));
    npy_uint32 bits;
    memcpy(&bits, &shifted, 4);
    bits -= 0x4B400000 - 256; /* in two factors, each of which is a normal number */
    y = y * ax_power_of_two(bits / 2 - 128) * ax_power_of_two(bits - bits / 2 - 128);
    return x < -104 ? 0 : y;
}

/* Element by element. An operand that is not dense goes through a buffer, which a constant fills once. */

enum { AX_RUN = 512 };

#define AX_POINTWISE(name, type, arity, value) \
    AX_UFUNC(name) { \
        type buffers[arity + 1][AX_RUN], *at[arity + 1]; \
        for (npy_intp start = 0, i; start < *sizes; start += AX_RUN) { \
            const npy_intp n = *sizes - start < AX_RUN ? *sizes - start : AX_RUN; \
            for (int k = 0; k <= arity; k++) { \
                char *first = data[k] + start * strides[k]; \
                at[k] = strides[k] == sizeof(type) ? (type *)first : buffers[k]; \
                if (k < arity && !strides[k] && !start) for (i = 0; i < n; i++) buffers[k][i] = *(type *)first; \
                if (k < arity && strides[k] && at[k] == buffers[k]) \
                    for (i = 0; i < n; i++) buffers[k][i] = *(type *)(first + i * strides[k]); \
            } \
            AX_INDEPENDENT for (i = 0; i < n; i++) at[arity][i] = value; \
            for (i = 0; at[arity] == buffers[arity] && i < n; i++) \
                *(type *)(data[arity] + (start + i) * strides[arity]) = buffers[arity][i]; \
        } \
    }
#define AX_ARITHMETIC(name, arity, value) \
    AX_POINTWISE(name##_4, float, arity, value) AX_POINTWISE(name##_8, double, arity, value)
#define X(k) at[k][i]

/* Both are read, or the compiler may not use vectors. */
AX_INLINE float ax_either_4(int is_first, float x, float y) { return is_first ? x : y; }
AX_INLINE double ax_either_8(int is_first, double x, double y) { return is_first ? x : y; }

AX_ARITHMETIC(ax_relu, 1, X(0) <= 0 ? 0 : X(0))
AX_POINTWISE(ax_gate_4, float, 2, ax_either_4(X(1) <= 0, 0, X(0)))
AX_POINTWISE(ax_gate_8, double, 2, ax_either_8(X(1) <= 0, 0, X(0)))
AX_ARITHMETIC(ax_affine, 3, X(0) * X(1) + X(2))
AX_ARITHMETIC(ax_lerp, 3, X(2) < 0.5f ? X(0) + (X(1) - X(0)) * X(2) : X(1) - (X(1) - X(0)) * (1 - X(2)))
AX_ARITHMETIC(ax_lerp_square, 3, X(0) * (1 - X(2)) + X(2) * X(1) * X(1))
AX_ARITHMETIC(ax_add_quotient, 4, X(0) + X(3) * X(1) / X(2))
AX_POINTWISE(ax_add_scaled_4, float, 5, X(0) + X(3) * X(1) / (sqrtf(X(2)) + X(4)))
AX_POINTWISE(ax_add_scaled_8, double, 5, X(0) + X(3) * X(1) / (sqrt(X(2)) + X(4)))

/* The gates of gates.py, and their derivatives. */

#define AX_LINEAR 1.59576912f /* the root of 8 / pi */
#define AX_CUBIC (0.044715f * AX_LINEAR)

AX_INLINE float ax_logistic(float x) { return 1 / (1 + ax_exp(-x)); }
AX_INLINE float ax_logistic_rate(float x, float gate) { return gate * (1 - gate); }
AX_INLINE float ax_nearly_normal(float x) { return ax_logistic(x * (x * x * AX_CUBIC + AX_LINEAR)); }
AX_INLINE float ax_nearly_normal_rate(float x, float gate) {
    return (x * x * (3 * AX_CUBIC) + AX_LINEAR) * gate * (1 - gate);
}
AX_INLINE float ax_normal_rate(float x, float gate) { return ax_exp(x * x * -0.5f) * 0.398942280f; }

/* The tail over exp(-x**2 / 2) is a polynomial in t, fitted by least squares for x up to 15. It is right to 3e-8. */
AX_INLINE float ax_normal(float x) {
    const float t = 4 / (fabsf(x) + 4);
    float tail = (((0.0167946064f * t - 0.0639909389f) * t + 0.0545566036f) * t + 0.024430149f) * t + 0.0161728602f;
    tail = ((((tail * t + 0.084717037f) * t + 0.0727037409f) * t + 0.095356174f) * t + 0.0995129961f) * t;
    tail = (tail + 0.0997467761f) * t * ax_exp(x * x * -0.5f);
    return x > 0 ? 1 - tail : tail;
}

/* Beyond 1000, every gate is exactly 0 or 1. */
#define AX_GATED(name, gate) \
    AX_INLINE float name##_of(float x) { \
        x = x < -1000 ? -1000 : x; \
        return x * gate(x); \
    } \
    AX_INLINE float name##_slope_of(float x) { \
        x = x < -1000 ? -1000 : x > 1000 ? 1000 : x; \
        const float share = gate(x); \
        return x * gate##_rate(x, share) + share; \
    } \
    AX_POINTWISE(name##_4, float, 1, name##_of(X(0))) AX_POINTWISE(name##_slope_4, float, 1, name##_slope_of(X(0)))
AX_GATED(ax_silu, ax_logistic) AX_GATED(ax_gelu, ax_normal) AX_GATED(ax_tanh_gelu, ax_nearly_normal)
AX_POINTWISE(ax_expit_4, float, 1, ax_logistic(X(0)))
#undef X

/* Along rows, of float32. Each is compiled for dense rows, and again for any strides. */

enum { AX_LANES = 16 };

#define AX_ITEM(row, i, step) (*(float *)((row) + (i) * (step)))
#define AX_IN_LANES(n, statement) \
    for (npy_intp start = 0; start < (n); start += AX_LANES) { \
        if (start + AX_LANES <= (n)) AX_ROLLED for (npy_intp lane = 0, i = start; lane < AX_LANES; lane++, i++) statement; \
        else for (npy_intp lane = 0, i = start; i < (n); lane++, i++) statement; \
    }

AX_INLINE double ax_total(const double *lanes) {
    double halves[AX_LANES / 2];
    for (int k = 0; k < AX_LANES / 2; k++) halves[k] = lanes[k] + lanes[k + AX_LANES / 2];
    return ((halves[0] + halves[4]) + (halves[2] + halves[6])) + ((halves[1] + halves[5]) + (halves[3] + halves[7]));
}

/* It passes over NaN, which reaches every result through the sum. */
AX_INLINE float ax_peak(const char *x, npy_intp n, npy_intp step, float peak) {
    float lanes[AX_LANES];
    for (int k = 0; k < AX_LANES; k++) lanes[k] = peak;
    AX_IN_LANES(n, lanes[lane] = AX_ITEM(x, i, step) > lanes[lane] ? AX_ITEM(x, i, step) : lanes[lane])
    for (int k = 0; k < AX_LANES; k++) peak = lanes[k] > peak ? lanes[k] : peak;
    return peak;
}

AX_INLINE double ax_sum(const char *x, npy_intp n, npy_intp step) {
    double lanes[AX_LANES] = {0};
    AX_IN_LANES(n, lanes[lane] += AX_ITEM(x, i, step))
    return ax_total(lanes);
}

/* Terms of +inf are at the peak, and so share all the weight. */
AX_INLINE float ax_below(float x, float peak) { return x == INFINITY ? 0 : x - peak; }

AX_INLINE void ax_softmax_row(const char *x, char *y, npy_intp n, npy_intp ahead, npy_intp on, int is_log) {
    const float peak = ax_peak(x, n, ahead, -INFINITY);
    for (npy_intp i = 0; i < n; i++) AX_ITEM(y, i, on) = ax_exp(ax_below(AX_ITEM(x, i, ahead), peak));
    const double total = ax_sum(y, n, on);
    const float last = (float)(is_log ? log(total) : total);
    if (is_log) for (npy_intp i = 0; i < n; i++) AX_ITEM(y, i, on) = ax_below(AX_ITEM(x, i, ahead), peak) - last;
    else for (npy_intp i = 0; i < n; i++) AX_ITEM(y, i, on) /= last;
}

/* (n)->(n), with a result apart from the operand. */
#define AX_SOFTMAX(name, is_log) \
    AX_UFUNC(name) { \
        for (npy_intp row = 0; row < sizes[0]; row++) { \
            char *x = data[0] + row * strides[0], *y = data[1] + row * strides[1]; \
            if (strides[2] == 4 && strides[3] == 4) ax_softmax_row(x, y, sizes[1], 4, 4, is_log); \
            else ax_softmax_row(x, y, sizes[1], strides[2], strides[3], is_log); \
        } \
    }
AX_SOFTMAX(ax_softmax_4, 0) AX_SOFTMAX(ax_log_softmax_4, 1)

AX_INLINE void ax_attention_row(char **at, npy_intp n, npy_intp ahead, npy_intp seen, npy_intp on) {
    const char *x = at[0], *visible = at[1];
    const float divisor = *(float *)at[2];
    char *y = at[3];
    AX_INDEPENDENT for (npy_intp i = 0; i < n; i++) {
        const float score = AX_ITEM(x, i, ahead);
        AX_ITEM(y, i, on) = visible[i * seen] ? score : -INFINITY;
    }
    const float peak = ax_peak(y, n, on, -FLT_MAX);
    for (npy_intp i = 0; i < n; i++) AX_ITEM(y, i, on) = ax_exp((AX_ITEM(y, i, on) - peak) / divisor);
    const float sum = (float)ax_sum(y, n, on), total = sum < 1 ? 1 : sum; /* it is 0 if no key is seen */
    for (npy_intp i = 0; i < n; i++) AX_ITEM(y, i, on) /= total;
}

/* (n),(n),()->(n) */
AX_UFUNC(ax_masked_softmax_4) {
    for (npy_intp row = 0; row < sizes[0]; row++) {
        char *at[4];
        for (int k = 0; k < 4; k++) at[k] = data[k] + row * strides[k];
        if (strides[4] == 4 && strides[5] == 1 && strides[6] == 4) ax_attention_row(at, sizes[1], 4, 1, 4);
        else if (strides[4] == 4 && !strides[5] && strides[6] == 4) ax_attention_row(at, sizes[1], 4, 0, 4);
        else ax_attention_row(at, sizes[1], strides[4], strides[5], strides[6]);
    }
}

/* A slice is `m` rows of `n`. In double precision nothing overflows. */
#define AX_EACH_ROW for (npy_intp row = 0; row < m; row++)
#define AX_OF(k, step) AX_ITEM(at[k] + row * steps[2 * (k)], i, step)

AX_INLINE void ax_standardize_slice(
    char **at, npy_intp m, npy_intp n, const npy_intp *steps, npy_intp ahead, npy_intp on
) {
    double sums[AX_LANES] = {0}, squares[AX_LANES] = {0};
    AX_EACH_ROW AX_IN_LANES(n, sums[lane] += AX_OF(0, ahead))
    const double mean = ax_total(sums) / ((double)m * n);
    AX_EACH_ROW AX_IN_LANES(n, squares[lane] += (AX_OF(0, ahead) - mean) * (AX_OF(0, ahead) - mean))
    const double variance = ax_total(squares) / ((double)m * n), scale = 1 / sqrt(variance + *(float *)at[2]);
    AX_EACH_ROW AX_INDEPENDENT for (npy_intp i = 0; i < n; i++) AX_OF(1, on) = (float)((AX_OF(0, ahead) - mean) * scale);
    *(float *)at[3] = (float)scale, *(float *)at[4] = (float)mean, *(float *)at[5] = (float)variance;
}

/* (m,n),()->(m,n),(),(),() */
AX_UFUNC(ax_standardize_4) {
    const npy_intp steps[4] = {strides[6], strides[7], strides[8], strides[9]};
    for (npy_intp slice = 0; slice < sizes[0]; slice++) {
        char *at[6];
        for (int k = 0; k < 6; k++) at[k == 1 ? 2 : k == 2 ? 1 : k] = data[k] + slice * strides[k];
        if (steps[1] == 4 && steps[3] == 4) ax_standardize_slice(at, sizes[1], sizes[2], steps, 4, 4);
        else ax_standardize_slice(at, sizes[1], sizes[2], steps, steps[1], steps[3]);
    }
}

AX_INLINE void ax_slope_slice(
    char **at, npy_intp m, npy_intp n, const npy_intp *steps, npy_intp first, npy_intp second, npy_intp on
) {
    double sums[AX_LANES] = {0}, products[AX_LANES] = {0};
    AX_EACH_ROW AX_IN_LANES(n, (sums[lane] += AX_OF(0, first), products[lane] += (double)AX_OF(0, first) * AX_OF(1, second)))
    const float shift = (float)(ax_total(sums) / ((double)m * n)), scale = *(float *)at[3];
    const float tilt = (float)(ax_total(products) / ((double)m * n));
    AX_EACH_ROW AX_INDEPENDENT for (npy_intp i = 0; i < n; i++)
        AX_OF(2, on) = (AX_OF(0, first) - (AX_OF(1, second) * tilt + shift)) * scale;
}

/* (m,n),(m,n),()->(m,n) */
AX_UFUNC(ax_standardize_slope_4) {
    const npy_intp steps[6] = {strides[4], strides[5], strides[6], strides[7], strides[8], strides[9]};
    for (npy_intp slice = 0; slice < sizes[0]; slice++) {
        char *at[4];
        for (int k = 0; k < 4; k++) at[k < 2 ? k : 5 - k] = data[k] + slice * strides[k];
        if (steps[1] == 4 && steps[3] == 4 && steps[5] == 4) ax_slope_slice(at, sizes[1], sizes[2], steps, 4, 4, 4);
        else ax_slope_slice(at, sizes[1], sizes[2], steps, steps[1], steps[3], steps[5]);
    }
}
