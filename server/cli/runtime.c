#include "base/clock.h"
#include "base/integers.h"
#include "base/threads.h"
#include "model/load/backend_list.h"
#include "server/cli/commands.h"
#include "server/log.h"
#include "server/models/served_file.h"

#include <strings.h>

/* A larger batch gains nothing on a CPU, and keeps other models waiting. */
enum { BATCH_PER_THREAD = 32, MIN_AUTO_BATCH = 64, AUTO_GPU_BATCH = 256 };

/* What a batch may take while others are asking, and otherwise. */
enum { SHORT_BATCH_NS = 10 * NS_PER_MS, LONG_BATCH_NS = 100 * NS_PER_MS };

static void note_moves(void *context, Model *model, const int64_t *waits_ns, int64_t count,
                       int64_t elapsed_ns) {
    (void)context;
    (void)waits_ns;
    (void)count;
    (void)elapsed_ns;
    log_moves(model);
}

static bool open_gpu(Runtime *runtime, const Options *options, CommandBit command, Error *error) {
    ModelOptions *model = &runtime->model;
    model->gpu = gpu_create(&(GpuOptions){.device = (int)options->device,
                                          .max_bytes = options->gpu_memory_mb << 20,
                                          .timeout_ns = (int64_t)(options->gpu_timeout * NS_PER_SECOND),
                                          .surveys = command == FOR_DOCTOR});
    if (!model->gpu)
        return error_no_memory(error);
    GpuReport report;
    gpu_report(model->gpu, &report);
    FindingCode code = report.finding.code;
    if (code == FINDING_OK || finding_may_pass(code))
        runtime->evaluator.max_batch = max_i64(model->max_batch, model->max_gpu_batch);
    if (code == FINDING_OK || command == FOR_DOCTOR)
        return true;
    if (model->backend)
        return error_set(error, ERROR_BACKEND, "--backend %s cannot be used: %s", model->backend->name,
                         report.finding.reason);
    if (command == FOR_SERVE || machine_has_gpu(&report.machine))
        log_write(machine_has_gpu(&report.machine) || options->expect_gpu ? LOG_WARNING : LOG_INFO,
                  "computing on the CPU, because %s", report.finding.reason);
    return true;
}

/* Play gains more from visits than from the last digits. */
static const char *precision_for(const Options *options, CommandBit command) {
    if (options->precision)
        return options->precision;
    return command & (FOR_GAMES | FOR_UCI | FOR_GTP) ? "fast" : "auto";
}

static Precision precision_named(const char *name) {
    if (strcasecmp(name, "fp32") == 0)
        return PRECISION_FP32;
    if (strcasecmp(name, "fp16") == 0)
        return PRECISION_FP16;
    return PRECISION_AUTO;
}

void runtime_set_precision(Runtime *runtime, const char *name) {
    runtime->model.precision = precision_named(name);
    runtime->model.is_fast = strcasecmp(name, "fast") == 0;
}

static ExperimentMode experiment_mode_named(const char *name) {
    if (strcasecmp(name, "auto") == 0)
        return EXPERIMENTS_AUTO;
    if (strcasecmp(name, "always") == 0)
        return EXPERIMENTS_ALWAYS;
    return EXPERIMENTS_OFF;
}

static bool load_games(const Texts *paths, Error *error) {
    for (int i = 0; i < paths->count; i++)
        if (!board_load_game(paths->values[i], error)) {
            error_prefix(error, "--game %s: ", paths->values[i]);
            return false;
        }
    return true;
}

bool runtime_start(Runtime *runtime, const Options *options, CommandBit command, Error *error) {
    if (!load_games(&options->games, error))
        return false;

    int threads = options->threads ? (int)options->threads : threads_available();
    int64_t max_batch = options->max_batch ? options->max_batch
                                           : max_i64(MIN_AUTO_BATCH, (int64_t)threads * BATCH_PER_THREAD);
    *runtime = (Runtime){
        .model = {.backend = backend_named(options->backend),
                  .fallback = backend_named(options->fallback),
                  .experiments = experiment_mode_named(options->experimental_kernels),
                  .isa = strcasecmp(options->isa, "auto") == 0 ? isa_available(0) : isa_named(options->isa),
                  .max_batch = max_batch,
                  .max_gpu_batch = options->max_batch ? max_batch : AUTO_GPU_BATCH},
        .evaluator = {.max_batch = max_batch,
                      .max_queue = options->max_queue,
                      .cache_bytes = (size_t)options->cache_mb << 20,
                      .short_batch_ns = SHORT_BATCH_NS,
                      .long_batch_ns = LONG_BATCH_NS,
                      .observer.on_batch = note_moves},
    };
    runtime_set_precision(runtime, precision_for(options, command));
    /* Only a server is shared. Elsewhere batches do not depend on the clock, so that results repeat. */
    if (command != FOR_SERVE) {
        runtime->evaluator.short_batch_ns = INT64_MAX;
        runtime->evaluator.long_batch_ns = INT64_MAX;
    }
    const Backend *backend = runtime->model.backend;
    bool is_cpu_only = backend && !backend_is_gpu(backend);
    if (!runtime->model.isa)
        return error_set(error, ERROR_BAD_VALUE, "this processor cannot run --isa %s; its best is %s",
                         options->isa, isa_available(0)->name);
    if (is_cpu_only && runtime->model.precision == PRECISION_FP16)
        return error_set(error, ERROR_BAD_VALUE, "--backend %s computes only in FP32; drop --precision fp16",
                         backend->name);
    const Backend *cpu_backend = is_cpu_only ? backend : runtime->model.fallback;
    if (!cpu_backend->supports(error))
        return false;
    runtime->model.pool = pool_create(threads);
    if (!runtime->model.pool)
        return error_set(error, ERROR_SYSTEM, "cannot start %d threads; lower --threads", threads);
    if (is_cpu_only && command != FOR_DOCTOR)
        return true;
    return open_gpu(runtime, options, command, error);
}

void runtime_stop(Runtime *runtime) {
    gpu_destroy(runtime->model.gpu);
    pool_destroy(runtime->model.pool);
}

Model *runtime_load(const Runtime *runtime, const char *text, Error *error) {
    ModelArgument argument = model_argument_read(text);
    ServedFile *file = served_file_create(&argument);
    if (!file) {
        (void)error_no_memory(error);
        return NULL;
    }
    Model *model = served_file_read(file, &runtime->model, error);
    served_file_destroy(file);
    return model;
}

bool print_json(json_t *value, Error *error) {
    bool ok = value != NULL;
    if (ok)
        ok = json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0;
    if (ok)
        ok = putchar('\n') != EOF;
    json_decref(value);
    if (!ok)
        return error_set(error, ERROR_SYSTEM, "cannot write the report");
    return true;
}
