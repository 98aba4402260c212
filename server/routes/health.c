#include "server/routes/health.h"

#include "evaluator/placement.h"
#include "server/api/describe.h"
#include "server/api/scope.h"

/* All that the status depends on. */
typedef struct {
    int models, on_cpu;
} Census;

/* What the GPU and the models say together. */
typedef struct {
    GpuReport gpu;
    bool has_gpu;        /* it was opened, and works */
    const char *backend; /* the first model's, or the first that is on the CPU */
    Census census;
    int64_t redone_positions, rechecked_positions, mismatched_positions;
    char reason[ERROR_MESSAGE_BYTES + 300];
    json_t *list;
} Survey;

/* For each kernel or library, the buckets of batch sizes that use it. */
static json_t *describe_kernels(const KernelReport *report) {
    json_t *kernels = json_object();
    for (int i = 0; i < report->kernel_count; i++) {
        json_t *batches = json_array();
        for (int bucket = 0; bucket < report->bucket_count; bucket++)
            if (report->kernels[i].buckets & 1U << bucket)
                json_array_append_new(batches, json_integer(report->batches[bucket]));
        json_object_set_new(kernels, report->kernels[i].name, batches);
    }
    return kernels;
}

static void survey_model(void *context, const char *name, const Model *model, const char *failure) {
    (void)failure;
    Survey *survey = context;
    if (!model)
        return;
    PlacementReport placement;
    placement_report(model, &placement);
    bool is_first_on_cpu = !placement.on_gpu && survey->census.on_cpu == 0;
    if (survey->census.models == 0 || is_first_on_cpu)
        survey->backend = placement.backend;
    if (is_first_on_cpu && survey->has_gpu)
        snprintf(survey->reason, sizeof survey->reason, "%s: %s", name, placement.reason);

    survey->census.models++;
    if (!placement.on_gpu)
        survey->census.on_cpu++;
    survey->redone_positions += placement.redone_positions;
    survey->rechecked_positions += placement.rechecked_positions;
    survey->mismatched_positions += placement.mismatched_positions;
    json_array_append_new(survey->list,
                          json_pack("{s:s, s:s, s:s, s:s, s:s, s:I, s:o, s:s?}", "name", name,
                                    "model_version", model->version, "backend", placement.backend,
                                    "precision", placement.precision, "products", placement.products,
                                    "max_batch", (json_int_t)placement.memory.max_batch, "gpu_kernels",
                                    describe_kernels(&placement.kernels), "fallback_reason",
                                    placement.reason[0] ? placement.reason : NULL));
}

static void take_survey(Service *service, Survey *survey) {
    const ModelOptions *options = &service->model_options;
    *survey = (Survey){.list = json_array()};
    if (options->gpu)
        gpu_report(options->gpu, &survey->gpu);
    survey->has_gpu = options->gpu && survey->gpu.finding.code == FINDING_OK;
    if (options->backend)
        survey->backend = options->backend->name;
    else
        survey->backend = survey->has_gpu ? backend_cuda.name : options->fallback->name;
    snprintf(survey->reason, sizeof survey->reason, "%s",
             !options->gpu && service->expects_gpu ? "--backend names one on the CPU"
                                                   : survey->gpu.finding.reason);
    registry_each(service->registry, survey_model, survey);
}

static const char *status_of(const Service *service, const Census *census) {
    Phase phase = service->phase;
    Gpu *gpu = service->model_options.gpu;
    if (phase == PHASE_DRAINING)
        return "draining";
    if (phase == PHASE_LOADING || census->models == 0)
        return "loading";
    if (census->on_cpu == 0)
        return "ok";
    bool should_use_gpu = service->expects_gpu || (gpu && gpu_is_present(gpu));
    return should_use_gpu ? "degraded" : "ok";
}

static void count_model(void *context, const char *name, const Model *model, const char *failure) {
    (void)name;
    (void)failure;
    Census *census = context;
    if (!model)
        return;
    census->models++;
    if (!placement_is_on_gpu(model))
        census->on_cpu++;
}

const char *health_status(Service *service) {
    Census census = {0};
    registry_each(service->registry, count_model, &census);
    return status_of(service, &census);
}

bool health_needs_restart(const Service *service) {
    Gpu *gpu = service->model_options.gpu;
    return service->expects_gpu && gpu && gpu_is_lost(gpu);
}

static json_t *describe_device(const ModelOptions *options, const Survey *survey) {
    json_t *device = json_pack("{s:s, s:s, s:i}", "type", survey->has_gpu ? "gpu" : "cpu", "isa",
                               options->isa->family, "threads", pool_threads(options->pool));
    const DeviceReport *gpu = &survey->gpu.devices[survey->gpu.device];
    if (survey->has_gpu)
        json_object_update_new(device,
                               json_pack("{s:s, s:i, s:I, s:I}", "name", gpu->name, "index",
                                         survey->gpu.device, "total_bytes", (json_int_t)gpu->total_bytes,
                                         "allocated_bytes", (json_int_t)gpu_allocated_bytes(options->gpu)));
    return device;
}

json_t *health_report(Service *service, const char **status) {
    const EvaluatorOptions *limits = &service->evaluator_options;
    EvaluatorCounts counts = evaluator_counts(service->evaluator);
    Survey survey;
    take_survey(service, &survey);
    *status = status_of(service, &survey.census);
    return json_pack(
        "{s:s, s:s, s:s, s:s?, s:o, s:o, s:{s:I, s:I, s:I, s:I, s:I, s:I, s:f, s:I, s:I, s:f, s:I, s:I}, "
        "s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}}",
        /* clang-format off */
        "status", *status,
        "version", BOARDEVAL_VERSION,
        "backend", survey.backend,
        "fallback_reason", survey.reason[0] ? survey.reason : NULL,
        "device", describe_device(&service->model_options, &survey),
        "models", survey.list,
        "limits",
            "max_batch", (json_int_t)limits->max_batch,
            "max_queue", (json_int_t)limits->max_queue,
            "max_positions", (json_int_t)request_max_positions(limits),
            "max_body_bytes", (json_int_t)service->limits.max_body_bytes,
            "max_pending_bytes", (json_int_t)service->limits.max_pending_bytes,
            "max_connections", (json_int_t)service->limits.max_connections,
            "client_timeout_seconds", service->limits.client_seconds,
            "cache_bytes", (json_int_t)limits->cache_bytes,
            "max_visits", (json_int_t)service->search_limits.max_visits,
            "max_search_seconds", service->search_limits.max_search_seconds,
            "max_searches", (json_int_t)service->search_limits.max_searches,
            "max_tree_bytes", (json_int_t)service->search_limits.max_tree_mb << 20,
        "counts",
            "queued_positions", (json_int_t)counts.queued,
            "computed_positions", (json_int_t)counts.computed,
            "reused_positions", (json_int_t)counts.reused,
            "redone_positions", (json_int_t)survey.redone_positions,
            "rechecked_positions", (json_int_t)survey.rechecked_positions,
            "mismatched_positions", (json_int_t)survey.mismatched_positions,
            "batches", (json_int_t)counts.batches,
            "cached_bytes", (json_int_t)counts.cache_bytes
        /* clang-format on */
    );
}

static void add_description(void *report, const char *name, const Model *model, const char *failure) {
    if (model)
        json_array_append_new(json_object_get(report, "models"), describe_model(model));
    if (failure)
        json_array_append_new(json_object_get(report, "failed"),
                              json_pack("{s:s, s:s}", "name", name, "message", failure));
}

json_t *models_report(Service *service) {
    json_t *report = json_pack("{s:[], s:[]}", "models", "failed");
    registry_each(service->registry, add_description, report);
    return report;
}
