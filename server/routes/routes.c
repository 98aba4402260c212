#include "server/routes/routes.h"

#include "base/clock.h"
#include "base/embed.h"
#include "base/integers.h"
#include "server/api/describe.h"
#include "server/api/request.h"
#include "server/http/content_encoding.h"
#include "server/log.h"
#include "server/routes/evaluate_route.h"
#include "server/routes/health.h"
#include "server/routes/infer_route.h"
#include "server/routes/page.h"
#include "server/routes/repository_routes.h"
#include "server/routes/scrape.h"
#include "server/routes/search_route.h"
#include "server/routes/waiting.h"
#include "server/v2/metadata.h"
#include "server/v2/statistics.h"

#include <string.h>

EMBED_FILE(openapi_json, "docs/openapi.json");

/* Handlers share one signature, and most need only part of it. */
#define HANDLER(name) static Handled name(__attribute__((unused)) Service *service, Exchange *exchange)

static bool can_serve(const char *status) {
    return strcmp(status, "ok") == 0 || strcmp(status, "degraded") == 0;
}

HANDLER(get_health) {
    const char *status = NULL;
    json_t *report = health_report(service, &status);
    return exchange_answer(exchange, can_serve(status) ? 200 : 503, report);
}

HANDLER(get_live) {
    unsigned code = health_needs_restart(service) ? 503 : 200;
    return exchange_answer(exchange, code, json_pack("{s:s}", "status", health_status(service)));
}

HANDLER(get_ready) {
    const char *status = health_status(service);
    return exchange_answer(exchange, can_serve(status) ? 200 : 503, json_pack("{s:s}", "status", status));
}

HANDLER(get_models) {
    return exchange_answer(exchange, 200, models_report(service));
}

typedef Handled (*ModelHandler)(const Service *service, Exchange *exchange, const Model *model);

#define MODEL_HANDLER(name)                                                                                  \
    static Handled name(__attribute__((unused)) const Service *service, Exchange *exchange,                  \
                        const Model *model)

static Handled answer_about_model(Service *service, Exchange *exchange, ModelHandler handle,
                                  Audience audience) {
    Error error;
    Model *model = service_find_model(service, &exchange->parts, &error);
    if (model) {
        Handled handled = handle(service, exchange, model);
        model_release(model);
        return handled;
    }

    /* Why a load failed names files, which is not for those who have no key. */
    if (audience == FOR_ANYONE)
        error_format(&error, ERROR_NO_MODEL,
                     "\"%.100s\" is not served, or not at that version; see GET /models",
                     exchange->parts.name);
    return exchange_fail(exchange, &error);
}

MODEL_HANDLER(get_model) {
    return exchange_answer(exchange, 200, describe_model(model));
}

HANDLER(get_metrics) {
    return scrape_answer(service, exchange);
}

HANDLER(get_openapi) {
    exchange->status = 200;
    buffer_append(&exchange->reply, openapi_json.start, embedded_size(&openapi_json));
    return EXCHANGE_ANSWERED;
}

HANDLER(get_page) {
    return page_answer(exchange);
}

HANDLER(get_v2_server) {
    return exchange_answer(exchange, 200, metadata_of_server());
}

/* In that protocol, a 4xx means no. */
HANDLER(get_v2_live) {
    bool is_live = !health_needs_restart(service);
    return exchange_answer(exchange, is_live ? 200 : 400, json_pack("{s:b}", "live", is_live));
}

HANDLER(get_v2_ready) {
    bool is_ready = can_serve(health_status(service));
    return exchange_answer(exchange, is_ready ? 200 : 400, json_pack("{s:b}", "ready", is_ready));
}

MODEL_HANDLER(get_v2_model_ready) {
    bool is_ready = service->phase == PHASE_SERVING;
    return exchange_answer(exchange, is_ready ? 200 : 400,
                           json_pack("{s:s, s:b}", "name", model->name, "ready", is_ready));
}

MODEL_HANDLER(get_v2_model) {
    return exchange_answer(exchange, 200, metadata_of_model(model));
}

MODEL_HANDLER(get_v2_configuration) {
    return exchange_answer(exchange, 200,
                           metadata_configuration(model, request_max_positions(&service->evaluator_options)));
}

MODEL_HANDLER(get_v2_model_statistics) {
    return exchange_answer(exchange, 200, statistics_of_model(service->metrics, model));
}

/* The path is also that of a model called "stats", which keeps it. */
HANDLER(get_v2_statistics) {
    if (!registry_serves(service->registry, "stats"))
        return exchange_answer(exchange, 200, statistics_of_all(service->metrics, service->registry));
    exchange->parts = (PathParts){.name = "stats"};
    return answer_about_model(service, exchange, get_v2_model, FOR_CLIENTS);
}

typedef enum { ANY_PHASE, ONCE_LOADED } Availability;

typedef struct {
    const char *method, *pattern; /* NAME stands for a model's or a file's, and VERSION for a model's */
    Audience audience;
    Availability availability;
    RouteHandler handle;
    ModelHandler about_model;  /* instead, for a report on the model that the path names */
    const char *const *fields; /* of its body, which the URL must not have; or NULL */
} Route;

static const Route routes[] = {
    {"POST", "/evaluate", FOR_CLIENTS, ONCE_LOADED, .handle = post_evaluate, .fields = request_fields},
    {"POST", "/search", FOR_CLIENTS, ONCE_LOADED, .handle = post_search, .fields = search_request_fields},
    {"GET", "/health", FOR_ANYONE, ANY_PHASE, .handle = get_health},
    {"GET", "/health/live", FOR_ANYONE, ANY_PHASE, .handle = get_live},
    {"GET", "/health/ready", FOR_ANYONE, ANY_PHASE, .handle = get_ready},
    {"GET", "/models", FOR_CLIENTS, ONCE_LOADED, .handle = get_models},
    {"GET", "/models/NAME", FOR_CLIENTS, ONCE_LOADED, .about_model = get_model},
    {"POST", "/models/NAME/reload", FOR_ADMINS, ONCE_LOADED, .handle = post_reload},
    {"GET", "/metrics", FOR_CLIENTS, ANY_PHASE, .handle = get_metrics},
    {"GET", "/openapi.json", FOR_ANYONE, ANY_PHASE, .handle = get_openapi},
    {"GET", "/", FOR_ANYONE, ANY_PHASE, .handle = get_page},
    {"GET", "/boardeval.js", FOR_ANYONE, ANY_PHASE, .handle = get_page},
    {"GET", "/play/NAME", FOR_ANYONE, ANY_PHASE, .handle = get_page},
    {"GET", "/v2", FOR_CLIENTS, ANY_PHASE, .handle = get_v2_server},
    {"GET", "/v2/health/live", FOR_ANYONE, ANY_PHASE, .handle = get_v2_live},
    {"GET", "/v2/health/ready", FOR_ANYONE, ANY_PHASE, .handle = get_v2_ready},
    {"POST", "/v2/models/NAME/infer", FOR_CLIENTS, ONCE_LOADED, .handle = post_infer},
    {"GET", "/v2/models/stats", FOR_CLIENTS, ONCE_LOADED, .handle = get_v2_statistics},
    {"GET", "/v2/models/NAME", FOR_CLIENTS, ONCE_LOADED, .about_model = get_v2_model},
    {"GET", "/v2/models/NAME/config", FOR_CLIENTS, ONCE_LOADED, .about_model = get_v2_configuration},
    {"GET", "/v2/models/NAME/ready", FOR_ANYONE, ANY_PHASE, .about_model = get_v2_model_ready},
    {"POST", "/v2/models/NAME/versions/VERSION/infer", FOR_CLIENTS, ONCE_LOADED, .handle = post_infer},
    {"GET", "/v2/models/NAME/versions/VERSION", FOR_CLIENTS, ONCE_LOADED, .about_model = get_v2_model},
    {"GET", "/v2/models/NAME/versions/VERSION/config", FOR_CLIENTS, ONCE_LOADED,
     .about_model = get_v2_configuration},
    {"GET", "/v2/models/NAME/versions/VERSION/ready", FOR_ANYONE, ANY_PHASE,
     .about_model = get_v2_model_ready},
    {"GET", "/v2/models/NAME/stats", FOR_CLIENTS, ONCE_LOADED, .about_model = get_v2_model_statistics},
    {"GET", "/v2/models/NAME/versions/VERSION/stats", FOR_CLIENTS, ONCE_LOADED,
     .about_model = get_v2_model_statistics},
    {"POST", "/v2/repository/index", FOR_CLIENTS, ONCE_LOADED, .handle = post_repository_index},
    {"POST", "/v2/repository/models/NAME/load", FOR_ADMINS, ONCE_LOADED, .handle = post_repository_load},
    {"POST", "/v2/repository/models/NAME/unload", FOR_ADMINS, ONCE_LOADED, .handle = post_repository_unload},
};

/* Where the pattern's next word goes, or NULL if it is to be matched as it stands. */
static char *part_for(const char *pattern, PathParts *parts) {
    if (*pattern == 'N')
        return parts->name;
    return *pattern == 'V' ? parts->version : NULL;
}

/* A final slash is allowed. */
static bool matches(const char *pattern, const char *path, PathParts *parts) {
    parts->name[0] = '\0';
    parts->version[0] = '\0';
    while (*pattern) {
        char *part = part_for(pattern, parts);
        if (!part) {
            if (*pattern != *path)
                return false;
            pattern++;
            path++;
            continue;
        }

        size_t length = strcspn(path, "/");
        if (length == 0 || length > NAME_MAX)
            return false;
        memcpy(part, path, length);
        part[length] = '\0';
        pattern += strcspn(pattern, "/");
        path += length;
    }
    return !*path || strcmp(path, "/") == 0;
}

static const Route *find_route(Exchange *exchange, Error *error) {
    for (const Route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!matches(route->pattern, exchange->path, &exchange->parts))
            continue;
        bool is_get = strcmp(route->method, "GET") == 0;
        if (strcmp(exchange->method, route->method) == 0 || (is_get && strcmp(exchange->method, "HEAD") == 0))
            return route;
        exchange_add_header(exchange, "Allow", is_get ? "GET, HEAD" : route->method);
        error_format(error, ERROR_BAD_METHOD, "%s takes %s, not %.20s", route->pattern, route->method,
                     exchange->method);
        return NULL;
    }
    Suggestion suggestion = {.word = exchange->path};
    for (int i = 0; i < COUNT_OF(routes); i++)
        suggestion_consider(&suggestion, routes[i].pattern);
    error_format(error, ERROR_NO_ROUTE, "there is no route \"%.100s\"; %s", exchange->path,
                 suggestion_advice(&suggestion));
    return NULL;
}

static void write_v2_error(const Error *error, TextBuffer *out) {
    out->length = 0;
    out->failed = false;
    buffer_json(out, json_pack("{s:s}", "error", error->message));
}

/* A field in the URL would be passed over, and the answer would be to another question. */
static bool check_query(const Exchange *exchange, const Route *route, Error *error) {
    if (!route->fields)
        return true;
    const char *field = exchange_find_in_query(exchange, route->fields);
    if (field)
        return error_set(error, ERROR_UNKNOWN_FIELD,
                         "the URL has ?%s=, which is not read there; put \"%s\" in the JSON body", field,
                         field);
    return true;
}

static bool choose_route(const Service *service, Exchange *exchange, Error *error) {
    const Route *route = find_route(exchange, error);
    exchange->route = route;
    if (!route)
        return false;
    if (!access_check_key(service->access, exchange, route->audience, error))
        return false;
    if (!content_encoding_check(exchange, error))
        return false;
    if (!check_query(exchange, route, error))
        return false;
    if (route->availability == ONCE_LOADED && service->phase == PHASE_LOADING)
        return error_set(error, ERROR_LOADING, "the models are still loading; retry shortly");
    return true;
}

static bool admit(void *context, Exchange *exchange) {
    Service *service = context;
    if (strncmp(exchange->path, "/v2/", strlen("/v2/")) == 0 || strcmp(exchange->path, "/v2") == 0)
        exchange->write_error = write_v2_error;

    Error error;
    if (!access_check_origin(service->access, exchange, &error)) {
        exchange_fail(exchange, &error);
        return false;
    }
    if (access_answer_preflight(exchange))
        return false;
    if (!choose_route(service, exchange, &error)) {
        exchange_fail(exchange, &error);
        return false;
    }
    return true;
}

static Handled begin(void *context, Exchange *exchange) {
    Service *service = context;
    Error error;
    if (!content_encoding_decode(exchange, service->limits.max_body_bytes, &error))
        return exchange_fail(exchange, &error);

    const Route *route = exchange->route;
    if (route->handle)
        return route->handle(service, exchange);
    return answer_about_model(service, exchange, route->about_model, route->audience);
}

static void observe(void *context, Exchange *exchange) {
    Service *service = context;
    const Route *route = exchange->route;
    int64_t elapsed_ns = clock_now_ns() - exchange->start_ns;
    if (route && (route->handle == post_evaluate || route->handle == post_infer))
        metrics_record_request(service->metrics, exchange->subject, exchange->status, elapsed_ns);
    /* A stream is counted when it ends. */
    if (route && route->handle == post_search && !exchange->stream)
        metrics_record_search(service->metrics, exchange->subject, exchange->status, elapsed_ns);
    if (service->phase == PHASE_DRAINING)
        exchange_add_header(exchange, "Connection", "close");
    log_debug("%.20s %.300s %u in %.3f ms", exchange->method, exchange->path, exchange->status,
              (double)elapsed_ns / NS_PER_MS);
}

HttpHandler routes_handler(Service *service) {
    return (HttpHandler){admit, begin, waiting_resume, observe, waiting_forget, service};
}
