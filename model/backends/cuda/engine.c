/* The cuda and cudnn backends, which differ only in who makes the convolutions' products.
 *
 * Batches alternate between two transfer slots, each with a stream and its own buffers at both ends of
 * the bus. They share the arena, so a slot's kernels wait for the other's, while its copies don't.
 * Nothing is allocated after `create`. */
#include "base/integers.h"
#include "model/backends/cuda/gpu/gpu.h"
#include "model/backends/cuda/gpu/modules.h"
#include "model/backends/cuda/program/staging.h"
#include "model/backends/cuda/tuning.h"

#include <assert.h>
#include <stdlib.h>

enum {
    TRANSFER_SLOTS = 2,
    /* A batch of very large positions is cut down to these. They also keep offsets within 32 bits. */
    MAX_STAGED_BYTES = 128 << 20,
    MAX_ARENA_BYTES = 1 << 30,
    /* Left free for the graphs and the driver. */
    SPARE_BYTES = 32 << 20,
};

typedef struct {
    CUstream stream;
    CUevent computed;
    void *host_upload, *host_download; /* pinned */
    DeviceMemory upload, download;
    Batch batch;
    uint64_t wanted;
} TransferSlot;

typedef struct {
    BackendSetup setup;
    Context *context;
    Program *program;
    DeviceMemory constants, working, workspace;
    Graphs graphs;
    TransferSlot transfers[TRANSFER_SLOTS];
    int64_t submitted, finished;
    Error setback; /* why an experiment is not on offer */
    Error failure; /* stays, since the transfer slots are then in no known state */
} CudaEngine;

static void close_transfer(Context *context, TransferSlot *transfer) {
    if (transfer->stream)
        CUDA_QUIETLY(cuStreamDestroy, transfer->stream);
    if (transfer->computed)
        CUDA_QUIETLY(cuEventDestroy, transfer->computed);
    context_free_pinned(context, transfer->host_upload);
    context_free_pinned(context, transfer->host_download);
    context_free(context, &transfer->upload);
    context_free(context, &transfer->download);
    *transfer = (TransferSlot){0};
}

static void free_device_resources(CudaEngine *engine) {
    Context *context = engine->context;
    CUDA_QUIETLY(cuCtxSetCurrent, context->handle);
    for (int i = 0; i < TRANSFER_SLOTS; i++)
        if (engine->transfers[i].stream)
            context_wait(context, engine->transfers[i].stream, &(Error){0});
    if (context->is_hung)
        return;

    pthread_mutex_lock(&context->setup_lock);
    graphs_clear(&engine->graphs);
    for (int i = 0; i < TRANSFER_SLOTS; i++)
        close_transfer(context, &engine->transfers[i]);
    context_free(context, &engine->constants);
    context_free(context, &engine->working);
    context_free(context, &engine->workspace);
    pthread_mutex_unlock(&context->setup_lock);
}

/* Undoes one attempt to start. */
static void free_resources(CudaEngine *engine) {
    free_device_resources(engine);
    program_destroy(engine->program);
    engine->program = NULL;
}

static void destroy(void *state) {
    CudaEngine *engine = state;
    if (!engine)
        return;
    free_resources(engine);
    gpu_release(engine->setup.gpu);
    free(engine);
}

static bool open_transfer(Context *context, TransferSlot *transfer, int64_t upload_bytes,
                          int64_t download_bytes, Error *error) {
    if (!context_allocate(context, upload_bytes, &transfer->upload, error))
        return false;
    if (!context_allocate(context, download_bytes, &transfer->download, error))
        return false;
    if (!CUDA(cuMemHostAlloc, &transfer->host_upload, (size_t)upload_bytes, 0))
        return false;
    if (!CUDA(cuMemHostAlloc, &transfer->host_download, (size_t)download_bytes, 0))
        return false;
    if (!CUDA(cuStreamCreate, &transfer->stream, CU_STREAM_NON_BLOCKING))
        return false;
    return CUDA(cuEventCreate, &transfer->computed, CU_EVENT_DISABLE_TIMING);
}

/* The libraries never run at once, so they share one. */
static int64_t workspace_bytes(const CudaEngine *engine) {
    int64_t bytes = 0;
    for (LibraryKind kind = 0; kind < LIBRARY_COUNT; kind++)
        if (engine->program->uses[kind])
            bytes = max_i64(bytes, library_of(kind)->workspace_bytes(engine->context->compute_major));
    return bytes;
}

static bool check_free_memory(Context *context, int64_t needed, Error *error) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (!CUDA(cuMemGetInfo, &free_bytes, &total_bytes))
        return false;
    if ((size_t)needed > free_bytes)
        return error_set(error, ERROR_NO_MEMORY, "it needs %d MB of the GPU, and %d MB are free",
                         (int)divide_up(needed, 1 << 20), (int)(free_bytes >> 20));
    return true;
}

static bool allocate(CudaEngine *engine, Error *error) {
    Context *context = engine->context;
    const Program *program = engine->program;
    int64_t upload = program->options.capacity * staging_upload_bytes(&engine->setup);
    int64_t download = program->options.capacity * staging_download_bytes(engine->setup.graph, ALL_RESULTS);
    int64_t workspace = workspace_bytes(engine);
    int64_t needed =
        program->constant_bytes + program->working_bytes + workspace + TRANSFER_SLOTS * (upload + download);
    if (!check_free_memory(context, needed + SPARE_BYTES, error))
        return false;

    if (!context_allocate(context, program->constant_bytes, &engine->constants, error))
        return false;
    if (!context_allocate(context, program->working_bytes, &engine->working, error))
        return false;
    if (workspace > 0 && !context_allocate(context, workspace, &engine->workspace, error))
        return false;
    for (int i = 0; i < TRANSFER_SLOTS; i++)
        if (!open_transfer(context, &engine->transfers[i], upload, download, error))
            return false;
    return true;
}

static bool place_and_upload(CudaEngine *engine, char *image, Error *error) {
    Context *context = engine->context;
    CUstream stream = engine->transfers[0].stream;
    const DeviceMemory *constants = &engine->constants;
    if (!program_place(engine->program, constants->address, engine->working.address, image, error))
        return false;
    if (!CUDA(cuMemcpyHtoDAsync, constants->address, image, (size_t)constants->bytes, stream))
        return false;
    return context_wait(context, stream, error);
}

static bool upload_constants(CudaEngine *engine, Error *error) {
    char *image = calloc((size_t)engine->constants.bytes, 1);
    if (!image)
        return error_no_memory(error);
    bool ok = place_and_upload(engine, image, error);
    free(image);
    return ok;
}

static bool open_library(Context *context, LibraryKind kind, Error *error) {
    LibraryReport report;
    context_examine_library(context, kind, &report);
    return finding_check(&report.finding, error);
}

static bool start(CudaEngine *engine, const ProgramOptions *options, Error *error) {
    Context *context = engine->context;
    engine->program = program_create(options, error);
    engine->graphs = (Graphs){
        .context = context, .program = engine->program, .usual_results = engine->setup.usual_results};
    if (!engine->program)
        return false;
    if (!context_enter(context, error))
        return false;
    if (engine->program->uses[LIBRARY_CUBLAS] && !open_library(context, LIBRARY_CUBLAS, error)) {
        engine->graphs.has_failed[LIBRARY_CUBLAS] = true;
        return false;
    }

    if (!allocate(engine, error))
        return false;
    if (!upload_constants(engine, error))
        return false;
    engine->graphs.workspace = engine->workspace.address;
    return graphs_capture(&engine->graphs, engine->transfers[0].stream, error);
}

/* Adds what tuning may choose from. cuDNN may use Winograd, which a quantised graph rules out. */
static void offer_experiments(CudaEngine *engine, ProgramOptions *options) {
    Context *context = engine->context;
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++) {
        Error why;
        if (modules_load(context, experiment, &why)) {
            options->experiments |= experiment_bit(experiment);
        } else if (engine->setback.code == ERROR_NONE) {
            engine->setback = why;
            error_prefix(&engine->setback,
                         "the GPU refuses the experimental %s kernels: ", cuda_experiments[experiment].name);
        }
    }
    options->max_shared_bytes = context->max_shared_bytes;

    if (engine->setup.experiments != EXPERIMENTS_AUTO)
        return;
    Error ignored;
    options->may_try[LIBRARY_CUBLAS] = open_library(context, LIBRARY_CUBLAS, &ignored);
    if (!engine->setup.graph->is_quantised)
        options->may_try[LIBRARY_CUDNN] = open_library(context, LIBRARY_CUDNN, &ignored);
}

static bool offers_experiments(const ProgramOptions *options) {
    return options->experiments || options->may_try[LIBRARY_CUBLAS] || options->may_try[LIBRARY_CUDNN];
}

/* Does without cuBLAS if that fails. While memory is short, it does without the experiments, and then
 * halves the batch. */
static bool start_as_able(CudaEngine *engine, ProgramOptions options, BackendMemory *memory, Error *error) {
    if (options.may_use[LIBRARY_CUDNN] && !open_library(engine->context, LIBRARY_CUDNN, error))
        return false;
    if (engine->setup.experiments != EXPERIMENTS_OFF)
        offer_experiments(engine, &options);

    while (!start(engine, &options, error)) {
        bool blames_cublas = engine->graphs.has_failed[LIBRARY_CUBLAS];
        free_resources(engine);
        if (blames_cublas) {
            options.may_use[LIBRARY_CUBLAS] = false;
            options.may_try[LIBRARY_CUBLAS] = false;
        } else if (error->code == ERROR_NO_MEMORY && offers_experiments(&options)) {
            options.experiments = 0;
            options.may_try[LIBRARY_CUBLAS] = false;
            options.may_try[LIBRARY_CUDNN] = false;
            engine->setback = *error;
            error_prefix(&engine->setback, "the experimental kernels do not fit: ");
        } else if (error->code == ERROR_NO_MEMORY && options.capacity > 1) {
            options.capacity /= 2;
            memory->is_short = true;
        } else {
            if (error->code == ERROR_NO_MEMORY)
                error_append(error,
                             ", even for a batch of 1; free some GPU memory, or raise --gpu-memory-mb");
            return false;
        }
    }

    const TransferSlot *transfer = &engine->transfers[0];
    memory->max_batch = options.capacity;
    memory->weight_bytes = engine->constants.bytes;
    memory->working_bytes = engine->working.bytes + engine->workspace.bytes +
                            TRANSFER_SLOTS * (transfer->upload.bytes + transfer->download.bytes);
    return true;
}

static ProgramOptions options_for(const BackendSetup *setup) {
    int64_t staged = staging_upload_bytes(setup) + staging_download_bytes(setup->graph, ALL_RESULTS);
    int64_t room = min_i64(MAX_STAGED_BYTES / staged, MAX_ARENA_BYTES / (setup->plan->arena_bytes + 1));
    return (ProgramOptions){
        .plan = setup->plan,
        .precision = setup->precision,
        .policy = setup->policy,
        .capacity = clamp_i64(room, 1, min_i64(setup->max_batch, MAX_BUCKET_POSITIONS)),
        .may_use = {[LIBRARY_CUBLAS] = true},
    };
}

static void *create(const BackendSetup *setup, ProgramOptions options, BackendMemory *memory, Error *error) {
    CudaEngine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        (void)error_no_memory(error);
        return NULL;
    }
    engine->setup = *setup;
    engine->context = gpu_acquire(setup->gpu, error);
    if (!engine->context) {
        free(engine);
        return NULL;
    }

    if (start_as_able(engine, options, memory, error))
        return engine;
    destroy(engine);
    return NULL;
}

static bool queue_upload(CudaEngine *engine, const TransferSlot *transfer, Error *error) {
    Context *context = engine->context;
    int64_t bytes = staging_write_upload(&engine->setup, &transfer->batch, transfer->host_upload);
    return CUDA(cuMemcpyHtoDAsync, transfer->upload.address, transfer->host_upload, (size_t)bytes,
                transfer->stream);
}

static bool queue_download(CudaEngine *engine, const TransferSlot *transfer, Error *error) {
    Context *context = engine->context;
    int64_t count = transfer->batch.count;
    int64_t position_bytes = staging_download_bytes(engine->setup.graph, transfer->wanted);
    CollectParams collect = engine->program->collect;
    collect.download = transfer->download.address;
    collect.upload = transfer->upload.address;
    collect.results = graphs_results(&engine->graphs, count);
    collect.wanted = transfer->wanted;
    collect.position_words = (int32_t)(position_bytes / 4);
    int64_t threads = min_i64(CUDA_BLOCK, round_up(collect.position_words, CUDA_WARP));
    LaunchShape shape = {
        .blocks_x = 1, .blocks_y = count, .threads = threads, .shared_bytes = threads / CUDA_WARP * 4};

    if (!context_launch(context, KERNEL_collect, shape, &collect, transfer->stream, error))
        return false;
    /* The arena is free from here on. */
    if (!CUDA(cuEventRecord, transfer->computed, transfer->stream))
        return false;
    return CUDA(cuMemcpyDtoHAsync, transfer->host_download, transfer->download.address,
                (size_t)(count * position_bytes), transfer->stream);
}

static bool queue_batch(CudaEngine *engine, const TransferSlot *transfer, const TransferSlot *other,
                        Error *error) {
    Context *context = engine->context;
    const Batch *batch = &transfer->batch;
    if (!context_enter(context, error))
        return false;
    if (!queue_upload(engine, transfer, error))
        return false;
    if (!CUDA(cuStreamWaitEvent, transfer->stream, other->computed, 0))
        return false;
    if (!graphs_run(&engine->graphs, transfer->upload.address, batch->count, transfer->wanted, batch->step_ns,
                    transfer->stream, error))
        return false;
    return queue_download(engine, transfer, error);
}

static void submit(void *state, const Batch *batch) {
    CudaEngine *engine = state;
    assert(engine->submitted - engine->finished < TRANSFER_SLOTS);
    assert(batch->count >= 1 && batch->count <= engine->program->options.capacity);
    TransferSlot *transfer = &engine->transfers[engine->submitted % TRANSFER_SLOTS];
    const TransferSlot *other = &engine->transfers[(engine->submitted + 1) % TRANSFER_SLOTS];
    engine->submitted++;

    transfer->batch = *batch;
    transfer->wanted = 0;
    for (int64_t i = 0; i < batch->count; i++)
        transfer->wanted |= batch->slots[i].wanted;
    if (engine->failure.code != ERROR_NONE)
        return;
    Error error;
    if (!queue_batch(engine, transfer, other, &error))
        engine->failure = error;
}

static bool await_batch(CudaEngine *engine, const TransferSlot *transfer, Error *error) {
    if (!context_enter(engine->context, error))
        return false;
    if (!context_wait(engine->context, transfer->stream, error))
        return false;
    staging_read_download(&engine->setup, &transfer->batch, transfer->wanted, transfer->host_download);
    return true;
}

static bool wait(void *state, Error *error) {
    CudaEngine *engine = state;
    assert(engine->finished < engine->submitted);
    const TransferSlot *transfer = &engine->transfers[engine->finished % TRANSFER_SLOTS];
    engine->finished++;

    if (engine->failure.code != ERROR_NONE) {
        *error = engine->failure;
        return false;
    }
    if (await_batch(engine, transfer, error))
        return true;
    engine->failure = *error;
    return false;
}

bool cuda_choose_kernels(const Engine *running, BucketCheck check, Error *setback, Error *error) {
    CudaEngine *engine = running->state;
    *setback = engine->setback;
    if (!context_enter(engine->context, error))
        return false;
    CUstream stream = engine->transfers[0].stream;
    tuning_run(
        &(Tuning){&engine->graphs, stream, engine->setup.experiments, check, &engine->failure, setback});
    if (engine->failure.code != ERROR_NONE) {
        *error = engine->failure;
        return false;
    }
    return context_wait(engine->context, stream, error);
}

void cuda_report_kernels(const Engine *running, KernelReport *report) {
    const CudaEngine *engine = running->state;
    *report = (KernelReport){.is_standard = true};
    for (int i = 0; i < engine->graphs.bucket_count; i++)
        bucket_report(engine->context, &engine->graphs.buckets[i], engine->program, report);
}

/* Whether there is a GPU to use is the Gpu's to say. */
static bool supports(Error *why_not) {
    (void)why_not;
    return true;
}

static void *cuda_create(const BackendSetup *setup, BackendMemory *memory, Error *error) {
    return create(setup, options_for(setup), memory, error);
}

static void *cudnn_create(const BackendSetup *setup, BackendMemory *memory, Error *error) {
    ProgramOptions options = options_for(setup);
    options.may_use[LIBRARY_CUDNN] = true;
    return create(setup, options, memory, error);
}

const Backend backend_cuda = {"cuda", supports, cuda_create, submit, wait, destroy};
const Backend backend_cudnn = {"cudnn", supports, cudnn_create, submit, wait, destroy};
