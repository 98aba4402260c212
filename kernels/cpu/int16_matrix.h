/* Matrix products in 16-bit integers, which need no calibration and cannot overflow.
 *
 * Each row of the input and each column of the weights has a scale of its own, which brings its Euclidean
 * norm to a limit. By the Cauchy-Schwarz inequality no partial sum can pass the product of the two
 * limits, which is below 2^31. So a row's result depends on no other row. A row that is not finite, or
 * whose squares overflow, gets a scale that makes all its results NaN.
 *
 * Two numbers share a 32-bit word, which lies in an array of floats: number k is the low half of word k,
 * and number k + words its high half. A row is its words and then its scale, and so is a column.
 *
 * Rounding is relative to a row's norm, so one huge input with tiny weights would drown the others.
 * Therefore input k is first multiplied by its balance, the size of its weights, and these are divided by
 * it. The error then depends on what each input contributes, and not on its unit. */
#pragma once

#include "kernels/cpu/panels.h"

/* Rounding adds at most half the root of the depth to a norm, and the limits leave room for that. */
enum { INT16_ROW_NORM = 32700, INT16_COLUMN_NORM = 65400, INT16_MAX_DEPTH = 16384 };

static inline int64_t int16_words(int64_t depth) {
    return divide_up(depth, 2);
}

/* For one row, padded to whole vectors. */
static inline int64_t int16_row_floats(const Isa *isa, int64_t depth) {
    return round_up(int16_words(depth) + 1, isa->lanes);
}

/* For Isa.winograd_input_int16: two vectors of each point, and one more, for each vector of words. */
static inline int64_t winograd_staging_floats(const Isa *isa, int64_t channels) {
    return round_up(int16_words(channels), isa->lanes) * (2 * WINOGRAD_MAX_POINTS * WINOGRAD_MAX_POINTS + 1);
}

static inline Panels int16_panels(const Isa *isa, int64_t depth, int64_t columns) {
    return panels_of(isa, int16_words(depth) + 1, columns);
}

static inline int64_t int16_balance_floats(int64_t depth) {
    return round_up(depth, WIDEST_PANEL) + WIDEST_PANEL;
}

/* The balance of each input, from weights [columns][inputs][taps]. The largest is 1. */
void int16_find_balance(const float *weights, int64_t columns, int64_t inputs, int64_t taps, float *balance);

/* Balances, scales and rounds one column's `depth` weights, into a matrix cut as `panels`. */
void int16_pack_column(const Panels *panels, int64_t column, const float *weights, int64_t depth,
                       const float *balance, float *packed);
