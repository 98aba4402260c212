/* Winograd's transforms along one axis, for 3 taps and 1 to 6 cells, on the points of winograd_points.h.
 *
 * The weights are only evaluated at the points, and all scaling is in the backward transform, so every tile
 * size shares one set of weights. Sizes and points are constants where these are inlined. */
#pragma once

#include "kernels/cpu/simd/vector.h"
#include "kernels/cpu/winograd_points.h"

INLINE void plus_and_minus(Vec *v, Vec even, Vec odd, float point) {
    v[0] = even + point * odd;
    v[1] = even - point * odd;
}

/* The product of (x^2 - first) and (x^2 - second), applied to every other cell. */
INLINE Vec without_two_pairs(const Vec *d, float first, float second) {
    return d[4] - (first + second) * d[2] + first * second * d[0];
}

/* v[i] is d's dot product with the coefficients of the product of (x - p) over the other finite
 * points. With an even size those points come in pairs, which share their work. */
INLINE void forward_even(Products products, int size, const Vec *d, Vec *v) {
    float a = winograd_paired_point(products, 0);
    float b = winograd_paired_point(products, 1);
    float c = winograd_paired_point(products, 2);
    if (size == 0) {
        v[0] = d[0];
        v[1] = d[1];
    } else if (size == 2) {
        v[0] = d[2] - a * a * d[0];
        v[1] = d[3] - a * a * d[1];
        plus_and_minus(v + 2, d[2], d[1], a);
    } else if (size == 4) {
        v[0] = without_two_pairs(d, a * a, b * b);
        v[1] = without_two_pairs(d + 1, a * a, b * b);
        plus_and_minus(v + 2, d[4] - b * b * d[2], d[3] - b * b * d[1], a);
        plus_and_minus(v + 4, d[4] - a * a * d[2], d[3] - a * a * d[1], b);
    } else {
        float squares = a * a + b * b + c * c;
        v[0] = d[6] - d[0] + squares * (d[2] - d[4]);
        v[1] = d[7] - d[1] + squares * (d[3] - d[5]);
        plus_and_minus(v + 2, without_two_pairs(d + 2, b * b, c * c), without_two_pairs(d + 1, b * b, c * c),
                       a);
        plus_and_minus(v + 4, without_two_pairs(d + 2, a * a, c * c), without_two_pairs(d + 1, a * a, c * c),
                       b);
        plus_and_minus(v + 6, without_two_pairs(d + 2, a * a, b * b), without_two_pairs(d + 1, a * a, b * b),
                       c);
    }
}

/* An odd size adds one unpaired point r. That multiplies the other polynomials by (x - r), and
 * its own is the one that infinity had. */
INLINE void forward(Products products, int size, const Vec *d, Vec *v) {
    if (size % 2 == 0) {
        forward_even(products, size, d, v);
        return;
    }
    forward_even(products, size - 1, d, v);
    v[size + 1] = v[1];
    Vec filtered[WINOGRAD_MAX_POINTS];
    UNROLLED
    for (int i = 0; i <= size; i++)
        filtered[i] = d[i + 1] - winograd_paired_point(products, size / 2) * d[i];
    forward_even(products, size - 1, filtered, v);
}

/* The product of (p - q) over the other finite points q of a tile: the value of p's polynomial at p. */
#define FACTOR(p, q, is_used) ((is_used) && (p) != (q) ? (p) - (q) : 1)
#define PAIR_FACTORS(p, q, size, needed)                                                                     \
    (FACTOR(p, q, (size) >= (needed)) * FACTOR(p, -(q), (size) > (needed)))
#define DIVISOR(p, size, a, b, c)                                                                            \
    (FACTOR(p, 0, 1) * PAIR_FACTORS(p, a, size, 1) * PAIR_FACTORS(p, b, size, 3) *                           \
     PAIR_FACTORS(p, c, size, 5))
#define PAIR_DIVISORS(p, ...) DIVISOR(p, __VA_ARGS__), DIVISOR(-(p), __VA_ARGS__)
#define DIVISORS(size, a, b, c)                                                                              \
    {                                                                                                        \
        DIVISOR(0, size, a, b, c), 1, PAIR_DIVISORS(a, size, a, b, c), PAIR_DIVISORS(b, size, a, b, c),      \
            PAIR_DIVISORS(c, size, a, b, c)                                                                  \
    }
#define DIVISORS_BY_SIZE(...)                                                                                \
    {                                                                                                        \
        DIVISORS(1, __VA_ARGS__), DIVISORS(2, __VA_ARGS__), DIVISORS(3, __VA_ARGS__),                        \
            DIVISORS(4, __VA_ARGS__), DIVISORS(5, __VA_ARGS__), DIVISORS(6, __VA_ARGS__)                     \
    }

/* NOLINTBEGIN(misc-redundant-expression): a point is compared with each, itself included */
static const float divisors[][WINOGRAD_MAX_TILE][WINOGRAD_MAX_POINTS] = {
    [PRODUCTS_FP32] = DIVISORS_BY_SIZE(FP32_POINTS),
    [PRODUCTS_INT16] = DIVISORS_BY_SIZE(INT16_POINTS),
};
/* NOLINTEND(misc-redundant-expression) */

/* y[k] is the bias plus m[i] * p^k for each finite point, divided by its polynomial's value at p. */
INLINE void backward(Products products, int size, const Vec *m, Vec bias, Vec *y) {
    const float *divisor = divisors[products][size - 1];
    UNROLLED
    for (int k = 0; k < size; k++)
        y[k] = k == size - 1 ? m[1] + bias : bias;
    y[0] += m[0] * (1 / divisor[0]);
    UNROLLED
    for (int i = 2; i < size + 2; i += 2) {
        Vec pair[2] = {m[i], m[i]}; /* for even and odd powers */
        if (i + 1 < size + 2)
            plus_and_minus(pair, m[i], m[i + 1], size % 2 == 0 ? 1 : divisor[i] / divisor[i + 1]);
        float factor = 1 / divisor[i];
        UNROLLED
        for (int k = 0; k < size; k++, factor *= winograd_paired_point(products, i / 2 - 1))
            y[k] += factor * pair[k % 2];
    }
}
