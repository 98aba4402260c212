/* Activations on vectors, within a few units in the last place of activation_apply.
 *
 * A clamp is applied in registers by every epilogue. The others would multiply the code of each
 * register tile, so they take a second pass over the row while it is still in the first cache. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/simd/vector.h"

#include <math.h>

/* e^x as 2^n * e^r with |r| <= ln(2)/2. Saturates outside [-87, 88]. Like the other polynomials here,
 * this one is a minimax fit, to within 1e-7. */
INLINE Vec vec_exp(Vec x) {
    typedef uint32_t Unsigned __attribute__((vector_size(sizeof(Vec))));
    const float shifter = 0x1.8p23F + 127; /* adding it leaves n's biased exponent in the low bits */
    x = vec_min(vec_splat(88), vec_max(vec_splat(-87), x));
    Vec shifted = x * (float)M_LOG2E + shifter;
    Vec n = shifted - shifter;
    Vec r = x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F; /* ln(2) in two parts */
    Vec power = 1 + r * (0.999999702F +
                         r * (0.499991477F + r * (0.166676372F + r * (0.0418979861F + r * 0.00829031318F))));
    return power * (Vec)((Unsigned)shifted << 23);
}

/* Squaring overflows and underflows where e^x does. */
INLINE Vec vec_exp_unbounded(Vec x) {
    Vec root = vec_exp(0.5F * x);
    return root * root;
}

/* Exactly 0 far below zero, so that a huge negative x times its sigmoid is 0 too. */
INLINE Vec vec_sigmoid(Vec x) {
    return vec_select(x < -87, vec_splat(0), 1 / (1 + vec_exp(-x)));
}

INLINE Vec vec_within(Vec x, float limit) {
    return vec_min(vec_splat(limit), vec_max(vec_splat(-limit), x));
}

INLINE Vec vec_tanh(Vec x) {
    x = vec_within(x, 9.5F); /* past the fit's end at 9, it rises above 1 */
    Vec s = x * x;
    Vec above = 1 + s * (0.133839712F + s * (0.0034989845F + s * (2.06610675e-05F + s * 1.34195455e-08F)));
    Vec below = 1 + s * (0.467172921F + s * (0.0258901622F + s * (0.000329101924F + s * 7.80461733e-07F)));
    return vec_within(x * above / below, 1);
}

INLINE Vec vec_abs(Vec x) {
    return (Vec)((VecBits)x & INT32_MAX);
}

/* For z from 0 up. */
INLINE Vec vec_erfc(Vec z) {
    Vec t = 1 / (1 + 0.4F * z);
    Vec tail = -0.379190207F + t * (0.71407795F - t * 0.201426864F);
    return vec_exp(-z * z) * t * (0.232395142F + t * (0.158954352F + t * (0.475189596F + t * tail)));
}

/* Near zero the closed form cancels, so the series takes over. */
INLINE Vec vec_erf(Vec x) {
    Vec s = x * x;
    Vec series = (float)M_2_SQRTPI * x * (1 + s * (-1.0F / 3 + s * (1.0F / 10 - s * (1.0F / 42))));
    Vec magnitude = 1 - vec_erfc(vec_abs(x));
    return vec_select(s < 0.06F, series, (Vec)((VecBits)magnitude | ((VecBits)x & INT32_MIN)));
}

INLINE Vec vec_gelu(Vec x) {
    Vec size = vec_min(vec_splat(14), vec_abs(x));
    return vec_max(vec_splat(0), x) - 0.5F * size * vec_erfc(size * (float)M_SQRT1_2);
}

/* log(1 + e) = 2 * atanh(e / (2 + e)), whose series is short for e up to 1. */
INLINE Vec vec_softplus(Vec x) {
    Vec power = vec_exp(-vec_abs(x));
    Vec u = power / (2 + power);
    Vec s = u * u;
    Vec series =
        2 +
        s * (2.0F / 3 + s * (2.0F / 5 + s * (2.0F / 7 + s * (2.0F / 9 + s * (2.0F / 11 + s * (2.0F / 13))))));
    return vec_max(vec_splat(0), x) + u * series;
}

/* tanh(softplus(x)) = n / (n + 2), where n = e^x (e^x + 2). */
INLINE Vec vec_mish(Vec x) {
    Vec power = vec_exp(vec_min(vec_splat(20), x));
    Vec n = power * (power + 2);
    return x * vec_select(x < -87, vec_splat(0), n / (n + 2));
}

INLINE Vec vec_unit_clamp(Vec x) {
    return vec_min(vec_splat(1), vec_max(vec_splat(0), x));
}

typedef struct {
    Vec low, high;
} Clamp;

INLINE Clamp clamp_of(const Activation *activation) {
    bool clamps = activation->kind == ACTIVATION_CLAMP;
    return (Clamp){vec_splat(clamps ? activation->alpha : -INFINITY),
                   vec_splat(clamps ? activation->beta : INFINITY)};
}

INLINE Vec vec_clamp(Clamp clamp, Vec x) {
    return vec_min(clamp.high, vec_max(clamp.low, x));
}

INLINE bool needs_second_pass(const Activation *activation) {
    return activation->kind > ACTIVATION_CLAMP;
}

#define EACH_VECTOR(expression)                                                                              \
    for (; rows > 0; rows--, values += stride)                                                               \
        for (int64_t i = 0; i < columns; i += LANES) {                                                       \
            Vec x = vec_load_up_to(values + i, columns - i);                                                 \
            vec_store_up_to(values + i, (expression), columns - i);                                          \
        }                                                                                                    \
    return

static void activate_rows(const Activation *activation, float *values, int64_t rows, int64_t columns,
                          int64_t stride) {
    if (stride == columns) {
        columns *= rows;
        rows = 1;
    }
    float alpha = activation->alpha;
    float beta = activation->beta;
    switch (activation->kind) {
    case ACTIVATION_LEAKY_RELU: EACH_VECTOR(vec_select(x < 0, alpha * x, x));
    case ACTIVATION_ELU: EACH_VECTOR(beta * vec_select(x < 0, alpha * (vec_exp(x) - 1), x));
    case ACTIVATION_HARD_SIGMOID: EACH_VECTOR(vec_unit_clamp(alpha * x + beta));
    case ACTIVATION_HARD_SWISH: EACH_VECTOR(x * vec_unit_clamp(alpha * x + beta));
    case ACTIVATION_SIGMOID: EACH_VECTOR(vec_sigmoid(x));
    case ACTIVATION_SILU: EACH_VECTOR(x * vec_sigmoid(x));
    case ACTIVATION_TANH: EACH_VECTOR(vec_tanh(x));
    case ACTIVATION_SOFTPLUS: EACH_VECTOR(vec_softplus(x));
    case ACTIVATION_MISH: EACH_VECTOR(vec_mish(x));
    case ACTIVATION_GELU: EACH_VECTOR(vec_gelu(x));
    case ACTIVATION_GELU_TANH: EACH_VECTOR(x * vec_sigmoid(1.5957691216F * (x + 0.044715F * x * x * x)));
    case ACTIVATION_NONE:
    case ACTIVATION_CLAMP:
    case ACTIVATION_COUNT: return;
    }
}
