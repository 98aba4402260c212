/* The experimental kernels, which run only under --experimental-kernels.
 *
 * Each experiment is a module of its own, compiled from NAME.cu for sm_80 and later. So a GPU that
 * refuses one keeps the others, and the standard kernels. */
#pragma once

#include "kernels/cuda/attention_params.h"
#include "kernels/cuda/epilogue_params.h"
#include "kernels/cuda/norm_params.h"
#include "kernels/cuda/tower_params.h"

/* CMake reads this list too. */
#define CUDA_EXPERIMENTS(X) X(epilogue) X(tower) X(attention) X(norm)

/* Name, experiment, parameters, and the most threads in a block. Each may use all the shared memory
 * that the GPU allows a block. */
#define CUDA_EXPERIMENTAL_KERNELS(X)                                                                         \
    CUDA_EPILOGUE_KERNELS(X) CUDA_TOWER_KERNELS(X) CUDA_ATTENTION_KERNELS(X) CUDA_NORM_KERNELS(X)

#define CUDA_CHECK_EXPERIMENTAL(name, experiment, Params, threads) CUDA_CHECK_PARAMETERS(name, Params)
CUDA_EXPERIMENTAL_KERNELS(CUDA_CHECK_EXPERIMENTAL)
