/* What computes a model. The cache, the checks and the fallbacks live outside it. */
#pragma once

#include "base/error.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/pool.h"
#include "model/graph/record.h"
#include "model/plan/plan.h"

typedef struct Gpu Gpu;

typedef enum { PRECISION_AUTO, PRECISION_FP32, PRECISION_FP16 } Precision;

static inline const char *precision_name(Precision precision) {
    return precision == PRECISION_FP16 ? "fp16" : "fp32";
}

/* Where a GPU uses the experimental kernels that match the CPU: nowhere, where they are faster, or
 * everywhere. */
typedef enum { EXPERIMENTS_OFF, EXPERIMENTS_AUTO, EXPERIMENTS_ALWAYS } ExperimentMode;

/* What a backend must know to mask a policy. */
typedef struct {
    int result;               /* negative if there is none */
    bool holds_probabilities; /* and not logits */
    int branch_count;
    const int64_t *branch_sizes;
} PolicyLayout;

/* Everything here is borrowed, and must outlive the backend's state. */
typedef struct {
    const Graph *graph;
    const Plan *plan; /* NULL for the reference backend, whose graph is unfused */
    int64_t max_batch;

    /* For the CPU. */
    Pool *pool;
    const Isa *isa;
    int max_tile;       /* the largest Winograd tile, or 0 for none */
    Products products;  /* of the layers that gain by them; the others stay in FP32 */
    int max_int16_tile; /* at most `max_tile` */

    /* For the baseline: the largest share by which a rounded number is moved, up or down. */
    float noise;

    /* For the GPU. */
    Gpu *gpu;
    Precision precision;
    ExperimentMode experiments;
    uint64_t usual_results; /* what most batches want */
    PolicyLayout policy;
} BackendSetup;

typedef struct {
    Slot *slots;
    int64_t count;    /* 1 to max_batch */
    int64_t *step_ns; /* NULL, or one counter for each of the plan's steps, for a profile */
} Batch;

typedef struct {
    int64_t weight_bytes, working_bytes;
    int64_t max_batch; /* starts as the setup's, and `create` may lower it */
    bool is_short;     /* it was lowered for want of free memory */
} BackendMemory;

/* One thread at a time may use a state, with one batch in flight, or on the GPU two. */
typedef struct {
    const char *name;
    /* Whether it can run on this machine, and if not, why. */
    bool (*supports)(Error *why_not);
    void *(*create)(const BackendSetup *setup, BackendMemory *memory, Error *error);
    /* Starts a batch, which stays borrowed until `wait` returns. The CPU backends finish it here. */
    void (*submit)(void *state, const Batch *batch);
    /* For the oldest batch. Once it has failed, only `destroy` is of use. */
    bool (*wait)(void *state, Error *error);
    void (*destroy)(void *state);
} Backend;

extern const Backend backend_cuda, backend_cudnn, backend_cpu, backend_blas, backend_reference;

/* For the check at load. It never serves. */
extern const Backend backend_baseline;

static inline bool backend_is_gpu(const Backend *backend) {
    return backend == &backend_cuda || backend == &backend_cudnn;
}
