/* What a program is made of. program.h makes one. */
#pragma once

#include "kernels/cuda/catalog.h"
#include "model/backends/backend.h"
#include "model/backends/cuda/gpu/report.h"

/* A layer has launches for each way to compute it, and a bucket runs those of one. */
typedef enum {
    LAUNCH_KERNEL,
    LAUNCH_CONV,     /* a layer on one of our tiles, which depends on the batch */
    LAUNCH_LIBRARY,  /* the bare product of `params.conv`, for the epilogue that `kernel` names */
    LAUNCH_EPILOGUE, /* finishes that product */
} LaunchKind;

/* Layers of any further shapes keep their standard ways. */
enum { MAX_TUNED_SHAPES = 64 };

/* What the launches of a layer have in common. */
typedef struct {
    int shape;             /* the same for layers that should take the same time, or MAX_TUNED_SHAPES */
    int32_t rows, columns; /* of one position's product */
    unsigned libraries;    /* a bit for each that has launches */
    LibraryKind usual_library;
    int64_t library_from; /* the batch from which that takes it, unless it is tuned */
} LayerTag;

/* A program holds the plan once for each set of experiments that all have a use in it. */
enum { VARIANT_COUNT = 1 << EXPERIMENT_COUNT };

typedef struct Launch Launch;

struct Launch {
    LaunchKind kind;
    KernelId kernel;
    int64_t blocks, threads, shared_bytes; /* blocks for each position */
    int64_t blocks_y;                      /* see launch_fitted */
    /* NULL, or it adapts the kernel, its parameters and its grid to a batch. */
    void (*fit)(Launch *launch, int64_t positions, int multiprocessors);
    Storage storage; /* of a product's operands */
    LibraryKind library;
    LayerTag layer;
    union {
        ElementwiseParams elementwise;
        ReduceParams reduce;
        MatmulParams matmul;
        WindowParams window;
        ConvParams conv;
        PadParams pad;
        SqueezeExciteParams squeeze_excite;
        EpilogueParams epilogue;
        TowerParams tower;
        AttentionParams attention;
        NormParams norm;
    } params;
    ExperimentSet variant;
    uint64_t needed_by;
    int step; /* in the plan, or -1 */
};

/* As it runs for a batch. Unless it says otherwise, its grid has a row of blocks for each position. */
static inline Launch launch_fitted(const Launch *launch, int64_t positions, int multiprocessors) {
    Launch fitted = *launch;
    fitted.blocks_y = positions;
    if (fitted.fit)
        fitted.fit(&fitted, positions, multiprocessors);
    return fitted;
}

static inline bool launch_serves_a_library(const Launch *launch) {
    return launch->kind == LAUNCH_LIBRARY || launch->kind == LAUNCH_EPILOGUE;
}

typedef struct {
    const Plan *plan;
    Precision precision;
    PolicyLayout policy;
    int64_t capacity; /* in positions */
    bool may_use[LIBRARY_COUNT];

    bool may_try[LIBRARY_COUNT]; /* when tuning, on any layer that suits it */
    ExperimentSet experiments;   /* those whose modules are loaded */
    int64_t max_shared_bytes;    /* for a block of theirs */
} ProgramOptions;

typedef struct {
    ProgramOptions options;
    int64_t constant_bytes, working_bytes;
    bool uses[LIBRARY_COUNT];
    bool has_variant[VARIANT_COUNT];

    Launch *launches;
    int launch_count;
    UnpackParams unpack; /* these two lack only what varies from batch to batch */
    CollectParams collect;
    uint64_t results[VARIANT_COUNT]; /* the table that `collect` takes, for each variant */

    /* For each position: the largest variant's arena, and scratch that all layers share. */
    int64_t arena_bytes, padded_bytes, product_bytes;
} Program;
