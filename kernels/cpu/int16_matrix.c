#include "kernels/cpu/int16_matrix.h"

#include <assert.h>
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

/* What one step of the integers is worth. It is not finite if a number is not. */
static double step_for(const float *numbers, int64_t count) {
    double squares = 0;
    float largest = 0;
    for (int64_t k = 0; k < count; k++) {
        float size = fabsf(numbers[k]);
        squares += (double)size * size;
        largest = size > largest ? size : largest;
    }
    double by_norm = sqrt(squares) / INT16_COLUMN_NORM;
    double by_largest = (double)largest / INT16_MAX;
    return by_largest > by_norm ? by_largest : by_norm;
}

static int16_t nearest_integer(double number) {
    return (int16_t)(number + copysign(0.5, number));
}

void int16_pack_column(const Panels *panels, int64_t column, const float *weights, int64_t depth,
                       const float *balance, float *packed) {
    assert(depth <= INT16_MAX_DEPTH);
    float balanced[INT16_MAX_DEPTH + 1];
    for (int64_t k = 0; k < depth; k++)
        balanced[k] = weights[k] / balance[k];
    balanced[depth] = 0; /* the other half of an odd depth's last word */

    int64_t words = int16_words(depth);
    float *to = packed + panels_index(panels, 0, column);
    int64_t stride = panels_index(panels, 1, column) - panels_index(panels, 0, column);
    double step = step_for(balanced, depth);
    to[words * stride] = (float)step;
    if (step == 0 || !isfinite(step))
        return;

    double inverse = 1 / step;
    for (int64_t k = 0; k < words; k++) {
        int16_t pair[2] = {nearest_integer(balanced[k] * inverse),
                           nearest_integer(balanced[k + words] * inverse)};
        memcpy(to + k * stride, pair, sizeof pair);
    }
}
