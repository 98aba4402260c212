/* Softmax, normalisation and sums along contiguous lines. The references are plain_line and plain_reduce. */
#pragma once

#include "base/integers.h"
#include "kernels/cpu/simd/activate.h"

INLINE VecBits lanes_below(int64_t left) {
    VecBits index;
    for (int lane = 0; lane < LANES; lane++)
        index[lane] = lane;
    return index < (int32_t)(left < LANES ? left : LANES);
}

/* The next vector of a line, with `fill` past its end. */
INLINE Vec vec_load_filled(const float *from, int64_t left, float fill) {
    return left >= LANES ? vec_load(from)
                         : vec_select(lanes_below(left), vec_load_first(from, left), vec_splat(fill));
}

/* The largest lane, in every lane. */
INLINE Vec vec_largest(Vec value) {
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        Vec other = value;
        _Pragma("GCC unroll 16") for (int lane = 0; lane < LANES; lane++) other[lane] =
            value[lane ^ distance];
        value = vec_max(other, value);
    }
    return value;
}

/* Adds the quarters or halves first, which are narrower and so cheaper. */
INLINE float vec_sum(Vec value) {
    Quad total = {value[0], value[1], value[2], value[3]};
    UNROLLED
    for (int lane = 4; lane < LANES; lane += 4)
        total += (Quad){value[lane], value[lane + 1], value[lane + 2], value[lane + 3]};
    total += (Quad){total[2], total[3], total[2], total[3]};
    return total[0] + total[1];
}

/* Each stage takes several lines in turn, so that short ones hide each other's latency. */
enum { LINES_TOGETHER = 8 };

#define EACH_LINE for (int64_t line = 0; line < count; line++)

static void softmax_lines(LineOp op, Sheet to, Sheet from, int64_t count, int64_t length) {
    Vec largest[LINES_TOGETHER];
    Vec sums[LINES_TOGETHER];
    EACH_LINE {
        const float *in = sheet_row_f32(&from, line);
        Vec most = vec_splat(-INFINITY);
        for (int64_t i = 0; i < length; i += LANES)
            most = vec_max(vec_load_filled(in + i, length - i, -INFINITY), most);
        largest[line] = vec_largest(most);
    }
    EACH_LINE {
        const float *in = sheet_row_f32(&from, line);
        Vec sum = vec_splat(0);
        for (int64_t i = 0; i < length; i += LANES) {
            Vec below = vec_load_filled(in + i, length - i, -INFINITY) - largest[line];
            Vec power = vec_select(below < -87, vec_splat(0), vec_exp(below));
            sum += power;
            vec_store_up_to(sheet_row_f32(&to, line) + i, op == LINE_SOFTMAX ? power : below, length - i);
        }
        sums[line] = sum;
    }
    EACH_LINE {
        float *out = sheet_row_f32(&to, line);
        float sum = vec_sum(sums[line]);
        float scale = op == LINE_SOFTMAX ? 1 / sum : 1;
        float shift = op == LINE_SOFTMAX ? 0 : -logf(sum);
        for (int64_t i = 0; i < length; i += LANES)
            vec_store_up_to(out + i, vec_load_up_to(out + i, length - i) * scale + shift, length - i);
    }
}

/* Sums are taken about the first element, so that a large mean costs no precision. */
static void normalize_lines(float epsilon, Sheet to, Sheet from, int64_t count, int64_t length) {
    float means[LINES_TOGETHER];
    float scales[LINES_TOGETHER];
    EACH_LINE {
        const float *in = sheet_row_f32(&from, line);
        Vec sum = vec_splat(0);
        for (int64_t i = 0; i < length; i += LANES)
            sum += vec_load_filled(in + i, length - i, in[0]) - in[0];
        means[line] = in[0] + vec_sum(sum) / (float)length;
    }
    EACH_LINE {
        const float *in = sheet_row_f32(&from, line);
        Vec squares = vec_splat(0);
        for (int64_t i = 0; i < length; i += LANES) {
            Vec centred = vec_load_filled(in + i, length - i, means[line]) - means[line];
            squares += centred * centred;
        }
        scales[line] = 1 / sqrtf(vec_sum(squares) / (float)length + epsilon);
    }
    EACH_LINE {
        const float *in = sheet_row_f32(&from, line);
        float *out = sheet_row_f32(&to, line);
        float mean = means[line];
        float scale = scales[line];
        for (int64_t i = 0; i < length; i += LANES)
            vec_store_up_to(out + i, (vec_load_up_to(in + i, length - i) - mean) * scale, length - i);
    }
}

static void lines_f32(LineOp op, float epsilon, const Sheet sheets[2], int64_t rows, int64_t length) {
    for (int64_t row = 0; row < rows; row += LINES_TOGETHER) {
        Sheet to = {sheet_row_f32(&sheets[0], row), sheets[0].row_stride, 1};
        Sheet from = {sheet_row_f32(&sheets[1], row), sheets[1].row_stride, 1};
        int64_t count = min_i64(LINES_TOGETHER, rows - row);
        if (op == LINE_NORMALIZE)
            normalize_lines(epsilon, to, from, count, length);
        else
            softmax_lines(op, to, from, count, length);
    }
}

static float sum_f32(const float *in, int64_t length) {
    Vec sum = vec_splat(0);
    for (int64_t i = 0; i < length; i += LANES)
        sum += vec_load_up_to(in + i, length - i);
    return vec_sum(sum);
}
