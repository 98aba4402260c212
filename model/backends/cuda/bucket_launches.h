/* Which of a program's launches a bucket runs. */
#pragma once

#include "model/backends/cuda/gpu/calls.h"
#include "model/backends/cuda/kernel_choice.h"
#include "model/backends/cuda/program/program.h"

/* How a layer is computed. */
typedef struct {
    LibraryKind library; /* or NO_LIBRARY */
    KernelId kernel;     /* our tile, or the epilogue after the library's product */
} LayerWay;

/* All zeros but `positions` is the standard choice. */
typedef struct {
    int64_t positions;
    ExperimentSet experiments; /* one of the program's variants */
    bool is_tuned[MAX_TUNED_SHAPES];
    LayerWay ways[MAX_TUNED_SHAPES];
    CUgraphExec usual, whole; /* `whole` is NULL if it would be the same; both if nothing runs */
} Bucket;

/* For a launch that is part of a layer. */
LayerWay bucket_way(const Context *context, const Bucket *bucket, const Launch *launch);

bool bucket_runs(const Context *context, const Bucket *bucket, const Launch *launch, uint64_t wanted);

/* Adds the bucket and its kernels to the report. */
void bucket_report(const Context *context, const Bucket *bucket, const Program *program,
                   KernelReport *report);
