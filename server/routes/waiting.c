#include "server/routes/waiting.h"

#include "base/clock.h"
#include "evaluator/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *waiting_create(size_t bytes, Waiting start) {
    Waiting *waiting = calloc(1, bytes);
    if (!waiting) {
        Error error;
        (void)error_no_memory(&error);
        exchange_fail(start.exchange, &error);
        return NULL;
    }
    *waiting = start;
    start.exchange->state = waiting;
    return waiting;
}

void waiting_set_subject(const Waiting *waiting, const Model *model) {
    if (!model)
        return;
    size_t length = strnlen(model->name, NAME_MAX);
    memcpy(waiting->exchange->subject, model->name, length);
    waiting->exchange->subject[length] = '\0';
}

static Model *find_model(void *context, const char *name, Error *error) {
    const Waiting *waiting = context;
    Model *model = registry_find(waiting->service->registry, name, error);
    waiting_set_subject(waiting, model);
    return model;
}

static bool hold_memory(void *context, int64_t bytes, Error *error) {
    const Waiting *waiting = context;
    return exchange_hold(waiting->exchange, bytes, error);
}

static void wake_after_size(Reload *reload) {
    if (reload->error.code != ERROR_NONE)
        exchange_fail(reload->context, &reload->error);
    exchange_wake(reload->context);
}

/* Building takes as long as a load, which no HTTP thread may wait for. */
static Model *find_size(void *context, Model *model, BoardSize size, Error *error) {
    Waiting *waiting = context;
    Model *sized = sizes_find(model, size);
    if (sized)
        return sized;
    (void)error_no_memory(error); /* it stands only if the next step fails */
    waiting->missing_size = malloc(sizeof *waiting->missing_size);
    if (waiting->missing_size)
        *waiting->missing_size = (Reload){.kind = RELOAD_SIZE,
                                          .model = model_retain(model),
                                          .size = size,
                                          .on_done = wake_after_size,
                                          .context = waiting->exchange};
    return NULL;
}

RequestScope waiting_scope(Waiting *waiting) {
    return (RequestScope){.find_model = find_model,
                          .context = waiting,
                          .max_positions = request_max_positions(&waiting->service->evaluator_options),
                          .hold_memory = hold_memory,
                          .find_size = find_size};
}

Handled waiting_conclude(Waiting *waiting, const Error *error) {
    /* A client that reads slowly should not hold a replaced model in memory. */
    waiting->clear(waiting);
    if (error)
        return exchange_fail(waiting->exchange, error);
    waiting->exchange->status = 200;
    return EXCHANGE_ANSWERED;
}

Handled waiting_refuse(Waiting *waiting, const Error *error) {
    if (!waiting->missing_size)
        return waiting_conclude(waiting, error);
    Error refusal;
    if (!reloader_submit(waiting->service->reloader, waiting->missing_size, &refusal))
        return waiting_conclude(waiting, &refusal);
    return EXCHANGE_POSTPONED;
}

bool waiting_pay(const Waiting *waiting, Work work, Error *error) {
    Exchange *exchange = waiting->exchange;
    int64_t wait_seconds = 0;
    if (allowances_take(waiting->service->allowances, &exchange->caller, work, clock_now_ns(), &wait_seconds,
                        error))
        return true;
    if (error->code == ERROR_RATE_LIMITED) {
        snprintf(exchange->retry_after, sizeof exchange->retry_after, "%" PRId64, wait_seconds);
        exchange_add_header(exchange, "Retry-After", exchange->retry_after);
    }
    return false;
}

void waiting_refund(const Waiting *waiting, Work work) {
    allowances_give_back(waiting->service->allowances, &waiting->exchange->caller, work, clock_now_ns());
}

static void wake(void *exchange) {
    exchange_wake(exchange);
}

Handled waiting_submit(Waiting *waiting, Job *job, int64_t deadline_ns) {
    Error error;
    Work work = {.counts[WORK_POSITIONS] = job->entry_count};
    if (!waiting_pay(waiting, work, &error))
        return waiting_conclude(waiting, &error);

    JobOptions options = {.deadline_ns = deadline_ns, .on_done = wake, .context = waiting->exchange};
    /* A load's probes take turns on the compute threads, and this thread must not wait for those. */
    if (!reloader_is_busy(waiting->service->reloader))
        options.sender = exchange_sender(waiting->exchange);

    Submitted submitted = evaluator_submit(waiting->service->evaluator, job, &options, &error);
    if (submitted == SUBMIT_WAITING)
        return EXCHANGE_WAITING;
    if (submitted == SUBMIT_REFUSED) {
        waiting_refund(waiting, work);
        return waiting_conclude(waiting, &error);
    }
    waiting->resume(waiting);
    return EXCHANGE_ANSWERED;
}

void waiting_resume(Exchange *exchange) {
    Waiting *waiting = exchange->state;
    waiting->resume(waiting);
}

void waiting_forget(Exchange *exchange) {
    Waiting *waiting = exchange->state;
    if (!waiting)
        return;
    /* A client that left while it waited is never resumed. */
    waiting->clear(waiting);
    if (waiting->missing_size)
        model_release(waiting->missing_size->model);
    free(waiting->missing_size);
    free(waiting);
}
