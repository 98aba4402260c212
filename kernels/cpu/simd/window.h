/* Depthwise convolution and pooling, one channels-last cell at a time. Several vectors of channels go
 * together, so that their sums hide each other's latency. The references are plain_conv and plain_pooling. */
#pragma once

#include "kernels/cpu/simd/activate.h"

enum { CELL_VECTORS = 4 };

#define EACH_CHANNEL_BLOCK(function, ...)                                                                    \
    int64_t first = 0;                                                                                       \
    for (; first + (int64_t)CELL_VECTORS * LANES <= cell->channels; first += (int64_t)CELL_VECTORS * LANES)  \
        function(cell, first, CELL_VECTORS, LANES, __VA_ARGS__);                                             \
    for (; first < cell->channels; first += LANES)                                                           \
    function(cell, first, 1, cell->channels - first, __VA_ARGS__)

INLINE void depthwise_block(const WindowCell *cell, int64_t first, int vectors, int64_t left,
                            const Epilogue *epilogue) {
    Vec sums[CELL_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = vec_load(epilogue->bias + first + v * LANES);
    for (int64_t y = 0; y < cell->taps_y; y++)
        for (int64_t x = 0; x < cell->taps_x; x++) {
            const float *in = cell->in + y * cell->in_stride_y + x * cell->in_stride_x + first;
            const float *weights =
                cell->weights + y * cell->weight_stride_y + x * cell->weight_stride_x + first;
            UNROLLED
            for (int64_t v = 0; v < vectors; v++)
                sums[v] += vec_load_up_to(in + v * LANES, left) * vec_load(weights + v * LANES);
        }
    Clamp clamp = clamp_of(&epilogue->activation);
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        if (epilogue->residual)
            sums[v] += vec_load_up_to(epilogue->residual + first + v * LANES, left);
        vec_store_up_to(cell->out + first + v * LANES, vec_clamp(clamp, sums[v]), left);
    }
}

static void depthwise_cell_f32(const WindowCell *cell, const Epilogue *epilogue) {
    EACH_CHANNEL_BLOCK(depthwise_block, epilogue);
    if (needs_second_pass(&epilogue->activation))
        activate_rows(&epilogue->activation, cell->out, 1, cell->channels, 0);
}

INLINE void reduce_block(const WindowCell *cell, int64_t first, int vectors, int64_t left, ReduceOp op,
                         float divisor) {
    Vec totals[CELL_VECTORS];
    VecBits nans[CELL_VECTORS] = {0}; /* all ones is a NaN too */
    UNROLLED
    for (int v = 0; v < vectors; v++)
        totals[v] = vec_splat(op == REDUCE_MIN ? INFINITY : op == REDUCE_MAX ? -INFINITY : 0);
    for (int64_t y = 0; y < cell->taps_y; y++)
        for (int64_t x = 0; x < cell->taps_x; x++) {
            const float *in = cell->in + y * cell->in_stride_y + x * cell->in_stride_x + first;
            UNROLLED
            for (int64_t v = 0; v < vectors; v++) {
                Vec tap = vec_load_up_to(in + v * LANES, left);
                nans[v] |= tap != tap; /* NOLINT(misc-redundant-expression) */
                totals[v] = op == REDUCE_MIN   ? vec_min(tap, totals[v])
                            : op == REDUCE_MAX ? vec_max(tap, totals[v])
                                               : totals[v] + tap;
            }
        }
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        vec_store_up_to(cell->out + first + v * LANES,
                        op == REDUCE_SUM ? totals[v] / divisor : (Vec)((VecBits)totals[v] | nans[v]), left);
}

static void reduce_cell_f32(const WindowCell *cell, ReduceOp op, int64_t count) {
    if (op == REDUCE_MIN) {
        EACH_CHANNEL_BLOCK(reduce_block, REDUCE_MIN, 1);
    } else if (op == REDUCE_MAX) {
        EACH_CHANNEL_BLOCK(reduce_block, REDUCE_MAX, 1);
    } else {
        EACH_CHANNEL_BLOCK(reduce_block, REDUCE_SUM, op == REDUCE_MEAN ? (float)count : 1);
    }
}
