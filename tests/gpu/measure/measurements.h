/* Each measurement prints a line of JSON for each result, as it comes. */
#pragma once

#include "model/backends/cuda/gpu/gpu.h"
#include "tests/gpu/measure/meter.h"

enum { MICROSECONDS_PER_SECOND = 1000000, MAX_BATCH_SIZES = 32 };

typedef struct {
    int count;
    int64_t sizes[MAX_BATCH_SIZES];
} BatchSizes;

/* The tensor cores' rate, L2's bandwidth, and what a launch costs. */
bool measure_peaks(Meter *meter, Error *error);

/* The rate of a large FP16 product in cuBLAS, which may use instructions that our kernels don't. */
bool measure_cublas(Meter *meter, Error *error);

/* A tower's 3x3 convolution with bias, residual and ReLU. */
typedef struct {
    int32_t height, width, channels;
} LayerShape;

void print_tile_names(void);

/* That layer on every tile, in both precisions. */
bool measure_tiles(Meter *meter, LayerShape layer, const BatchSizes *batches, Error *error);

/* Its share of a tower in shared memory, on every tile and with every number of boards in a block that fits.
 */
bool measure_tower(Meter *meter, LayerShape layer, const BatchSizes *batches, Error *error);

typedef struct {
    const char *path, *backend;
    const char *experiment; /* see experiment.h; NULL for the standard kernels */
} NetworkWay;

/* Replays of the graphs that would serve that network in FP16. */
bool measure_network(Meter *meter, Gpu *gpu, NetworkWay way, const BatchSizes *batches, Error *error);
