/* The vector kernels on strided views. Each means the same as its namesake in plain.h, and returns
 * false, having done nothing, where the layouts or the operation do not suit it. */
#pragma once

#include "kernels/cpu/isa.h"

bool strided_copy(const View *out, const View *in);
bool strided_affine(const Isa *isa, const Activation *activation, const View *out,
                    const View in[AFFINE_OPERANDS]);
bool strided_map(const Isa *isa, MapOp op, const View *out, const View *in);
bool strided_reduce(const Isa *isa, ReduceOp op, const View *out, const View *in);
bool strided_line(const Isa *isa, LineOp op, int axis, float epsilon, const View *out, const View *in);
bool strided_pooling(const Isa *isa, PoolingOp op, const Window *window, const View *out, const View *in);
bool strided_matmul(const Isa *isa, const View *out, const View *a, const View *b);
