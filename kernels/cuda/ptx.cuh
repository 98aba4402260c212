/* All the inline PTX, which needs sm_80. On the host, tests/gpu/stand_in/include/ptx_models.h takes the
 * place of the functions.
 *
 * A fragment is a lane's share of a warp's matrix, which is made of 8x8 blocks. Of each block, a lane holds
 * two neighbours: row `lane / 4`, columns `2 * (lane % 4)` and the next. The whole warp must make each call
 * that takes or gives a fragment. */
#pragma once

#include "kernels/cuda/common.cuh"

/* 16x16 halves. Its blocks are top left, bottom left, top right and bottom right. */
struct HalfFragment {
    uint32_t pairs[4];
};

/* 16x8 floats: the top block's two, then the bottom block's. */
struct SumFragment {
    float of[4];
};

#ifdef __CUDACC__

/* Lane `8 * block + row` points to that row of that block: 16 aligned bytes of shared memory. */
INLINE HalfFragment load_fragment(const void *row) {
    HalfFragment to;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to.pairs[0]), "=r"(to.pairs[1]), "=r"(to.pairs[2]), "=r"(to.pairs[3])
                 : "r"((uint32_t)__cvta_generic_to_shared(row))
                 : "memory");
    return to;
}

/* The same, with each block transposed in its place. */
INLINE HalfFragment load_transposed_blocks(const void *row) {
    HalfFragment to;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to.pairs[0]), "=r"(to.pairs[1]), "=r"(to.pairs[2]), "=r"(to.pairs[3])
                 : "r"((uint32_t)__cvta_generic_to_shared(row))
                 : "memory");
    return to;
}

/* sums[i][j] += a[i][k] * b[j][k] for k below 16, where b is the two blocks `left` and `right`. */
INLINE void multiply_add(SumFragment &sums, const HalfFragment &a, uint32_t left, uint32_t right) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums.of[0]), "+f"(sums.of[1]), "+f"(sums.of[2]), "+f"(sums.of[3])
                 : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(left), "r"(right));
}

/* Starts the line that holds this device address on its way to the L1 cache. */
INLINE void prefetch_line(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

#else
#include <ptx_models.h>
#endif
