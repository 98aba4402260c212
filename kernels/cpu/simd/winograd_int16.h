/* Winograd's transforms around a product in 16-bit integers. See int16_matrix.h.
 *
 * A point's norm needs all its channels, so the input takes three passes through the staging area, which is
 * [vector of channels][point down][point across]: down the columns, along the rows while summing squares,
 * and rounding. */
#pragma once

#include "kernels/cpu/simd/quantise.h"
#include "kernels/cpu/simd/winograd.h"

/* The two vectors whose lanes make one vector of words. A spare line keeps them in different cache sets. */
typedef struct {
    Vec points[WINOGRAD_MAX_POINTS][WINOGRAD_MAX_POINTS][2];
    Vec spare;
} StagedPair;

typedef float PointScales[WINOGRAD_MAX_POINTS][WINOGRAD_MAX_POINTS];

/* `left` channels from `in`, of which a vector's worth are taken. `to` is the first point of column 0. */
INLINE void stage_columns(int size, const WinogradTile *tile, const float *in, int64_t left, Vec balance,
                          Vec *to) {
    enum { POINT_VECTORS = 2, LINE_VECTORS = WINOGRAD_MAX_POINTS * POINT_VECTORS };
    int64_t stride = tile->image_row_stride;
    int64_t cell_stride = tile->cell_stride;
    bool top = tile->top;
    bool bottom = tile->bottom;
    for (int j = tile->left, end = tile->width + 2 - tile->right; j < end; j++, in += cell_stride) {
        Vec d[WINOGRAD_MAX_POINTS];
        Vec points[WINOGRAD_MAX_POINTS];
        const float *cell = top ? in : in + stride;
        d[0] = vec_load_up_to(top ? zero_cell : in, left) * balance;
        UNROLLED
        for (int i = 1; i <= size; i++) {
            d[i] = vec_load_up_to(cell, left) * balance;
            ADVANCE(cell, stride);
        }
        d[size + 1] = vec_load_up_to(bottom ? zero_cell : cell, left) * balance;
        forward(PRODUCTS_INT16, size, d, points);
        UNROLLED
        for (int i = 0; i < size + 2; i++)
            to[i * LINE_VECTORS + j * POINT_VECTORS] = points[i];
    }
}

SPECIALISED void stage_all_columns(int size, const WinogradTile *tile, const float *in, const float *balance,
                                   StagedPair *staged) {
    int64_t words = int16_words(tile->channels);
    for (int64_t k = 0; k < words; k += LANES, staged++)
        for (int half = 0; half < 2; half++) {
            int64_t first = half * words + k;
            int64_t left = min_i64(words - k, tile->channels - first);
            Vec *to = &staged->points[0][0][half];
            if (left >= LANES)
                stage_columns(size, tile, in + first, LANES, vec_load(balance + first), to);
            else if (left > 0)
                stage_columns(size, tile, in + first, left, vec_load(balance + first), to);
            else
                for (int point = 0; point < WINOGRAD_MAX_POINTS * WINOGRAD_MAX_POINTS; point++)
                    staged->points[point / WINOGRAD_MAX_POINTS][point % WINOGRAD_MAX_POINTS][half] =
                        vec_splat(0);
        }
}

/* In place. Leaves each point's sum of squares in `sums`. */
SPECIALISED void stage_rows(int size, const WinogradTile *tile, StagedPair *staged, PointScales sums) {
    const StagedPair *end = staged + divide_up(int16_words(tile->channels), LANES);
    bool left = tile->left;
    bool right = tile->right;
    for (int i = 0, lines = tile->height + 2; i < lines; i++) {
        Vec squares[WINOGRAD_MAX_POINTS] = {0};
        for (StagedPair *pair = staged; pair < end; pair++) {
            Vec(*line)[2] = pair->points[i];
            const float *first = left ? zero_cell : (const float *)line[0];
            const float *last = right ? zero_cell : (const float *)line[size + 1];
            UNROLLED
            for (int64_t half = 0; half < 2; half++) {
                Vec d[WINOGRAD_MAX_POINTS];
                Vec points[WINOGRAD_MAX_POINTS];
                d[0] = vec_load(first + half * LANES);
                UNROLLED
                for (int j = 1; j <= size; j++)
                    d[j] = line[j][half];
                d[size + 1] = vec_load(last + half * LANES);
                forward(PRODUCTS_INT16, size, d, points);
                UNROLLED
                for (int j = 0; j < size + 2; j++) {
                    line[j][half] = points[j];
                    squares[j] += points[j] * points[j];
                }
            }
        }
        UNROLLED
        for (int j = 0; j < WINOGRAD_MAX_POINTS; j += QUAD_ROWS) {
            Quad quad = j < size + 2 ? sums_of_four(squares + j) : (Quad){0};
            memcpy(&sums[i][j], &quad, sizeof quad);
        }
    }
}

SPECIALISED void round_points(int size, const WinogradTile *tile, const StagedPair *staged, PointScales steps,
                              PointScales inverses) {
    int64_t words = int16_words(tile->channels);
    int64_t stride = tile->point_stride;
    float *line = tile->points;
    int64_t line_stride = tile->line_stride;
    for (int i = 0, lines = tile->height + 2; i < lines; i++, line += line_stride) {
        Vec scales[WINOGRAD_MAX_POINTS];
        UNROLLED
        for (int j = 0; j < size + 2; j++)
            scales[j] = vec_splat(inverses[i][j]);
        const StagedPair *pair = staged;
        for (int64_t k = 0; k < words; k += LANES, pair++) {
            float *to = line + k;
            UNROLLED
            for (int j = 0; j < size + 2; j++) {
                vec_store(to, vec_round_to_pairs(pair->points[i][j][0], pair->points[i][j][1], scales[j]));
                ADVANCE(to, stride);
            }
        }
        UNROLLED
        for (int j = 0; j < size + 2; j++)
            line[j * stride + words] = steps[i][j];
    }
}

static void winograd_input_int16(const WinogradTile *tile, const float *in, const float *balance,
                                 float *staging) {
    StagedPair *staged = (StagedPair *)(void *)staging;
    PointScales steps = {0};
    PointScales inverses;
    FOR_SIZE(tile->height, stage_all_columns, tile, in, balance, staged)
    FOR_SIZE(tile->width, stage_rows, tile, staged, steps)
    find_scales((int64_t)(tile->height + 2) * WINOGRAD_MAX_POINTS, (float *)steps, (float *)inverses);
    FOR_SIZE(tile->width, round_points, tile, staged, steps, inverses)
}

static void winograd_output_int16(const WinogradTile *tile, const Epilogue *epilogue, float *out) {
    winograd_output(PRODUCTS_INT16, tile, epilogue, out);
}
