/* Where a model's batches run: on the GPU while it works, and on the CPU otherwise.
 *
 * Every model has a CPU engine, ready from the start. It is the baseline that the GPU must match, at load
 * and on a live position now and then. It also computes again what overflowed there, and takes over a
 * batch that failed there. */
#pragma once

#include "model/backends/cuda/kernel_choice.h"
#include "model/model.h"

/* Does model_load, and puts the model on the GPU if it can. That it cannot is a failure only for a named
 * backend. */
Model *placement_load_model(const char *path, const ModelOptions *options, Sources *sources, Error *error);

/* The second half of that. */
bool placement_start(Model *model, const ModelOptions *options, Error *error);

/* One batch on its way. One thread runs a model's flights, and finishes them in order. Two may
 * be in the air, as long as the first is on the GPU. */
typedef struct {
    Model *model;
    bool on_gpu;
    struct GpuEngine *gpu_engine; /* the placement's own */
    Batch batch;
} Flight;

/* Returns the most positions that the flight takes. The caller then sets its batch, perhaps empty. */
int64_t placement_begin(Flight *flight, Model *model);
void placement_submit(Flight *flight);
bool placement_finish(Flight *flight, Error *error);

/* Any number of positions, from start to finish. */
bool placement_run(Model *model, const Batch *batch, Error *error);

/* Rechecks a live position, frees what a failed GPU holds, tries again one that was out of memory, and
 * regrows a batch that was cut for want of it. One thread at a time may call it, a few times a second,
 * beside those that run flights. */
void placement_maintain(Model *model);

/* Any thread may call the rest. */

bool placement_is_on_gpu(const Model *model);

/* Grows when a backend is stepped down for a wrong answer. Part of a cache's key, it keeps that backend's
 * answers from being served again. It is 0 for NULL. */
uint64_t placement_generation(const Placement *placement);

typedef struct {
    const char *backend, *precision, *products;
    bool on_gpu;
    BackendMemory memory;
    KernelReport kernels; /* empty on the CPU */
    double check_error;
    int64_t fallbacks;        /* times that it left the GPU, or could not start on it */
    int64_t redone_positions; /* that the GPU handed back to the CPU */
    int64_t rechecked_positions, mismatched_positions; /* live ones that the CPU computed too */
    char reason[ERROR_MESSAGE_BYTES];                  /* why a faster way was passed over, or empty */
} PlacementReport;

void placement_report(const Model *model, PlacementReport *report);

/* Whether the model has moved to or from the GPU since its load, or since this last said so. */
bool placement_take_news(Model *model);
