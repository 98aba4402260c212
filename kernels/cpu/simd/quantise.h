/* Rounds rows of floats to pairs of 16-bit integers, as int16_matrix.h describes.
 *
 * The norms of a batch of rows are found first, four rows at a time, so that their long chains of sums,
 * roots and divisions overlap. */
#pragma once

#include "kernels/cpu/int16_matrix.h"
#include "kernels/cpu/simd/pairs.h"

enum { QUAD_ROWS = 4, QUANTISED_TOGETHER = 64 };

/* In each four lanes: two sums of neighbours from `a`, then two from `b`. */
INLINE Vec add_neighbours(Vec a, Vec b) {
#define QUAD_AT(lane) (lane), (lane) + 2, LANES + (lane), LANES + (lane) + 2
#if LANES == 4
#define NEIGHBOURS(odd) QUAD_AT(odd)
#elif LANES == 8
#define NEIGHBOURS(odd) QUAD_AT(odd), QUAD_AT(4 + (odd))
#else
#define NEIGHBOURS(odd) QUAD_AT(odd), QUAD_AT(4 + (odd)), QUAD_AT(8 + (odd)), QUAD_AT(12 + (odd))
#endif
    return __builtin_shufflevector(a, b, NEIGHBOURS(0)) + __builtin_shufflevector(a, b, NEIGHBOURS(1));
}

/* The sum of each vector's lanes. */
INLINE Quad sums_of_four(const Vec vectors[QUAD_ROWS]) {
    Vec mixed =
        add_neighbours(add_neighbours(vectors[0], vectors[1]), add_neighbours(vectors[2], vectors[3]));
    Quad sums = {mixed[0], mixed[1], mixed[2], mixed[3]};
    UNROLLED
    for (int lane = 4; lane < LANES; lane += 4)
        sums += (Quad){mixed[lane], mixed[lane + 1], mixed[lane + 2], mixed[lane + 3]};
    return sums;
}

INLINE void add_squares(Vec squares[QUAD_ROWS], const float *const rows[QUAD_ROWS], const float *balance,
                        int64_t k, int64_t left) {
    Vec factor = vec_load(balance + k);
    UNROLLED
    for (int row = 0; row < QUAD_ROWS; row++) {
        Vec balanced = vec_load_up_to(rows[row] + k, left) * factor;
        squares[row] += balanced * balanced;
    }
}

/* Fills whole quads, by repeating the last row. */
INLINE void sum_squares(const QuantiseRows *job, const float *in, int64_t count, float *sums) {
    int64_t depth = job->depth;
    for (int64_t first = 0; first < count; first += QUAD_ROWS) {
        const float *rows[QUAD_ROWS];
        UNROLLED
        for (int row = 0; row < QUAD_ROWS; row++)
            rows[row] = in + min_i64(first + row, count - 1) * job->in_stride;
        Vec squares[QUAD_ROWS] = {0};
        int64_t k = 0;
        for (; k + LANES <= depth; k += LANES)
            add_squares(squares, rows, job->balance, k, LANES);
        if (k < depth)
            add_squares(squares, rows, job->balance, k, depth - k);
        Quad quad = sums_of_four(squares);
        memcpy(sums + first, &quad, sizeof quad);
    }
}

/* Turns sums of squares into the worth of one step, and finds the steps in a unit. */
INLINE void find_scales(int64_t count, float *steps, float *inverses) {
    const float lost_squares = 1e-30F; /* more than all those that were flushed to zero */
    for (int64_t first = 0; first < count; first += LANES) {
        Vec step = vec_sqrt(vec_load(steps + first) + lost_squares) * (1.0F / INT16_ROW_NORM);
        vec_store(steps + first, step);
        vec_store(inverses + first, 1 / step);
    }
}

INLINE void quantise_row(const float *in, const float *balance, int64_t depth, Vec inverse, float *out) {
    int64_t words = int16_words(depth);
    int64_t k = 0;
    for (; words + k + LANES <= depth; k += LANES) {
        Vec low = vec_load(in + k) * vec_load(balance + k);
        Vec high = vec_load(in + words + k) * vec_load(balance + words + k);
        vec_store(out + k, vec_round_to_pairs(low, high, inverse));
    }
    if (k < words) {
        Vec low = vec_load_up_to(in + k, words - k) * vec_load(balance + k);
        Vec high = vec_splat(0);
        if (words + k < depth)
            high = vec_load_first(in + words + k, depth - words - k) * vec_load(balance + words + k);
        vec_store(out + k, vec_round_to_pairs(low, high, inverse));
    }
}

static void quantise_rows_int16(const QuantiseRows *job) {
    float steps[QUANTISED_TOGETHER] = {0};
    float inverses[QUANTISED_TOGETHER];
    const float *balance = job->balance;
    int64_t depth = job->depth;
    for (int64_t first = 0; first < job->rows; first += QUANTISED_TOGETHER) {
        int64_t count = min_i64(QUANTISED_TOGETHER, job->rows - first);
        const float *in = job->in + first * job->in_stride;
        sum_squares(job, in, count, steps);
        find_scales(count, steps, inverses);
        for (int64_t row = 0; row < count; row++, in += job->in_stride) {
            float *out = job->out + (first + row) * job->out_stride;
            quantise_row(in, balance, depth, vec_splat(inverses[row]), out);
            out[int16_words(depth)] = steps[row];
        }
    }
}
