#include "kernels/cpu/int16_matrix.h"

#include <math.h>
#include <string.h>

void int16_find_balance(const float *weights, int64_t columns, int64_t inputs, int64_t taps, float *balance) {
    memset(balance, 0, (size_t)inputs * sizeof(float));
    for (int64_t column = 0; column < columns; column++)
        for (int64_t k = 0; k < inputs; k++)
            for (int64_t tap = 0; tap < taps; tap++, weights++)
                balance[k] += *weights * *weights;

    float largest = 0;
    for (int64_t k = 0; k < inputs; k++)
        largest = fmaxf(largest, balance[k]);
    /* Weights too small to square still count, if their input is huge. */
    const float least = 1e-12F;
    for (int64_t k = 0; k < inputs; k++)
        balance[k] = fmaxf(sqrtf(balance[k] / largest), least);
}

/* What one step of the integers is worth. It is not finite if a weight is not. */
static double column_step(const float *weights, int64_t depth, const float *balance) {
    double squares = 0;
    double largest = 0;
    for (int64_t k = 0; k < depth; k++) {
        double size = fabs((double)weights[k] / balance[k]);
        squares += size * size;
        largest = size > largest ? size : largest;
    }
    double by_norm = sqrt(squares) / INT16_COLUMN_NORM;
    double by_largest = largest / INT16_MAX;
    return by_largest > by_norm ? by_largest : by_norm;
}

static int16_t nearest_integer(double number) {
    return (int16_t)(number + copysign(0.5, number));
}

void int16_pack_column(const Panels *panels, int64_t column, const float *weights, int64_t depth,
                       const float *balance, float *packed) {
    int64_t words = int16_words(depth);
    float *to = packed + panels_index(panels, 0, column);
    int64_t stride = panels_index(panels, 1, column) - panels_index(panels, 0, column);
    double step = column_step(weights, depth, balance);
    to[words * stride] = (float)step;
    if (step == 0 || !isfinite(step))
        return;

    for (int64_t k = 0; k < words; k++) {
        int16_t pair[2] = {nearest_integer(weights[k] / (balance[k] * step))};
        if (k + words < depth)
            pair[1] = nearest_integer(weights[k + words] / (balance[k + words] * step));
        memcpy(to + k * stride, pair, sizeof pair);
    }
}
