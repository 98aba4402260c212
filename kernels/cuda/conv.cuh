/* out = activation(conv(in, weights) + bias + residual), as an implicit matrix product. Its
 * reference is plain_conv.
 *
 * A row of the product is one cell of one image, a column is an output channel, and the depth runs
 * over taps and then input channels. `in` is [images][y][x][channels] and `weights` is
 * [outputs][taps][channels], both of element T, with the channels padded to whole 16-byte chunks.
 * `out` and `residual` are [rows][outputs] in either storage, and the bias is padded to 8. All start
 * on 16 bytes, and `out` overlaps nothing. Sums are FP32.
 *
 * Rows run on from one position to the next, so a small board wastes no part of a tile. blockIdx.x
 * counts tiles of rows, and blockIdx.y tiles of columns. */
#pragma once

#include "kernels/cuda/runs.cuh"
#include "kernels/cuda/warp_product.cuh"

#include <cuda_pipeline_primitives.h>

template <typename T, int TILE_ROWS, int TILE_COLUMNS, int TILE_CHUNKS, int DOWN, int ACROSS, int DEEP>
struct ConvTile {
    using Element = T;
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, CHUNKS = TILE_CHUNKS;
    static constexpr int WARPS_DOWN = DOWN, WARPS_ACROSS = ACROSS, WARPS_DEEP = DEEP;
    static constexpr int THREADS = DOWN * ACROSS * DEEP * CUDA_WARP;
    static constexpr int WARP_ROWS = ROWS / DOWN, WARP_COLUMNS = COLUMNS / ACROSS;

    static constexpr int CHUNK = CUDA_CHUNK_BYTES / sizeof(T), DEPTH = CHUNKS * CHUNK;
    static constexpr int PITCH = DEPTH + CHUNK; /* an odd number of chunks spreads rows over the banks */
    static constexpr int STAGE = (ROWS + COLUMNS) * PITCH;
    static constexpr int ROWS_AT_ONCE = THREADS / CHUNKS;

    static constexpr int SUMS_PITCH = COLUMNS + 4;
    static_assert(DEEP * WARP_ROWS * SUMS_PITCH * sizeof(float) <= CONV_SHARED_BYTES(ROWS, COLUMNS, CHUNKS),
                  "the sums reuse the stages");
    static_assert(ROWS % ROWS_AT_ONCE == 0 && COLUMNS % ROWS_AT_ONCE == 0, "threads share the loads evenly");
};

/* Brings stage after stage into shared memory. A thread keeps to one chunk of a few rows, so that
 * it divides only at the start. */
template <typename Tile> struct ConvLoader {
    using T = typename Tile::Element;
    static constexpr int IN_ROWS = Tile::ROWS / Tile::ROWS_AT_ONCE;
    static constexpr int WEIGHT_ROWS = Tile::COLUMNS / Tile::ROWS_AT_ONCE;
    static constexpr int PAST_THE_END = -(1 << 30);

    int first_cell[IN_ROWS], top[IN_ROWS], left[IN_ROWS];
    int depth, k, tap_y, tap_x, channel;

    __device__ __forceinline__ ConvLoader(const ConvParams &p) {
#pragma unroll
        for (int i = 0; i < IN_ROWS; i++) {
            unsigned row = blockIdx.x * Tile::ROWS + i * Tile::ROWS_AT_ONCE + threadIdx.x / Tile::CHUNKS;
            unsigned line = row / p.x.out;
            bool exists = row < (unsigned)p.rows;
            first_cell[i] = exists ? line / p.y.out * p.y.in * p.x.in : 0;
            top[i] = exists ? (int)(line % p.y.out) * p.y.stride - p.y.pad_before : PAST_THE_END;
            left[i] = (int)(row % p.x.out) * p.x.stride - p.x.pad_before;
        }
        depth = p.y.size * p.x.size * p.in_channels;
        k = threadIdx.x % Tile::CHUNKS * Tile::CHUNK;
        channel = k % p.in_channels;
        tap_x = k / p.in_channels % p.x.size;
        tap_y = k / p.in_channels / p.x.size;
    }

    __device__ __forceinline__ void load_next(const ConvParams &p, T *stage) {
        int first_row = threadIdx.x / Tile::CHUNKS;
        T *to = stage + first_row * Tile::PITCH + threadIdx.x % Tile::CHUNKS * Tile::CHUNK;
#pragma unroll
        for (int i = 0; i < IN_ROWS; i++, to += Tile::ROWS_AT_ONCE * Tile::PITCH) {
            unsigned y = top[i] + tap_y * p.y.dilation;
            unsigned x = left[i] + tap_x * p.x.dilation;
            int64_t cell = first_cell[i] + y * p.x.in + x;
            fetch_chunk(to, (const T *)p.in + cell * p.in_channels + channel,
                        k < depth && y < (unsigned)p.y.in && x < (unsigned)p.x.in);
        }
#pragma unroll
        for (int i = 0; i < WEIGHT_ROWS; i++, to += Tile::ROWS_AT_ONCE * Tile::PITCH) {
            int output = blockIdx.y * Tile::COLUMNS + i * Tile::ROWS_AT_ONCE + first_row;
            fetch_chunk(to, (const T *)p.weights + (int64_t)output * depth + k,
                        k < depth && output < p.out_channels);
        }
        k += Tile::DEPTH;
        for (channel += Tile::DEPTH; channel >= p.in_channels && k < depth; channel -= p.in_channels) {
            tap_x = tap_x + 1 == p.x.size ? 0 : tap_x + 1;
            tap_y += tap_x == 0;
        }
    }
};

/* `sums` is this thread's own run in shared memory, with those of the other depths `apart` floats on. */
template <int DEPTHS>
INLINE void finish_run(const ConvParams &p, int row, int column, float *sums, int apart) {
    FloatRun run = *(const FloatRun *)(p.bias + column);
#pragma unroll
    for (int i = 0; i < DEPTHS; i++)
        add_run(run, *(const FloatRun *)(sums + i * apart));
    int64_t index = (int64_t)row * p.out_channels + column;
    if (p.out_channels % RUN != 0) {
        *(FloatRun *)sums = run;
#pragma unroll 1
        for (int i = 0; i < RUN && column + i < p.out_channels; i++) {
            float sum = sums[i] + (p.residual.data ? load_at(p.residual, index + i) : 0);
            store_at(p.out, index + i, activate(p.activation, sum), &p.flags[row / p.rows_per_position]);
        }
        return;
    }
    if (p.residual.data)
        add_run(run, load_run(p.residual, index));
    activate_run(p.activation, run);
    if (!store_run(p.out, index, run))
        p.flags[row / p.rows_per_position] = 1;
}

template <typename Tile> INLINE void convolve(const ConvParams &p) {
    using T = typename Tile::Element;
    constexpr int WARP_DEPTH = Tile::DEPTH / Tile::WARPS_DEEP;
    int warp = threadIdx.x / CUDA_WARP;
    int across = warp % Tile::WARPS_ACROSS;
    int down = warp / Tile::WARPS_ACROSS % Tile::WARPS_DOWN;
    int deep = warp / Tile::WARPS_ACROSS / Tile::WARPS_DOWN;
    T *stages = (T *)shared_bytes;
    ConvLoader<Tile> loader(p);
    WarpProduct<T, Tile::WARP_ROWS, Tile::WARP_COLUMNS> product;

    /* The first rounds only load. The barrier both publishes a stage and frees the one before it. */
    int steps = (loader.depth + Tile::DEPTH - 1) / Tile::DEPTH;
#pragma unroll 1
    for (int loading = 0; loading < steps + CONV_STAGES - 1; loading++) {
        int step = loading - (CONV_STAGES - 1);
        if (step >= 0) {
            __pipeline_wait_prior(CONV_STAGES - 2);
            __syncthreads();
        }
        if (loading < steps)
            loader.load_next(p, stages + loading % CONV_STAGES * Tile::STAGE);
        __pipeline_commit();
        if (step >= 0) {
            const T *stage = stages + step % CONV_STAGES * Tile::STAGE + deep * WARP_DEPTH;
            product.template add<WARP_DEPTH, Tile::PITCH>(stage + down * Tile::WARP_ROWS * Tile::PITCH,
                                                          stage + (Tile::ROWS + across * Tile::WARP_COLUMNS) *
                                                                      Tile::PITCH);
        }
    }

    /* Which lane holds which sum is unspecified, so they pass through shared memory, a band at a time. */
    constexpr int BAND = Tile::WARP_ROWS * Tile::SUMS_PITCH;
    constexpr int RUNS_ACROSS = Tile::COLUMNS / RUN;
    float *sums = (float *)shared_bytes;
#pragma unroll 1
    for (int band = 0; band < Tile::WARPS_DOWN; band++) {
        __syncthreads();
        if (down == band)
            product.template store<Tile::SUMS_PITCH>(sums + deep * BAND + across * Tile::WARP_COLUMNS);
        __syncthreads();
#pragma unroll 1
        for (int i = threadIdx.x; i < Tile::WARP_ROWS * RUNS_ACROSS; i += Tile::THREADS) {
            int row = blockIdx.x * Tile::ROWS + band * Tile::WARP_ROWS + i / RUNS_ACROSS;
            int column = blockIdx.y * Tile::COLUMNS + i % RUNS_ACROSS * RUN;
            if (row < p.rows && column < p.out_channels)
                finish_run<Tile::WARPS_DEEP>(
                    p, row, column, sums + i / RUNS_ACROSS * Tile::SUMS_PITCH + i % RUNS_ACROSS * RUN, BAND);
        }
    }
}

INLINE void run_pad_channels(const PadParams &p) {
    int index = thread_in_position();
    int row = index / p.padded_channels;
    int channel = index % p.padded_channels;
    if (row < p.rows)
        store(p.out, index, channel < p.channels ? load(p.in, row * p.channels + channel) : 0, p.flags);
}
