/* A matrix product with few columns, with the vectors along the depth. A 4x2 tile has enough sums to
 * hide their latency. At the edges it repeats the last row. The reference is plain_matmul. */
#pragma once

#include "kernels/cpu/simd/lines.h"

enum { DOT_ROWS = 4 };

INLINE void dot_step(Vec sums[DOT_ROWS][DOT_COLUMNS], const float *const *in, const float *weights,
                     int64_t weight_stride, int64_t k, int64_t left) {
    UNROLLED
    for (int row = 0; row < DOT_ROWS; row++) {
        Vec input = vec_load_up_to(in[row] + k, left);
        UNROLLED
        for (int column = 0; column < DOT_COLUMNS; column++)
            sums[row][column] =
                vec_accumulate(sums[row][column], input, vec_load(weights + column * weight_stride + k));
    }
}

static void dot_products_f32(float *out, const float *in, const float *weights, int64_t rows, int64_t depth,
                             int64_t columns, const Epilogue *epilogue) {
    int64_t weight_stride = round_up(depth, LANES);
    for (int64_t top = 0; top < rows; top += DOT_ROWS)
        for (int64_t first = 0; first < columns; first += DOT_COLUMNS) {
            const float *lines[DOT_ROWS];
            UNROLLED
            for (int row = 0; row < DOT_ROWS; row++)
                lines[row] = in + min_i64(top + row, rows - 1) * depth;
            Vec sums[DOT_ROWS][DOT_COLUMNS] = {0};
            int64_t k = 0;
            for (; k + LANES <= depth; k += LANES)
                dot_step(sums, lines, weights + first * weight_stride, weight_stride, k, LANES);
            if (k < depth)
                dot_step(sums, lines, weights + first * weight_stride, weight_stride, k, depth - k);
            UNROLLED
            for (int row = 0; row < DOT_ROWS; row++) {
                UNROLLED
                for (int column = 0; column < DOT_COLUMNS; column++)
                    if (top + row < rows && first + column < columns)
                        out[(top + row) * columns + first + column] =
                            vec_sum(sums[row][column]) + epilogue->bias[first + column];
            }
        }
    Clamp clamp = clamp_of(&epilogue->activation);
    for (int64_t i = 0, count = rows * columns; i < count; i += LANES) {
        Vec residual = epilogue->residual ? vec_load_up_to(epilogue->residual + i, count - i) : vec_splat(0);
        vec_store_up_to(out + i, vec_clamp(clamp, vec_load_up_to(out + i, count - i) + residual), count - i);
    }
    activate_rows(&epilogue->activation, out, 1, rows * columns, 0);
}
