/* Vectors whose 32-bit lanes are pairs of 16-bit integers, or sums of their products. They keep the type
 * Vec, so that the matrix product has one body. */
#pragma once

#include "kernels/cpu/simd/vector.h"

#include <math.h>

typedef uint32_t VecWords __attribute__((vector_size(LANES * 4)));
typedef uint32_t Word __attribute__((may_alias));

INLINE Vec vec_sqrt(Vec x) {
#if defined(VECTOR_AVX512)
    return _mm512_sqrt_ps(x);
#elif defined(VECTOR_AVX2)
    return _mm256_sqrt_ps(x);
#elif defined(VECTOR_NEON)
    return vsqrtq_f32(x);
#else
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sqrtf(x[lane]);
    return x;
#endif
}

/* low * scale and high * scale, each to the nearest integer. They must fit. */
INLINE Vec vec_round_to_pairs(Vec low, Vec high, Vec scale) {
    const float shifter = 0x1.8p23F; /* adding it leaves the integer in the low bits */
    VecWords lows = (VecWords)(low * scale + shifter);
    VecWords highs = (VecWords)(high * scale + shifter);
    return (Vec)((lows & UINT16_MAX) | (highs << 16));
}

INLINE Vec vec_splat_word(const float *from) {
    return (Vec)(*(const Word *)from + (VecWords){0});
}

INLINE Vec vec_add_words(Vec a, Vec b) {
    return (Vec)((VecWords)a + (VecWords)b);
}

INLINE Vec vec_words_to_floats(Vec words) {
    return __builtin_convertvector((VecBits)words, Vec);
}

/* Weights as vec_add_pair_products takes them. NEON wants all the low halves first. */
INLINE Vec vec_load_pairs(const float *from) {
#if defined(VECTOR_NEON)
    int16x8_t pairs = (int16x8_t)vec_load(from);
    return (Vec)__builtin_shufflevector(pairs, pairs, 0, 2, 4, 6, 1, 3, 5, 7);
#else
    return vec_load(from);
#endif
}

/* sum + low * low + high * high, where `input` has the same pair in every lane. */
INLINE Vec vec_add_pair_products(Vec sum, Vec input, Vec weights) {
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    Vec products; /* in one statement, or GCC would keep many products waiting, and spill the sums */
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(products)
            : "v"(input), "v"(weights));
    return sum;
#elif defined(VECTOR_NEON)
    int32x4_t lows = vmlal_laneq_s16((int32x4_t)sum, vget_low_s16((int16x8_t)weights), (int16x8_t)input, 0);
    return (Vec)vmlal_high_laneq_s16(lows, (int16x8_t)weights, (int16x8_t)input, 1);
#else
    VecBits lows = ((VecBits)((VecWords)input << 16) >> 16) * ((VecBits)((VecWords)weights << 16) >> 16);
    VecBits highs = ((VecBits)input >> 16) * ((VecBits)weights >> 16);
    return (Vec)((VecWords)sum + (VecWords)lows + (VecWords)highs);
#endif
}

/* The same in one instruction. It is assembly so that nothing else in the file can come to need VNNI. */
INLINE Vec vec_add_pair_products_vnni(Vec sum, Vec input, Vec weights) {
#if defined(VECTOR_AVX512)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weights));
    return sum;
#elif defined(VECTOR_AVX2)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(input), "x"(weights));
    return sum;
#else
    return vec_add_pair_products(sum, input, weights);
#endif
}
