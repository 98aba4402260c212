/* The points at which Winograd's method evaluates: 0, infinity, and three pairs of opposite signs. A tile of
 * m cells takes the first m + 2. The product of the three positive points is 1, which the transforms use.
 *
 * In FP32 they are exact, and the largest tiles are as accurate as they can be. In 16-bit integers most
 * trained networks need tiles of 4, and these points halve their error, at a tenth more for tiles of 6. */
#pragma once

#include "kernels/cpu/isa.h"

#define FP32_POINTS 1.0F, 2.0F, 0.5F
#define INT16_POINTS 4.0F / 7, 7.0F / 4, 1.0F

/* The positive point of pair 0, 1 or 2. */
static inline __attribute__((always_inline)) float winograd_paired_point(Products products, int pair) {
    static const float points[][3] = {[PRODUCTS_FP32] = {FP32_POINTS}, [PRODUCTS_INT16] = {INT16_POINTS}};
    return points[products][pair];
}

/* For an index from 2 on. */
static inline float winograd_point(Products products, int index) {
    float positive = winograd_paired_point(products, index / 2 - 1);
    return index % 2 == 0 ? positive : -positive;
}
