/* The GPU kernels as the host sees them: their names, their tiles and their machine code. */
#pragma once

#include "kernels/cuda/experiments.h"

#define CUDA_KERNEL_ID(name, ...) KERNEL_##name,
typedef enum {
    CUDA_CONV_KERNELS(CUDA_KERNEL_ID) CUDA_OTHER_KERNELS(CUDA_KERNEL_ID)
        CUDA_EXPERIMENTAL_KERNELS(CUDA_KERNEL_ID) KERNEL_COUNT
} KernelId;

/* The standard kernels come first. */
#define CUDA_COUNT_ONE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum { STANDARD_KERNEL_COUNT = CUDA_CONV_KERNELS(CUDA_COUNT_ONE) CUDA_OTHER_KERNELS(CUDA_COUNT_ONE) };

#define CUDA_EXPERIMENT_ID(name) EXPERIMENT_##name,
typedef enum { CUDA_EXPERIMENTS(CUDA_EXPERIMENT_ID) EXPERIMENT_COUNT } Experiment;

typedef int ExperimentSet;

static inline ExperimentSet experiment_bit(Experiment experiment) {
    return 1 << experiment;
}

typedef struct {
    const char *name;
    const unsigned char *fatbin;
} ExperimentInfo;

extern const ExperimentInfo cuda_experiments[EXPERIMENT_COUNT];

typedef struct {
    const char *name;
    Experiment experiment; /* unless it is a standard kernel */
    /* The rest is 0 unless it is a conv_ kernel. */
    int element_bytes, rows, columns, threads, shared_bytes;
} KernelInfo;

extern const KernelInfo cuda_kernels[KERNEL_COUNT];

/* The tile that should finish a product of that size soonest. */
KernelId cuda_choose_conv(Storage storage, int64_t rows, int64_t columns, int multiprocessors);

/* Machine code for each architecture in the list, and PTX for newer ones. */
extern const unsigned char cuda_fatbin[];
extern const char cuda_architectures[];

static inline int64_t storage_bytes(Storage storage) {
    return storage == STORAGE_F16 ? 2 : storage == STORAGE_F32 ? 4 : 8;
}
