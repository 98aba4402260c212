/* What the host tells the kernel of epilogue.cu. */
#pragma once

#include "kernels/cuda/params.h"

typedef struct {
    DeviceTensor out, product, residual; /* each [rows][channels] */
    DEVICE(const float) bias;
    DEVICE(RedoFlag) flags;
    int32_t runs, runs_in_row; /* of CUDA_RUN channels; `runs` is for one position */
    Activation activation;
} EpilogueParams;

#define CUDA_EPILOGUE_KERNELS(X) X(epilogue, epilogue, EpilogueParams, CUDA_BLOCK)
