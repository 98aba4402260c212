/* Which kernels a GPU engine serves with: choosing them, and naming them. A build without nvcc has
 * absent.c behind this header. The engine must be idle for each call. */
#pragma once

#include "model/backends/cuda/buckets.h"
#include "model/backends/engine.h"

/* Runs a full batch of that size through the engine, and fails unless it matches the CPU. */
typedef struct {
    bool (*check)(void *data, int64_t positions, Error *error);
    void *data;
} BucketCheck;

/* Moves each bucket to the experimental kernels and the tiles or libraries that pass the check there,
 * and are faster. `setback` gets the first that was wrong or refused, or else no error. It fails only
 * if the engine is of no more use. */
bool cuda_choose_kernels(const Engine *running, BucketCheck check, Error *setback, Error *error);

enum { KERNEL_REPORT_MAX_KERNELS = 96 };

typedef struct {
    int bucket_count, kernel_count;
    int64_t batches[MAX_BUCKETS];
    struct {
        const char *name; /* a kernel's or a library's */
        uint32_t buckets; /* a bit for each that uses it */
    } kernels[KERNEL_REPORT_MAX_KERNELS];
    bool is_standard; /* no bucket has moved */
} KernelReport;

void cuda_report_kernels(const Engine *running, KernelReport *report);
