/* Runs a GPU engine on probe positions, to check it against the CPU's answers and to time it. */
#pragma once

#include "model/model.h"
#include "model/probes.h"

typedef struct GpuProbing GpuProbing;

/* Runs probe positions on the model's CPU engine. Clear them even after a failure. */
bool gpu_probing_baseline(const Model *model, Probes *baseline, Error *error);

/* The model and the baseline must outlive it. Returns NULL without memory. */
GpuProbing *gpu_probing_create(const Model *model, const Probes *baseline);
void gpu_probing_destroy(GpuProbing *probing);

/* Checks every CUDA graph that the engine could serve with, each on a full batch. `worst` gets the
 * largest difference from the baseline. */
bool gpu_probing_check(GpuProbing *probing, const Engine *engine, double *worst, Error *error);

/* The same for the bucket of `count` positions. It only raises `worst`. */
bool gpu_probing_check_bucket(GpuProbing *probing, const Engine *engine, int64_t count, double *worst,
                              Error *error);

enum { TIMING_MAX_ROUNDS = 16 };

typedef struct {
    int rounds; /* batches of 1, 2, 4 and so on */
    double log_ns[TIMING_MAX_ROUNDS];
} Timing;

/* Times as many batch sizes as fit in a moment. It fails if their answers are wrong. */
bool gpu_probing_time(GpuProbing *probing, const Engine *engine, Timing *timing, Error *error);

/* In geometric mean, over the batch sizes that both reached. */
bool timing_is_faster(const Timing *a, const Timing *b);
