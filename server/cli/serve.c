/* boardeval serve. It listens before it loads, so that a port in use shows at once and /health can
 * say `loading`. It stops in the reverse order, so that every accepted request is answered. */
#include "base/clock.h"
#include "base/integers.h"
#include "evaluator/placement.h"
#include "evaluator/sizes.h"
#include "model/load/builtin/builtin.h"
#include "server/api/scope.h"
#include "server/cli/commands.h"
#include "server/cli/signals.h"
#include "server/http/listener.h"
#include "server/log.h"
#include "server/routes/routes.h"

#include <malloc.h>

enum { COMPUTE_THREADS_PER_FEEDING_THREAD = 4, MAX_FEEDING_THREADS = 16, TICK_NS = 250 * NS_PER_MS };

/* With --watch, the default model may still come. */
static bool check_default_model(const Options *options, Registry *registry, Error *error) {
    if (!options->default_model)
        return true;
    Model *model = registry_find(registry, NULL, error);
    if (model) {
        model_release(model);
        return true;
    }

    error_prefix(error, "--default-model: ");
    if (!options->watch)
        return false;
    log_warning("%s", error->message);
    return true;
}

static bool load_models(const Options *options, Service *service, ModelFiles *files, Error *error) {
    if (!model_files_load_all(files, error))
        return false;
    if (!options->watch && registry_model_count(service->registry) == 0)
        return error_set(error, ERROR_NO_MODEL,
                         "%s holds no .onnx file that loads, and no NAME/VERSION/model.onnx; add one, or "
                         "wait for one with --watch",
                         options->paths[0]);
    if (!check_default_model(options, service->registry, error))
        return false;

    service->reloader = reloader_create(files, options->watch ? RELOAD_ON_CHANGE_TOO : RELOAD_ON_REQUEST);
    if (!service->reloader)
        return error_no_memory(error);
    return true;
}

static void maintain_models(Registry *registry) {
    for (int i = 0;; i++) {
        Model *model = registry_model_at(registry, i);
        if (!model)
            return;
        placement_maintain(model);
        sizes_maintain(model);
        log_moves(model);
        model_release(model);
    }
}

static void note_board(void *context, const char *name, const Model *model, const char *failure) {
    (void)name;
    (void)failure;
    bool *has_board = context;
    if (model && model->board)
        *has_board = true;
}

static void announce(const Options *options, Registry *registry, const char *url) {
    bool has_board = false;
    registry_each(registry, note_board, &has_board);
    printf("Serving on %s\n", url);
    if (has_board)
        printf("Play at %s/\n", url);
    if (options->path_count == 0)
        printf("Or ask for a move:\n"
               "  curl -d '{\"board\": [\".......\", \".......\", \".......\", \".......\", \"...O...\", "
               "\"..XX...\"]}' %s/evaluate\n",
               url);
    fflush(stdout);
}

/* Returns at a signal to stop, or when a backend that has no fallback fails. */
static void serve_until_stopped(Service *service, Http *http) {
    Error unused;
    while (evaluator_is_healthy(service->evaluator, &unused)) {
        SignalRequest request = signals_wait_until(clock_now_ns() + TICK_NS);
        if (request == SIGNAL_STOP)
            return;
        if (request == SIGNAL_RELOAD) {
            log_info("reading the keys and the models again");
            access_reload_keys(service->access);
            reloader_reload_all(service->reloader);
        }
        http_drop_slow_clients(http);
        maintain_models(service->registry);
    }
}

static void drain(Service *service) {
    log_info("stopping once the accepted requests are answered");
    service->phase = PHASE_DRAINING;
    search_threads_drain(service->search_threads);
    evaluator_drain(service->evaluator);
    reloader_stop(service->reloader);
}

static void note_batch(void *metrics, Model *model, const int64_t *waits_ns, int64_t count,
                       int64_t elapsed_ns) {
    log_moves(model);
    metrics_record_batch(metrics, model->name, waits_ns, count, elapsed_ns);
}

static void note_reuse(void *metrics, const Model *model, int64_t count) {
    metrics_tally(metrics, model->name, TALLY_CACHE_HITS, count);
}

/* For HTTP, and as many again for searches. A tiny network's time goes on those, so two cores get two. */
static int count_feeding_threads(const Service *service) {
    int64_t cores = pool_threads(service->model_options.pool);
    return (int)clamp_i64(cores / COMPUTE_THREADS_PER_FEEDING_THREAD, min_i64(cores, 2), MAX_FEEDING_THREADS);
}

static bool make_service(Service *service, const Options *options, const Runtime *runtime, Error *error) {
    HttpLimits limits = {.max_body_bytes = REQUEST_MAX_BODY_BYTES,
                         .max_connections = http_allow_connections(options->max_connections),
                         .max_pending_bytes = options->max_pending_mb << 20,
                         .client_seconds = options->client_timeout};
    *service = (Service){.registry = registry_create(options->default_model),
                         .metrics = metrics_create(),
                         .allowances = allowances_create(),
                         .model_options = runtime->model,
                         .evaluator_options = runtime->evaluator,
                         .limits = limits,
                         .search_limits = options->search_limits,
                         .expects_gpu = options->expect_gpu};
    service->evaluator_options.observer =
        (EvaluatorObserver){.on_batch = note_batch, .on_reuse = note_reuse, .context = service->metrics};
    service->evaluator = evaluator_create(&service->evaluator_options);
    if (!service->registry || !service->metrics || !service->allowances || !service->evaluator)
        return error_no_memory(error);
    service->search_threads =
        search_threads_create(count_feeding_threads(service), service->evaluator, &service->search_limits);
    if (!service->search_threads)
        return error_no_memory(error);
    service->access = access_create(options->api_key_file, options->admin_key_file, options->rates,
                                    options->cors_origins.values, options->cors_origins.count, error);
    return service->access != NULL;
}

static Http *start_http(const Options *options, Service *service, Listener *listener, Error *error) {
    if (!listener_open(listener, options->host, (int)options->port, error))
        return NULL;
    if (!listener->is_loopback && !access_has_api_key(service->access))
        log_warning(
            "anyone who can reach %s can use this server; set --api-key-file, unless you trust the network",
            listener->url);
    HttpHandler handler = routes_handler(service);
    int threads = count_feeding_threads(service);
    return http_start(listener->socket, (int)min_i64(threads, service->limits.max_connections),
                      &service->limits, &handler, error);
}

static ModelFiles *create_model_files(const Options *options, Service *service) {
    static char *const builtin[] = {BUILTIN_MODEL_PATH};
    bool has_paths = options->path_count > 0;
    char *const *paths = has_paths ? options->paths : builtin;
    int count = has_paths ? options->path_count : COUNT_OF(builtin);
    return model_files_create(paths, count, &service->model_options, service->registry, service->metrics);
}

/* What it has made is the caller's to destroy, even after a failure. */
static bool run(const Options *options, Service *service, ModelFiles **files, Http **http, Error *error) {
    *files = create_model_files(options, service);
    if (!*files)
        return error_no_memory(error);
    Listener listener;
    *http = start_http(options, service, &listener, error);
    if (!*http)
        return false;
    if (!load_models(options, service, *files, error))
        return false;

    signals_begin_serving();
    service->phase = PHASE_SERVING;
    announce(options, service->registry, listener.url);
    serve_until_stopped(service, *http);
    drain(service);
    return evaluator_is_healthy(service->evaluator, error);
}

/* Left to itself, glibc raises these to the size of the last large body that it freed. A reply then grows by
 * copies within the heap, which adds a third to a large request's memory, and none of it is given back. */
static void keep_large_buffers_off_the_heap(void) {
    enum { LARGE_BYTES = 1 << 20, SPARE_HEAP_BYTES = 8 << 20 };
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP_BYTES);
}

bool command_serve(const Options *options, const Runtime *runtime, Error *error) {
    keep_large_buffers_off_the_heap();
    Service service;
    ModelFiles *files = NULL;
    Http *http = NULL;
    bool ok = make_service(&service, options, runtime, error);
    if (ok)
        ok = run(options, &service, &files, &http, error);

    http_stop(http);
    reloader_destroy(service.reloader);
    evaluator_destroy(service.evaluator);
    search_threads_destroy(service.search_threads);
    model_files_destroy(files);
    registry_destroy(service.registry);
    access_destroy(service.access);
    allowances_destroy(service.allowances);
    metrics_destroy(service.metrics);
    return ok;
}
