/* What the host tells the kernels of norm.cu. */
#pragma once

#include "kernels/cuda/params.h"

typedef struct {
    float in_scale, epsilon;
    int32_t centres; /* as a layer norm does, and an RMS norm does not */
    Activation activation;
} NormRule;

/* The tensors are [lines][length]. All but `out` and `in` may be absent. */
typedef struct {
    DeviceTensor out, sum, in, residual;
    DEVICE(const float) gains;
    DEVICE(const float) shifts;
    DEVICE(RedoFlag) flags;
    int32_t lines, length;
    NormRule rule;
} NormParams;

/* Each warp keeps its line in shared memory. */
enum { NORM_THREADS = 128, NORM_MAX_LENGTH = 4096 };

#define CUDA_NORM_KERNELS(X)                                                                                 \
    X(norm_runs, norm, NormParams, NORM_THREADS)                                                             \
    X(norm_ragged, norm, NormParams, NORM_THREADS)
