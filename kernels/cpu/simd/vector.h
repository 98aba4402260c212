/* A vector of LANES floats, on the compiler's vector extensions. Any width compiles for any
 * processor, which is how tests run the AVX-512 width everywhere. Intrinsics stand in only where
 * the compiler would not find the instruction. `a * b + c` becomes one FMA where there is one. */
#pragma once

#include <stdint.h>
#include <string.h>

#if LANES == 16 && defined(__AVX512F__)
#define VECTOR_AVX512
#include <immintrin.h>
#elif LANES == 8 && defined(__AVX2__)
#define VECTOR_AVX2
#include <immintrin.h>
#elif LANES == 4 && defined(__aarch64__)
#define VECTOR_NEON
#include <arm_neon.h>
#endif

typedef float Vec __attribute__((vector_size(LANES * 4)));
typedef int32_t VecBits __attribute__((vector_size(LANES * 4)));
typedef float Quad __attribute__((vector_size(16)));
typedef float UnalignedVec __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

/* Kernels pass constant sizes to these, so that arrays of vectors become registers. Tests that need
 * no speed build far sooner with one copy of each body. */
#if defined(KERNELS_UNSPECIALISED)
#define SPECIALISED static __attribute__((noinline))
#define UNROLLED
#else
#define SPECIALISED INLINE
#define UNROLLED _Pragma("GCC unroll 8")
#endif
#define INLINE static inline __attribute__((always_inline))

/* Moves a pointer where the compiler cannot see. It would keep every multiple of the stride on the stack. */
#define ADVANCE(pointer, stride) __asm__("" : "=r"(pointer) : "0"((pointer) + (stride)))

INLINE Vec vec_splat(float x) {
    return x - (Vec){0};
}

INLINE Vec vec_load(const float *from) {
    return *(const UnalignedVec *)from;
}

INLINE void vec_store(float *to, Vec value) {
    *(UnalignedVec *)to = value;
}

/* sum + a * b, in the sum's own register. GCC would move sums about, which costs a sixth on Zen. */
INLINE Vec vec_accumulate(Vec sum, Vec a, Vec b) {
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

/* `mask` is the result of a comparison. */
INLINE Vec vec_select(VecBits mask, Vec yes, Vec no) {
    return (Vec)((mask & (VecBits)yes) | (~mask & (VecBits)no));
}

/* vec_min and vec_max pass on a NaN in `x`. The _first forms move from 1 to LANES - 1 floats. */
#if defined(VECTOR_AVX512)
INLINE Vec vec_min(Vec bound, Vec x) {
    return _mm512_min_ps(bound, x);
}

INLINE Vec vec_max(Vec bound, Vec x) {
    return _mm512_max_ps(bound, x);
}

INLINE Vec vec_load_first(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void vec_store_first(float *to, Vec value, int64_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
}
#elif defined(VECTOR_AVX2)
INLINE Vec vec_min(Vec bound, Vec x) {
    return _mm256_min_ps(bound, x);
}

INLINE Vec vec_max(Vec bound, Vec x) {
    return _mm256_max_ps(bound, x);
}

INLINE __m256i first_lanes(int64_t count) {
    return (__m256i)((VecBits){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

INLINE Vec vec_load_first(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

/* In pieces, since a masked store is microcoded on Zen 3. */
INLINE void vec_store_first(float *to, Vec value, int64_t count) {
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        to[count - 1] = rest[0];
}
#else
INLINE Vec vec_min(Vec bound, Vec x) {
#if defined(VECTOR_NEON)
    return vminq_f32(bound, x);
#else
    return vec_select(bound < x, bound, x);
#endif
}

INLINE Vec vec_max(Vec bound, Vec x) {
#if defined(VECTOR_NEON)
    return vmaxq_f32(bound, x);
#else
    return vec_select(bound > x, bound, x);
#endif
}

INLINE Vec vec_load_first(const float *from, int64_t count) {
#if LANES == 4
    return (Vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#else
    Vec value = {0};
    memcpy(&value, from, (size_t)count * sizeof(float));
    return value;
#endif
}

INLINE void vec_store_first(float *to, Vec value, int64_t count) {
#if LANES == 4
    to[0] = value[0];
    if (count > 1)
        to[1] = value[1];
    if (count > 2)
        to[2] = value[2];
#else
    memcpy(to, &value, (size_t)count * sizeof(float));
#endif
}
#endif

/* These move `left` floats, or a whole vector if there are that many. */
INLINE Vec vec_load_up_to(const float *from, int64_t left) {
    return left >= LANES ? vec_load(from) : vec_load_first(from, left);
}

INLINE void vec_store_up_to(float *to, Vec value, int64_t left) {
    if (left >= LANES)
        vec_store(to, value);
    else
        vec_store_first(to, value, left);
}
