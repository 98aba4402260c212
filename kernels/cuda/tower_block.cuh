/* A block's boards, and where things stand in its shared memory. A row is one cell of one board. */
#pragma once

#include "kernels/cuda/common.cuh"
#include "kernels/cuda/tower_params.h"

/* One slot of this block. */
struct TowerRows {
    int start, pitch;

    template <typename T> __device__ __forceinline__ T &at(int row, int channel) const {
        return *(T *)(shared_bytes + start + row * pitch + channel * (int)sizeof(__half));
    }
};

struct TowerBlock {
    int first_position, boards, cells, rows;
    TowerLayout layout;

    /* The last block may have fewer boards than the rest. */
    __device__ __forceinline__ explicit TowerBlock(const TowerParams &p) {
        first_position = blockIdx.x * p.boards_per_block;
        boards = min(p.boards_per_block, p.positions - first_position);
        cells = p.board_rows * p.board_columns;
        rows = boards * cells;
        layout = tower_layout(&p);
    }

    __device__ __forceinline__ TowerRows operator[](const TowerSlot &slot) const {
        return {layout.slots + slot.start * rows, slot.pitch};
    }

    __device__ __forceinline__ int board_of(int row) const {
        return (unsigned)row / (unsigned)cells;
    }
};

INLINE int lane_index() {
    return threadIdx.x % CUDA_WARP;
}

INLINE int warp_index() {
    return threadIdx.x / CUDA_WARP;
}

INLINE void flag_overflow(const TowerParams &p, const TowerBlock &block, int row) {
    p.flags[block.first_position + block.board_of(row)] = 1;
}
