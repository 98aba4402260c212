/* CUDA C's keywords and built-in functions, as far as the kernels use them, for the host's compiler. */
#pragma once

#include "tests/gpu/stand_in/simt.h"

#include <algorithm>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define __global__ __attribute__((visibility("hidden")))
#define __device__
#define __grid_constant__
#define __shared__ __attribute__((visibility("hidden")))
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __syncthreads() simt_barrier(__LINE__)
#define __trap() simt_trap()
#define __expf(x) expf(x)
#define __fdividef(x, y) ((x) / (y))
#define __ldcg(address) (*(address))

using std::min;

struct __align__(8) float2 {
    float x, y;
};

struct __align__(16) float4 {
    float x, y, z, w;
};

struct __align__(16) uint4 {
    unsigned x, y, z, w;
};

static inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
    return {x, y, z, w};
}

static inline float __uint_as_float(unsigned bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline float __shfl_xor_sync(unsigned mask, float value, int distance) {
    struct Exchange {
        float given, taken;
        int distance;
    } exchange = {value, 0, distance};
    simt_require(mask == 0xffffffff, "a shuffle of part of a warp is not modelled");
    simt_with_warp(
        [](void *const *lanes) {
            for (int i = 0; i < SIMT_WARP; i++) {
                Exchange *own = (Exchange *)lanes[i];
                own->taken = ((Exchange *)lanes[i ^ own->distance])->given;
            }
        },
        &exchange);
    return exchange.taken;
}
