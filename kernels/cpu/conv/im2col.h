/* Convolution as a matrix product: each output cell's window becomes one row, [KH][KW][C / groups]. */
#pragma once

#include "kernels/cpu/conv/conv.h"

typedef struct {
    const float *data;
    int64_t stride;
} Im2colRows;

/* The rows of one group for `count` output cells from `first`, counted through all images. They
 * are written to `scratch`, unless the input already has that form. */
Im2colRows im2col_rows(const ConvShape *shape, const float *in, int64_t group, int64_t first, int64_t count,
                       float *scratch);

/* The scratch that `count` rows need. */
int64_t im2col_floats(const ConvShape *shape, int64_t count);

/* Where element `k` of a row finds its weight among one output channel's [C / groups][KH][KW]. */
int64_t im2col_weight_index(const ConvShape *shape, int64_t k);
