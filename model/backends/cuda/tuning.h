/* Finds each bucket's kernels by trial. See cuda_choose_kernels. */
#pragma once

#include "model/backends/cuda/graphs.h"

typedef struct {
    Graphs *graphs;
    CUstream stream;
    ExperimentMode mode;
    BucketCheck check;
    const Error *failure; /* the engine's, which a check may set */
    Error *setback;       /* set unless it already is */
} Tuning;

/* Stops early if the engine fails or the GPU is lost. */
void tuning_run(const Tuning *tuning);
