/* Moves tiles of a head's matrices between device memory, where they have any strides and either
 * storage, and shared memory, where they are FP16 and padded with zeros. The whole block makes each call. */
#pragma once

#include "kernels/cuda/attention_params.h"
#include "kernels/cuda/runs.cuh"

/* An odd number of chunks spreads the rows over the banks. */
template <int WIDTH> using SharedTile = __half[ATTENTION_TILE][WIDTH + RUN];

/* The rows of a matrix from some row on. There may be more than a tile holds. */
struct Rows {
    const DeviceMatrix &matrix;
    int64_t start;
    int count, width;

    __device__ __forceinline__ int64_t index(int row, int column) const {
        return start + row * matrix.row_stride + column * matrix.column_stride;
    }

    /* Whether they can be moved in aligned runs of FP16. */
    __device__ __forceinline__ bool are_in_runs() const {
        uintptr_t address = (uintptr_t)((const __half *)matrix.tensor.data + start);
        return matrix.tensor.storage == STORAGE_F16 && matrix.column_stride == 1 &&
               matrix.row_stride % RUN == 0 && width % RUN == 0 && address % CUDA_CHUNK_BYTES == 0;
    }
};

INLINE Rows rows_from(const AttentionParams &p, const AttentionHead *head, int which, int first, int end,
                      int width) {
    const DeviceMatrix &matrix = p.matrices[which];
    return {matrix, element_of(matrix.tensor, head->starts[which] + first * matrix.row_stride), end - first,
            width};
}

/* The tile is whole after a wait for the copies and a barrier. */
template <int WIDTH> INLINE void fetch_tile(SharedTile<WIDTH> &tile, const Rows &from, RedoFlag *flag) {
    constexpr int RUNS = WIDTH / RUN;
    if (from.are_in_runs()) {
#pragma unroll 2
        for (int i = threadIdx.x; i < ATTENTION_TILE * RUNS; i += ATTENTION_THREADS) {
            int row = i / RUNS;
            int column = i % RUNS * RUN;
            fetch_chunk(&tile[row][column], (const __half *)from.matrix.tensor.data + from.index(row, column),
                        row < from.count && column < from.width);
        }
        return;
    }

#pragma unroll 2
    for (int i = threadIdx.x; i < ATTENTION_TILE * WIDTH; i += ATTENTION_THREADS) {
        int row = i / WIDTH;
        int column = i % WIDTH;
        float value = 0;
        if (row < from.count && column < from.width)
            value = load_at(from.matrix.tensor, from.index(row, column));
        tile[row][column] = __float2half(value);
        if (!fits_half(value))
            *flag = 1;
    }
}

template <int WIDTH> INLINE void store_tile(const Rows &to, const SharedTile<WIDTH> &tile, RedoFlag *flag) {
    constexpr int RUNS = WIDTH / RUN;
    if (to.are_in_runs()) {
#pragma unroll 2
        for (int i = threadIdx.x; i < ATTENTION_TILE * RUNS; i += ATTENTION_THREADS) {
            int row = i / RUNS;
            int column = i % RUNS * RUN;
            if (row < to.count && column < to.width)
                *(uint4 *)((__half *)to.matrix.tensor.data + to.index(row, column)) =
                    *(const uint4 *)&tile[row][column];
        }
        return;
    }

#pragma unroll 1
    for (int i = threadIdx.x; i < ATTENTION_TILE * WIDTH; i += ATTENTION_THREADS) {
        int row = i / WIDTH;
        int column = i % WIDTH;
        if (row < to.count && column < to.width)
            store_at(to.matrix.tensor, to.index(row, column), __half2float(tile[row][column]), flag);
    }
}
