#pragma once

#include "kernels/walk.h"

/* Copies floats into rows that are contiguous, and `to_stride` apart. Quick for a transpose too. */
void sheet_copy(float *to, int64_t to_stride, const Sheet *from, int64_t rows, int64_t columns);
