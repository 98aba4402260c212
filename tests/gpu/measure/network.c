#include "base/clock.h"
#include "base/integers.h"
#include "base/threads.h"
#include "model/load/backend_list.h"
#include "model/load/loader.h"
#include "model/probes.h"
#include "tests/gpu/measure/experiment.h"
#include "tests/gpu/measure/measurements.h"
#include "tests/gpu/measure/replay.h"

#include <stdio.h>

typedef struct {
    const Engine *engine;
    double start_seconds; /* what starting it took, with any checks and tuning */
    Batch batch;
} NetworkRun;

static bool run_from_host(Meter *meter, const void *data, Error *error) {
    (void)meter;
    const NetworkRun *run = data;
    return engine_run(run->engine, &run->batch, error);
}

static bool queue_replay(Meter *meter, const void *unused, Error *error) {
    (void)unused;
    return replay_latest_batch(meter->context, meter->stream, error);
}

static void print_kernels(const NetworkRun *run) {
    KernelReport report;
    cuda_report_kernels(run->engine, &report);
    int bucket = 0;
    while (report.batches[bucket] < run->batch.count)
        bucket++;
    const char *separator = "";
    for (int i = 0; i < report.kernel_count; i++)
        if (report.kernels[i].buckets & 1U << bucket) {
            printf("%s\"%s\"", separator, report.kernels[i].name);
            separator = ", ";
        }
}

/* The runs from the host go first, since they leave the batch on the device for the replays. */
static bool time_batch(Meter *meter, const NetworkRun *run, Error *error) {
    if (run->batch.count > run->engine->memory.max_batch)
        return error_set(error, ERROR_NO_MEMORY, "the GPU takes this network in batches of at most %d",
                         (int)run->engine->memory.max_batch);
    double host_seconds = 0;
    double kernel_seconds = 0;
    if (!meter_time_on_host(meter, (Work){run_from_host, run}, &host_seconds, error))
        return false;
    if (!meter_time(meter, (Work){queue_replay, NULL}, &kernel_seconds, error))
        return false;
    printf("{\"batch\": %d, \"us\": %.6g, \"host_to_host_us\": %.6g, \"start_seconds\": %.3g, \"kernels\": [",
           (int)run->batch.count, kernel_seconds * MICROSECONDS_PER_SECOND,
           host_seconds * MICROSECONDS_PER_SECOND, run->start_seconds);
    print_kernels(run);
    printf("]}\n");
    return true;
}

static bool time_batches(Meter *meter, const Model *model, NetworkRun run, const BatchSizes *batches,
                         Error *error) {
    const BackendSetup *setup = &run.engine->setup;
    Probes probes;
    bool ok = probes_create(&probes, model->graph, &model->roles, setup->max_batch, setup->max_batch,
                            setup->usual_results, error);
    for (int i = 0; ok && i < batches->count; i++) {
        run.batch = (Batch){.slots = probes.slots, .count = batches->sizes[i]};
        ok = time_batch(meter, &run, error);
    }
    probes_clear(&probes);
    return ok;
}

/* Unlike an experiment's, it is not checked here, since the agreement stage does that. */
static bool start_standard(const Model *model, const ModelOptions *options, Engine *engine, Error *error) {
    BackendSetup setup = {
        .graph = model->graph,
        .plan = model->plan,
        .max_batch = options->max_gpu_batch,
        .gpu = options->gpu,
        .precision = options->precision,
        .usual_results = roles_default_results(&model->roles, model->graph),
        .policy.result = NO_ROLE,
    };
    return engine_start(engine, options->backend, &setup, error);
}

static bool time_model(Meter *meter, const Model *model, ModelOptions options, const char *experiment,
                       const BatchSizes *batches, Error *error) {
    for (int i = 0; i < batches->count; i++)
        options.max_gpu_batch = max_i64(options.max_gpu_batch, batches->sizes[i]);

    replay_start_recording(meter->context);
    int64_t start_ns = clock_now_ns();
    GpuChoice choice;
    bool ok = false;
    if (experiment)
        ok = experiment_start(meter->context, model, options, experiment, &choice, error);
    else
        ok = start_standard(model, &options, &choice.engine, error);

    NetworkRun run = {.engine = &choice.engine,
                      .start_seconds = (double)(clock_now_ns() - start_ns) / NS_PER_SECOND};
    if (ok)
        ok = time_batches(meter, model, run, batches, error);
    engine_stop(&choice.engine);
    return ok;
}

/* The CPU's engine is never timed, so it gets the smallest batch. */
static Model *load_on_cpu(const char *path, Pool *pool, Error *error) {
    Sources *sources = sources_create();
    if (!sources) {
        (void)error_no_memory(error);
        return NULL;
    }
    ModelOptions options = {.backend = &backend_cpu, .pool = pool, .isa = isa_available(0), .max_batch = 1};
    Model *model = model_load(path, &options, sources, error);
    sources_destroy(sources);
    return model;
}

bool measure_network(Meter *meter, Gpu *gpu, NetworkWay way, const BatchSizes *batches, Error *error) {
    const Backend *backend = backend_named(way.backend);
    if (!backend || !backend_is_gpu(backend))
        return error_set(error, ERROR_BAD_VALUE, "%s is no GPU backend; name cuda or cudnn", way.backend);
    Pool *pool = pool_create(threads_available());
    if (!pool)
        return error_set(error, ERROR_SYSTEM, "cannot start the compute threads");

    Model *model = load_on_cpu(way.path, pool, error);
    ModelOptions options = {.backend = backend, .precision = PRECISION_FP16, .gpu = gpu};
    bool ok = model != NULL;
    if (ok)
        ok = time_model(meter, model, options, way.experiment, batches, error);
    model_release(model);
    pool_destroy(pool);
    return ok;
}
