/* A loaded network, ready to compute.
 *
 * It is reference-counted, so that requests keep the version that they began with across a reload.
 * Any thread may read it; one at a time may run its engine. */
#pragma once

#include "model/backends/cuda/gpu/gpu.h"
#include "model/backends/engine.h"
#include "model/probes.h"
#include "model/roles/roles.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const Backend *backend;  /* NULL takes the fastest that passes its check */
    const Backend *fallback; /* the first choice on the CPU; NULL is `cpu` */
    Precision precision;
    bool is_fast; /* the CPU may use 16 bits. To the GPU that is what PRECISION_AUTO allows already */
    ExperimentMode experiments;
    Gpu *gpu;   /* or NULL; must outlive the model */
    Pool *pool; /* must outlive the model */
    const Isa *isa;
    int64_t max_batch, max_gpu_batch;
} ModelOptions;

typedef struct Placement Placement;

/* What the evaluator has learnt of a model. Its lock guards it. */
typedef struct {
    int64_t batch_ns;        /* how long the latest batch took, or 0 */
    int64_t position_ns;     /* and one of its positions */
    uint64_t batch_results;  /* what that batch computed */
    int64_t used_ns;         /* its share of the device so far, as the scheduler counts it */
    int64_t passed_until_ns; /* until then, small jobs are expected to pass large ones */
} Pace;

typedef struct Model Model;

enum { MAX_OTHER_SIZES = 16 };

/* See evaluator/sizes.h. */
typedef struct {
    pthread_mutex_t lock;
    int count;
    Model *models[MAX_OTHER_SIZES]; /* the latest used first */
} OtherSizes;

/* What it takes to build a model again for another size of board. */
typedef struct {
    const Importer *importer;
    void *file;
    json_t *manifest;
    ModelOptions options;
    OtherSizes other_sizes;
} Recipe;

struct Model {
    atomic_int references;
    char *name;
    char version[VERSION_LENGTH + 1];
    int64_t version_number; /* of its folder in a Triton repository, or 0 */
    bool is_onnx;
    Graph *graph;
    Plan *plan; /* NULL on the reference backend */
    Roles roles;
    Board *board; /* or NULL */
    Notes notes;
    Precision precision;  /* that was asked for */
    Engine engine;        /* on the CPU; see placement.h */
    Placement *placement; /* NULL if no GPU is to be had */
    void (*destroy_placement)(Placement *placement);
    int64_t fixed_batch;    /* the batch that the file was exported with, if above 1 */
    ProbeStyle probe_style; /* one that gives finite results, if any does */
    bool is_checked;        /* some result was compared with the baseline's */
    double check_error;     /* how far the engine was from the baseline on the probes */
    char *fallback_reason;  /* why a faster engine was passed over, or NULL */
    void *example;          /* an input record of zeros and ones that evaluates */
    Pace pace;
    Recipe *recipe; /* NULL unless it was loaded from a file that takes any board */
};

Model *model_retain(Model *model);
void model_release(Model *model);
