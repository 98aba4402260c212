/* A program's launches, captured as a CUDA graph for each bucket of batch sizes. */
#pragma once

#include "model/backends/cuda/bucket_launches.h"

/* The caller fills the first part, and leaves the rest zero. */
typedef struct {
    Context *context;
    const Program *program;
    CUdeviceptr workspace; /* for the libraries */
    uint64_t usual_results;

    int bucket_count;
    Bucket buckets[MAX_BUCKETS];
    bool has_failed[LIBRARY_COUNT];
} Graphs;

/* Captures the standard kernels. It uses the arena, so nothing else may. Clear them even after a
 * failure, with the setup lock held. */
bool graphs_capture(Graphs *graphs, CUstream stream, Error *error);
void graphs_clear(Graphs *graphs);

/* Queues the unpacking of `count` positions from an upload, and the steps that `wanted` needs.
 * With `step_ns` it launches and times them one by one instead. */
bool graphs_run(Graphs *graphs, CUdeviceptr upload, int64_t count, uint64_t wanted, int64_t *step_ns,
                CUstream stream, Error *error);

/* The table of where that leaves the results. */
CUdeviceptr graphs_results(const Graphs *graphs, int64_t count);

/* The rest are for trying other kernels. They use the arena too, and take the setup lock themselves. */

/* Clear it even after a failure. */
bool graphs_capture_bucket(Graphs *graphs, Bucket *bucket, CUstream stream, Error *error);
void graphs_clear_bucket(Graphs *graphs, Bucket *bucket);

/* The device's time for a captured bucket. */
bool graphs_time_bucket(Graphs *graphs, const Bucket *bucket, CUstream stream, double *ms, Error *error);

/* And for the first few layers of one shape, as that bucket would run them. */
bool graphs_time_shape(Graphs *graphs, const Bucket *bucket, int shape, CUstream stream, double *ms,
                       Error *error);
