/* A 3x3 layer's weights as Winograd's method multiplies them: a matrix for each point, in the order
 * [point down][point across][panels]. In 16-bit integers, the inputs' balance follows them. */
#pragma once

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/panels.h"

/* How one point's matrix is cut. */
Panels winograd_panels(const Conv *conv);

/* The floats that all the matrices take. */
int64_t winograd_matrices_floats(const Conv *conv);

void winograd_pack_fp32(const Conv *conv, const float *weights, float *packed);
void winograd_pack_int16(const Conv *conv, const float *weights, float *packed);
