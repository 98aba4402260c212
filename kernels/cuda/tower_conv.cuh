/* A tower's convolution: from one slot, through the tensor cores, into another.
 *
 * For a tap, a lane points ldmatrix at its cell's neighbour, so no window is ever copied out. All of the
 * block's sums stay in registers until the layer is done, which lets the output replace the input.
 *
 * A layer's weights are [lines of the window][groups of taps][slices of channels] stages. A stage is
 * [3 taps][width / 8][2][8 outputs][8 channels] halves, which is the order that ldmatrix reads. */
#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/tower_block.cuh"

#include <cuda_pipeline_primitives.h>

constexpr int FRAGMENT_SIDE = 16, FRAGMENT_BYTES = 512;
constexpr int WINDOW_SIDE = 2 * TOWER_MAX_RADIUS + 1;
constexpr int BITS_PER_LINE = 2 * TOWER_STAGE_SLICES; /* the last is for a tap that only fills up a stage */

/* Streams the weights through a ring of stages. It runs on from one layer to the next, so that a layer's
 * first weights arrive during the layer before it. */
struct WeightRing {
    static constexpr int COPIES_AT_ONCE = 3;
    int fetched, newest; /* how many stages were asked for, and where in the ring the last of them goes */

    __device__ __forceinline__ explicit WeightRing(const TowerParams &p) : fetched(0), newest(-1) {
#pragma unroll 1
        while (fetched < p.ring_stages - 1)
            fetch(p);
    }

    INLINE int after(const TowerParams &p, int place) {
        return place + 1 == p.ring_stages ? 0 : place + 1;
    }

    INLINE unsigned char *stage_at(const TowerParams &p, int place) {
        return shared_bytes + tower_layout(&p).ring + place * tower_stage_bytes(p.width);
    }

    __device__ __forceinline__ void fetch(const TowerParams &p) {
        newest = after(p, newest);
        int bytes = fetched < p.weight_stages ? tower_stage_bytes(p.width) : 0;
        int apart = blockDim.x * CUDA_CHUNK_BYTES;
        const char *from = (const char *)p.weights + (int64_t)fetched * bytes;
        unsigned char *to = stage_at(p, newest);
#pragma unroll 1
        for (int first = threadIdx.x * CUDA_CHUNK_BYTES; first < bytes; first += COPIES_AT_ONCE * apart)
#pragma unroll
            for (int i = 0; i < COPIES_AT_ONCE; i++)
                if (first + i * apart < bytes)
                    __pipeline_memcpy_async(to + first + i * apart, from + first + i * apart,
                                            CUDA_CHUNK_BYTES);
        __pipeline_commit();
        fetched++;
    }

    /* The barrier both publishes the next stage, and frees the one before it to be filled again. */
    __device__ __forceinline__ const unsigned char *next(const TowerParams &p) {
        static_assert(TOWER_MIN_STAGES == 2 && TOWER_MAX_STAGES == 4, "the instruction takes a constant");
        if (p.ring_stages == 4)
            __pipeline_wait_prior(2);
        else if (p.ring_stages == 3)
            __pipeline_wait_prior(1);
        else
            __pipeline_wait_prior(0);
        __syncthreads();
        fetch(p);
        return stage_at(p, after(p, newest));
    }
};

/* Where a slice's cells are, from a row's own, and its tap's bit in taps_on_board. */
struct Tap {
    int offset;
    uint32_t bit;
};

/* Walks a layer's stages, and one past them. */
struct StageCursor {
    int radius, tap_bytes, pitch, line_bytes;
    int dy, dx, channel_bytes;

    __device__ __forceinline__ StageCursor(const TowerParams &p, const TowerOp &op)
        : radius(op.radius), tap_bytes(tower_slices_per_tap(op.channels) * TOWER_SLICE * sizeof(__half)),
          pitch(op.in.pitch), line_bytes(p.board_columns * pitch), dy(-radius), dx(-radius),
          channel_bytes(0) {}

    __device__ __forceinline__ void advance() {
        channel_bytes += TOWER_SLICE * sizeof(__half);
        if (channel_bytes == tap_bytes) {
            channel_bytes = 0;
            dx += TOWER_STAGE_SLICES;
        }
        if (dx > radius) {
            dx = -radius;
            dy++;
        }
    }

    __device__ __forceinline__ Tap first_tap() const {
        return {dy * line_bytes + dx * pitch + channel_bytes,
                1U << ((dy + TOWER_MAX_RADIUS) * BITS_PER_LINE + dx + TOWER_MAX_RADIUS)};
    }

    __device__ __forceinline__ Tap tap_after(Tap tap) const {
        return {tap.offset + pitch, tap.bit << 1};
    }
};

/* A bit for each tap of the largest window that is on the row's board. */
static __device__ __noinline__ uint32_t taps_on_board(int row, int board_rows, int board_columns) {
    unsigned x = (unsigned)row % board_columns;
    unsigned y = (unsigned)row / board_columns % board_rows;
    uint32_t line = 0;
    for (int i = 0; i < WINDOW_SIDE; i++)
        if (x + i - TOWER_MAX_RADIUS < (unsigned)board_columns)
            line |= 1U << i;

    uint32_t taps = 0;
    for (int i = 0; i < WINDOW_SIDE; i++)
        if (y + i - TOWER_MAX_RADIUS < (unsigned)board_rows)
            taps |= line << (i * BITS_PER_LINE);
    return taps;
}

/* A warp's ROWS by COLUMNS of every layer's output. */
template <int ROWS, int COLUMNS> struct TowerWarp {
    static constexpr int DOWN = ROWS / FRAGMENT_SIDE, ACROSS = COLUMNS / FRAGMENT_SIDE;
    static constexpr int SUMS_ACROSS = 2 * ACROSS, SUM_COLUMNS = COLUMNS / SUMS_ACROSS;
    using Sums = SumFragment[DOWN][SUMS_ACROSS];

    int first_row, first_column;
    uint32_t taps[DOWN]; /* of the rows that this lane points to */

    __device__ __forceinline__ TowerWarp(const TowerParams &p, const TowerBlock &block) {
        int warps_across = p.width / COLUMNS;
        first_row = warp_index() / warps_across * ROWS;
        first_column = warp_index() % warps_across * COLUMNS;
#pragma unroll
        for (int i = 0; i < DOWN; i++) {
            int row = first_row + i * FRAGMENT_SIDE + lane_index() % FRAGMENT_SIDE;
            taps[i] = row < block.rows ? taps_on_board(row, p.board_rows, p.board_columns) : 0;
        }
    }

    /* A tap off the board reads zeros, from the very banks that it would have read, so that it cannot
     * conflict with another row. `own` is the lane's place in the warp's first fragment. */
    __device__ __forceinline__ HalfFragment load_cells(int i, int own, int pitch, Tap tap) const {
        int first = own + tap.offset;
        int zeros = first & (TOWER_ZERO_BYTES - 1);
        int place = taps[i] & tap.bit ? first + i * FRAGMENT_SIDE * pitch : zeros;
        return load_fragment(shared_bytes + place);
    }

    __device__ __forceinline__ void load_weights(HalfFragment (&to)[ACROSS],
                                                 const unsigned char *slice) const {
        slice += first_column / FRAGMENT_SIDE * FRAGMENT_BYTES + lane_index() * CUDA_CHUNK_BYTES;
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            to[j] = load_fragment(slice + j * FRAGMENT_BYTES);
    }

    INLINE void multiply_row(SumFragment (&sums)[SUMS_ACROSS], const HalfFragment &cells,
                             const HalfFragment (&weights)[ACROSS]) {
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            multiply_add(sums[2 * j], cells, weights[j].pairs[0], weights[j].pairs[1]);
            multiply_add(sums[2 * j + 1], cells, weights[j].pairs[2], weights[j].pairs[3]);
        }
    }

    /* Each slice's operands are loaded during the products of the one before, so the tensor cores have work
     * across a barrier. What is loaded after the last slice is not used. */
    __device__ __forceinline__ void multiply(const TowerParams &p, const TowerOp &op, TowerRows in,
                                             WeightRing &ring, Sums &sums) const {
        int own = in.start + (first_row + lane_index() % FRAGMENT_SIDE) * in.pitch +
                  lane_index() / FRAGMENT_SIDE * CUDA_CHUNK_BYTES;
        int slice_bytes = tower_stage_bytes(p.width) / TOWER_STAGE_SLICES;
        StageCursor cursor(p, op);
        Tap tap = cursor.first_tap();
        const unsigned char *stage = ring.next(p);
        HalfFragment cells[DOWN], weights[ACROSS];
        load_weights(weights, stage);
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            cells[i] = load_cells(i, own, in.pitch, tap);

#pragma unroll 1
        for (int left = tower_layer_stages(op.radius, op.channels); left > 0; left--) {
#pragma unroll
            for (int slice = 1; slice <= TOWER_STAGE_SLICES; slice++) {
                if (slice < TOWER_STAGE_SLICES) {
                    tap = cursor.tap_after(tap);
                } else {
                    if (left > 1)
                        stage = ring.next(p);
                    cursor.advance();
                    tap = cursor.first_tap();
                }
                HalfFragment next_weights[ACROSS];
                load_weights(next_weights, stage + slice % TOWER_STAGE_SLICES * slice_bytes);
#pragma unroll
                for (int i = 0; i < DOWN; i++) {
                    multiply_row(sums[i], cells[i], weights);
                    cells[i] = load_cells(i, own, in.pitch, tap);
                }
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    weights[j] = next_weights[j];
            }
        }
    }

    __device__ __forceinline__ int own_column() const {
        return first_column + lane_index() % 4 * 2;
    }

    __device__ __forceinline__ void start(const float *bias, Sums &sums) const {
#pragma unroll
        for (int j = 0; j < SUMS_ACROSS; j++) {
            float2 pair = *(const float2 *)(bias + own_column() + j * SUM_COLUMNS);
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                sums[i][j] = {{pair.x, pair.y, pair.x, pair.y}};
        }
    }

    /* A sum is tested before the clamp, which could hide an infinity or a NaN. */
    __device__ __forceinline__ void finish(const TowerParams &p, const TowerBlock &block, const TowerOp &op,
                                           const Sums &sums) const {
        constexpr int ROWS_APART = FRAGMENT_SIDE / 2;
        TowerRows out = block[op.out], residual = block[op.residual];
        float low = op.activation.alpha, high = op.activation.beta;
        int own_row = first_row + lane_index() / 4;
        uint32_t overflows = 0;
#pragma unroll
        for (int i = 0; i < 2 * DOWN; i++) {
            int row = own_row + i * ROWS_APART;
            if (row >= block.rows)
                continue;
            __half2 addends[SUMS_ACROSS] = {};
            if (residual.pitch) {
#pragma unroll
                for (int j = 0; j < SUMS_ACROSS; j++)
                    addends[j] = residual.at<__half2>(row, own_column() + j * SUM_COLUMNS);
            }
            bool fits = true;
#pragma unroll
            for (int j = 0; j < SUMS_ACROSS; j++) {
                float x = sums[i / 2][j].of[i % 2 * 2] + __low2float(addends[j]);
                float y = sums[i / 2][j].of[i % 2 * 2 + 1] + __high2float(addends[j]);
                fits &= fits_half(x);
                fits &= fits_half(y);
                out.at<__half2>(row, own_column() + j * SUM_COLUMNS) =
                    __floats2half2_rn(fminf(fmaxf(x, low), high), fminf(fmaxf(y, low), high));
            }
            overflows |= fits ? 0 : 1U << i;
        }

#pragma unroll 1
        for (int row = own_row; overflows; row += ROWS_APART) {
            if (overflows & 1)
                flag_overflow(p, block, row);
            overflows >>= 1;
        }
    }

    /* The ring's first barrier also publishes the op before this one. */
    __device__ __forceinline__ void convolve(const TowerParams &p, const TowerBlock &block, const TowerOp &op,
                                             WeightRing &ring) const {
        Sums sums;
        start(p.constants + op.constants, sums);
        multiply(p, op, block[op.in], ring, sums);
        if (op.out.start == op.in.start)
            __syncthreads();
        finish(p, block, op, sums);
    }
};
