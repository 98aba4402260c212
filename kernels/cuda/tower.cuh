/* A residual tower in one launch. A block takes whole boards through a list of ops, and their activations
 * never leave shared memory, so blocks need nothing of each other. Its references are plain_conv and the
 * loops of tests/gpu/tower_draft.c.
 *
 * Shared memory holds zeros for the taps off the board, a ring of weights, each board's gates, and the slots
 * of activations. Those are FP16, and every number is tested for overflow on its way in, which sets its
 * position's flag. Sums are FP32.
 *
 * The block's warps stand `width / COLUMNS` across, and enough down to cover `boards_per_block` boards.
 * blockIdx.x counts blocks. A later op may read a stored tensor back, but otherwise that overlaps no other.
 */
#pragma once

#include "kernels/cuda/tower_conv.cuh"
#include "kernels/cuda/tower_gates.cuh"

/* Ops and their constants lie in the order of use, and each is used once, so it would otherwise be awaited
 * from L2. */
INLINE void prefetch_from(const TowerParams &p, const TowerOp &op) {
    constexpr int LINE_BYTES = 128, OPS_AHEAD_BYTES = 512;
    int offset = threadIdx.x * LINE_BYTES;
    if (offset < OPS_AHEAD_BYTES)
        prefetch_line((const char *)&op + offset);
    if (offset < TOWER_PREFETCH_BYTES)
        prefetch_line((const char *)(p.constants + op.constants) + offset);
}

template <int ROWS, int COLUMNS> INLINE void run_tower(const TowerParams &p) {
    WeightRing ring(p);
    TowerBlock block(p);
    TowerWarp<ROWS, COLUMNS> warp(p, block);
    if (threadIdx.x < TOWER_ZERO_BYTES / sizeof(uint32_t))
        ((uint32_t *)shared_bytes)[threadIdx.x] = 0;

#pragma unroll 1
    for (int i = 0; i < p.op_count; i++) {
        const TowerOp &op = p.ops[i];
        prefetch_from(p, op);
        if (op.kind == TOWER_CONV) {
            warp.convolve(p, block, op, ring);
            continue;
        }

        __syncthreads();
        RowShare share(block, p.width / COLUMNS, ROWS);
        if (op.kind == TOWER_LOAD)
            load_rows(p, block, share, op);
        else if (op.kind == TOWER_STORE)
            store_rows(p, block, share, op);
        else if (op.kind == TOWER_GATES)
            find_gates(p, block, op);
        else
            scale_rows(p, block, share, op);
    }
}
