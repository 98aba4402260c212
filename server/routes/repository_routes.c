#include "server/routes/repository_routes.h"

#include "server/routes/waiting.h"
#include "server/v2/repository.h"

typedef struct RepositoryCall RepositoryCall;

struct RepositoryCall {
    Waiting waiting;
    Reload reload;
    json_t *(*describe)(const RepositoryCall *call); /* the answer, after a success */
    IndexScope index_scope;
};

static void clear(Waiting *waiting) {
    (void)waiting;
}

static void resume(Waiting *waiting) {
    const RepositoryCall *call = (RepositoryCall *)waiting;
    if (call->reload.error.code == ERROR_NONE)
        exchange_answer(waiting->exchange, 200, call->describe(call));
    else
        exchange_fail(waiting->exchange, &call->reload.error);
}

static void wake(Reload *reload) {
    exchange_wake(reload->context);
}

/* `wanted` gives the kind of reload and the answer. */
static Handled submit(Service *service, Exchange *exchange, const RepositoryCall *wanted) {
    RepositoryCall *call = waiting_create(
        sizeof *call, (Waiting){.service = service, .exchange = exchange, .resume = resume, .clear = clear});
    if (!call)
        return EXCHANGE_ANSWERED;
    call->describe = wanted->describe;
    call->index_scope = wanted->index_scope;
    call->reload = (Reload){
        .kind = wanted->reload.kind, .name = exchange->parts.name, .on_done = wake, .context = exchange};
    Error error;
    if (!reloader_submit(service->reloader, &call->reload, &error))
        return exchange_fail(exchange, &error);
    return EXCHANGE_WAITING;
}

static json_t *describe_load(const RepositoryCall *call) {
    const Reload *reload = &call->reload;
    const char *changes = reload->shape_changes.text[0] ? reload->shape_changes.text : NULL;
    return json_pack("{s:s, s:s, s:s*}", "model", reload->name, "model_version", reload->version,
                     "shape_changes", changes);
}

static json_t *describe_unload(const RepositoryCall *call) {
    return json_pack("{s:s}", "model", call->reload.name);
}

static json_t *describe_index(const RepositoryCall *call) {
    return repository_index(call->waiting.service->registry, call->index_scope);
}

static bool hold_memory(void *exchange, int64_t bytes, Error *error) {
    return exchange_hold(exchange, bytes, error);
}

static bool read_body(Exchange *exchange, IndexScope *scope, Error *error) {
    return repository_read_request(&exchange->body, (MemoryLimit){hold_memory, exchange}, scope, error);
}

Handled post_reload(Service *service, Exchange *exchange) {
    return submit(service, exchange,
                  &(RepositoryCall){.reload.kind = RELOAD_MODEL, .describe = describe_load});
}

static Handled submit_with_body(Service *service, Exchange *exchange, RepositoryCall *wanted) {
    Error error;
    if (!read_body(exchange, &wanted->index_scope, &error))
        return exchange_fail(exchange, &error);
    return submit(service, exchange, wanted);
}

Handled post_repository_index(Service *service, Exchange *exchange) {
    RepositoryCall wanted = {.reload.kind = RELOAD_NAMES, .describe = describe_index};
    return submit_with_body(service, exchange, &wanted);
}

Handled post_repository_load(Service *service, Exchange *exchange) {
    RepositoryCall wanted = {.reload.kind = RELOAD_MODEL, .describe = describe_load};
    return submit_with_body(service, exchange, &wanted);
}

Handled post_repository_unload(Service *service, Exchange *exchange) {
    RepositoryCall wanted = {.reload.kind = RELOAD_UNLOAD, .describe = describe_unload};
    return submit_with_body(service, exchange, &wanted);
}
