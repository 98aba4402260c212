#include "model/backends/cuda/graphs.h"

#include "base/clock.h"
#include "base/integers.h"
#include "model/backends/cuda/gpu/stopwatch.h"

#include <assert.h>
#include <math.h>

enum { EVERY_LAUNCH = -1, MAX_TIMED_LAYERS = 8, TIMED_ROUNDS = 3 };

/* A round of timing repeats short work until it is this long, and long work gets only one round. */
static const double round_ms = 0.5, long_ms = 5;
enum { MAX_REPEATS = 16 };

/* Some of a bucket's launches, and where they go. */
typedef struct {
    Graphs *graphs;
    const Bucket *bucket;
    uint64_t wanted;
    int shape; /* only a few layers of it, or EVERY_LAUNCH */
    CUstream stream;
} Pass;

static bool unpack(const Pass *pass, CUdeviceptr upload, int64_t count, Error *error) {
    const Program *program = pass->graphs->program;
    UnpackParams params = program->unpack;
    params.upload = upload;
    params.positions = (int32_t)count;
    int64_t words = max_i64(1, (int64_t)record_input_bytes(program->options.plan->graph) / 4);
    LaunchShape shape = {.blocks_x = divide_up(words, CUDA_BLOCK),
                         .blocks_y = pass->bucket->positions,
                         .threads = min_i64(CUDA_BLOCK, round_up(words, CUDA_WARP))};
    return context_launch(pass->graphs->context, KERNEL_unpack, shape, &params, pass->stream, error);
}

static bool takes_part(const Pass *pass, const Launch *launch) {
    if (pass->shape != EVERY_LAUNCH && (launch->kind == LAUNCH_KERNEL || launch->layer.shape != pass->shape))
        return false;
    return bucket_runs(pass->graphs->context, pass->bucket, launch, pass->wanted);
}

static int count_launches(const Pass *pass) {
    const Program *program = pass->graphs->program;
    int count = 0;
    for (int i = 0; i < program->launch_count; i++)
        if (takes_part(pass, &program->launches[i]))
            count++;
    return count;
}

static bool call_library(const Pass *pass, const Launch *launch, const ConvParams *params, Error *error) {
    Graphs *graphs = pass->graphs;
    const Context *context = graphs->context;
    const Library *library = library_of(launch->library);
    LibraryCall call = {params, launch->storage, pass->stream, graphs->workspace,
                        library->workspace_bytes(context->compute_major)};
    if (library->multiply(context->libraries[launch->library], &call, error))
        return true;
    graphs->has_failed[launch->library] = true;
    return false;
}

static bool launch_one(const Pass *pass, const Launch *launch, Error *error) {
    Context *context = pass->graphs->context;
    int64_t positions = pass->bucket->positions;
    if (launch->kind == LAUNCH_KERNEL || launch->kind == LAUNCH_EPILOGUE) {
        Launch fitted = launch_fitted(launch, positions, context->multiprocessors);
        LaunchShape shape = {fitted.blocks, fitted.blocks_y, fitted.threads, fitted.shared_bytes};
        return context_launch(context, fitted.kernel, shape, &fitted.params, pass->stream, error);
    }

    ConvParams params = launch->params.conv;
    params.rows = (int32_t)positions * params.rows_per_position;
    if (launch->kind == LAUNCH_LIBRARY)
        return call_library(pass, launch, &params, error);
    KernelId tile = bucket_way(context, pass->bucket, launch).kernel;
    return context_launch_conv(context, tile, &params, pass->stream, error);
}

static bool launch_all(const Pass *pass, Error *error) {
    const Program *program = pass->graphs->program;
    int layers = 0;
    for (int i = 0; i < program->launch_count; i++) {
        const Launch *launch = &program->launches[i];
        if (!takes_part(pass, launch))
            continue;
        if (!launch_one(pass, launch, error))
            return false;
        if (launch->kind == LAUNCH_CONV || launch->kind == LAUNCH_EPILOGUE)
            layers++;
        if (pass->shape != EVERY_LAUNCH && layers == MAX_TIMED_LAYERS)
            break;
    }
    return true;
}

static bool calls_a_library(const Pass *pass) {
    const Program *program = pass->graphs->program;
    for (int i = 0; i < program->launch_count; i++) {
        const Launch *launch = &program->launches[i];
        if (launch->kind == LAUNCH_LIBRARY && takes_part(pass, launch))
            return true;
    }
    return false;
}

/* A library may load code or allocate when it first meets a shape, which a capture does not allow. */
static bool warm_libraries(const Pass *pass, Error *error) {
    if (!calls_a_library(pass))
        return true;
    if (!unpack(pass, 0, 0, error))
        return false;
    if (!launch_all(pass, error))
        return false;
    return context_wait(pass->graphs->context, pass->stream, error);
}

/* The caller destroys `*graph` even after a failure. */
static bool record(const Pass *pass, CUgraph *graph, Error *error) {
    Context *context = pass->graphs->context;
    if (!CUDA(cuStreamBeginCapture, pass->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    if (!launch_all(pass, error)) {
        CUDA_QUIETLY(cuStreamEndCapture, pass->stream, graph);
        return false;
    }
    return CUDA(cuStreamEndCapture, pass->stream, graph);
}

static bool capture(const Pass *pass, CUgraphExec *result, Error *error) {
    Context *context = pass->graphs->context;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    bool ok = record(pass, &graph, error);
    if (ok)
        ok = CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        CUDA_QUIETLY(cuGraphDestroy, graph);
    if (!ok)
        return false;

    *result = executable;
    /* Uploading now leaves the first request nothing to allocate. */
    return CUDA(cuGraphUpload, executable, pass->stream);
}

static bool capture_both(Graphs *graphs, Bucket *bucket, CUstream stream, Error *error) {
    Pass usual = {graphs, bucket, graphs->usual_results, EVERY_LAUNCH, stream};
    Pass whole = {graphs, bucket, ALL_RESULTS, EVERY_LAUNCH, stream};
    if (!warm_libraries(&whole, error))
        return false;
    if (count_launches(&usual) > 0 && !capture(&usual, &bucket->usual, error))
        return false;
    if (count_launches(&whole) > count_launches(&usual) && !capture(&whole, &bucket->whole, error))
        return false;
    return true;
}

bool graphs_capture_bucket(Graphs *graphs, Bucket *bucket, CUstream stream, Error *error) {
    pthread_mutex_lock(&graphs->context->setup_lock);
    bool ok = capture_both(graphs, bucket, stream, error);
    pthread_mutex_unlock(&graphs->context->setup_lock);
    return ok;
}

bool graphs_capture(Graphs *graphs, CUstream stream, Error *error) {
    int64_t capacity = graphs->program->options.capacity;
    for (int64_t positions = 1; positions > 0; positions = bucket_after(positions, capacity)) {
        assert(graphs->bucket_count < MAX_BUCKETS);
        Bucket *bucket = &graphs->buckets[graphs->bucket_count++];
        bucket->positions = positions;
        if (!graphs_capture_bucket(graphs, bucket, stream, error))
            return false;
    }
    return context_wait(graphs->context, stream, error);
}

static void destroy_graphs(Context *context, Bucket *bucket) {
    if (bucket->usual)
        CUDA_QUIETLY(cuGraphExecDestroy, bucket->usual);
    if (bucket->whole)
        CUDA_QUIETLY(cuGraphExecDestroy, bucket->whole);
    bucket->usual = NULL;
    bucket->whole = NULL;
}

void graphs_clear_bucket(Graphs *graphs, Bucket *bucket) {
    if (graphs->context->is_hung)
        return;
    pthread_mutex_lock(&graphs->context->setup_lock);
    destroy_graphs(graphs->context, bucket);
    pthread_mutex_unlock(&graphs->context->setup_lock);
}

void graphs_clear(Graphs *graphs) {
    for (int i = 0; i < graphs->bucket_count; i++)
        destroy_graphs(graphs->context, &graphs->buckets[i]);
    *graphs = (Graphs){0};
}

static bool time_replays(const Pass *pass, CUgraphExec graph, Stopwatch *watch, int repeats, double *ms,
                         Error *error) {
    Context *context = pass->graphs->context;
    if (!unpack(pass, 0, 0, error))
        return false;
    if (!stopwatch_start(watch, error))
        return false;
    for (int i = 0; i < repeats; i++)
        if (!CUDA(cuGraphLaunch, graph, pass->stream))
            return false;
    if (!stopwatch_stop(watch, ms, error))
        return false;
    *ms /= repeats;
    return true;
}

/* The best of a few rounds. The first replay also warms the caches and loads the kernels' code. */
static bool time_rounds(const Pass *pass, CUgraphExec graph, Stopwatch *watch, double *best_ms,
                        Error *error) {
    if (!time_replays(pass, graph, watch, 1, best_ms, error))
        return false;
    for (int round = 0; round < TIMED_ROUNDS; round++) {
        int repeats = (int)fmin(MAX_REPEATS, 1 + round_ms / *best_ms);
        double ms = 0;
        if (!time_replays(pass, graph, watch, repeats, &ms, error))
            return false;
        *best_ms = fmin(*best_ms, ms);
        if (*best_ms > long_ms)
            break;
    }
    return true;
}

static bool time_graph(const Pass *pass, CUgraphExec graph, double *ms, Error *error) {
    Stopwatch watch;
    bool ok = stopwatch_open(&watch, pass->graphs->context, pass->stream, error);
    if (ok)
        ok = time_rounds(pass, graph, &watch, ms, error);
    stopwatch_close(&watch);
    return ok;
}

bool graphs_time_bucket(Graphs *graphs, const Bucket *bucket, CUstream stream, double *ms, Error *error) {
    *ms = 0;
    CUgraphExec graph = bucket->usual ? bucket->usual : bucket->whole;
    if (!graph)
        return true;
    return time_graph(&(Pass){graphs, bucket, ALL_RESULTS, EVERY_LAUNCH, stream}, graph, ms, error);
}

bool graphs_time_shape(Graphs *graphs, const Bucket *bucket, int shape, CUstream stream, double *ms,
                       Error *error) {
    Pass pass = {graphs, bucket, ALL_RESULTS, shape, stream};
    Bucket captured = {0};
    pthread_mutex_lock(&graphs->context->setup_lock);
    bool ok = warm_libraries(&pass, error);
    if (ok)
        ok = capture(&pass, &captured.usual, error);
    pthread_mutex_unlock(&graphs->context->setup_lock);

    if (ok)
        ok = time_graph(&pass, captured.usual, ms, error);
    graphs_clear_bucket(graphs, &captured);
    return ok;
}

static bool time_launches(const Pass *pass, Stopwatch *watch, int64_t *step_ns, Error *error) {
    const Program *program = pass->graphs->program;
    for (int i = 0; i < program->launch_count; i++) {
        const Launch *launch = &program->launches[i];
        if (!takes_part(pass, launch))
            continue;
        double ms = 0;
        if (!stopwatch_start(watch, error))
            return false;
        if (!launch_one(pass, launch, error))
            return false;
        if (!stopwatch_stop(watch, &ms, error))
            return false;
        if (launch->step >= 0)
            step_ns[launch->step] += (int64_t)(ms * NS_PER_MS);
    }
    return true;
}

static bool run_profiled(const Pass *pass, int64_t *step_ns, Error *error) {
    Context *context = pass->graphs->context;
    Stopwatch watch;
    pthread_mutex_lock(&context->setup_lock);
    bool ok = stopwatch_open(&watch, context, pass->stream, error);
    if (ok)
        ok = time_launches(pass, &watch, step_ns, error);
    stopwatch_close(&watch);
    pthread_mutex_unlock(&context->setup_lock);
    return ok;
}

static const Bucket *bucket_for(const Graphs *graphs, int64_t count) {
    assert(count <= graphs->program->options.capacity);
    const Bucket *bucket = graphs->buckets;
    while (bucket->positions < count)
        bucket++;
    return bucket;
}

CUdeviceptr graphs_results(const Graphs *graphs, int64_t count) {
    return graphs->program->results[bucket_for(graphs, count)->experiments];
}

bool graphs_run(Graphs *graphs, CUdeviceptr upload, int64_t count, uint64_t wanted, int64_t *step_ns,
                CUstream stream, Error *error) {
    Context *context = graphs->context;
    const Bucket *bucket = bucket_for(graphs, count);
    Pass pass = {graphs, bucket, wanted, EVERY_LAUNCH, stream};
    if (!unpack(&pass, upload, count, error))
        return false;
    if (step_ns)
        return run_profiled(&pass, step_ns, error);

    bool wants_more = (wanted & ~graphs->usual_results) != 0;
    CUgraphExec graph = wants_more && bucket->whole ? bucket->whole : bucket->usual;
    if (!graph)
        return true;
    return CUDA(cuGraphLaunch, graph, stream);
}
