#include "server/routes/search_route.h"

#include "base/clock.h"
#include "server/api/error_reply.h"
#include "server/api/search_reply.h"
#include "server/keys/search_bill.h"
#include "server/routes/waiting.h"

#include <stdlib.h>

/* How often a search looks for its client, and how often it reports to one that asked for a stream. */
enum { CHECK_NS = 50 * NS_PER_MS, PROGRESS_NS = 200 * NS_PER_MS };

/* Once it has started it belongs to the search threads, and frees itself at its end. */
typedef struct {
    SearchRun run;
    Metrics *metrics;
    SearchBill bill;
    /* One of these is set. A stream's exchange may be gone before its search has ended. */
    Exchange *exchange;
    EventStream *stream;
    int64_t next_check_ns, next_progress_ns;
} SearchCall;

static void destroy_call(SearchCall *call) {
    if (call->stream)
        event_stream_end(call->stream);
    search_task_clear(&call->run.task);
    free(call);
}

static bool client_has_left(const SearchCall *call) {
    if (call->stream)
        return event_stream_client_has_left(call->stream);
    return exchange_client_has_left(call->exchange);
}

/* Progress that cannot be written is skipped. */
static void send_progress(const SearchCall *call) {
    TextBuffer event = {0};
    Error unused;
    if (search_reply_write(&call->run.task.request, &event, &unused))
        event_stream_send(call->stream, &event);
    free(event.data);
}

static void on_step(SearchRun *run) {
    SearchCall *call = (SearchCall *)run;
    if (!search_bill_keep_up(&call->bill, &run->task))
        search_task_stop(&run->task, rate_name(WORK_VISITS));

    int64_t now_ns = clock_now_ns();
    if (now_ns < call->next_check_ns)
        return;
    call->next_check_ns = now_ns + CHECK_NS;

    /* One that has only closed its sending half looks the same, so it still gets an answer. */
    if (client_has_left(call))
        search_task_stop(&run->task, "hang-up");

    bool is_due = call->stream && run->has_submitted && now_ns >= call->next_progress_ns;
    if (is_due && event_stream_is_idle(call->stream)) {
        send_progress(call);
        call->next_progress_ns = now_ns + PROGRESS_NS;
    }
}

static void count_searches(SearchCall *call) {
    const SearchTask *task = &call->run.task;
    search_bill_settle(&call->bill, task);

    const Envelope *envelope = &task->request.envelope;
    const char *name = envelope->model->name;
    metrics_tally(call->metrics, name, TALLY_SEARCHES, envelope->count - task->unfinished);
    metrics_tally(call->metrics, name, TALLY_SEARCH_VISITS, task->visits);
    metrics_tally(call->metrics, name, TALLY_SEARCHES_CUT_SHORT, task->cut_short_count);
}

/* Returns the status. `failure` may be NULL. */
static unsigned write_answer(const SearchCall *call, const Error *failure, TextBuffer *out) {
    Error error;
    if (!failure && search_reply_write(&call->run.task.request, out, &error))
        return reply_status(ERROR_NONE);
    if (!failure)
        failure = &error;
    reply_write_error(failure, out);
    return reply_status(failure->code);
}

static void end_stream(SearchRun *run, const Error *error) {
    SearchCall *call = (SearchCall *)run;
    count_searches(call);
    TextBuffer event = {0};
    unsigned status = write_answer(call, error, &event);
    metrics_record_search(call->metrics, run->task.request.envelope.model->name, status,
                          clock_now_ns() - run->task.start_ns);
    event_stream_send(call->stream, &event);
    free(event.data);
    destroy_call(call);
}

static void end_exchange(SearchRun *run, const Error *error) {
    SearchCall *call = (SearchCall *)run;
    count_searches(call);
    Exchange *exchange = call->exchange;
    exchange->status = write_answer(call, error, &exchange->reply);
    destroy_call(call);
    exchange_wake(exchange);
}

static bool prepare_call(SearchCall *call, const Waiting *waiting, Error *error) {
    Exchange *exchange = waiting->exchange;
    call->metrics = waiting->service->metrics;
    call->run.on_step = on_step;
    if (!call->run.task.request.streams) {
        call->exchange = exchange;
        call->run.on_end = end_exchange;
        return true;
    }
    call->run.on_end = end_stream;
    call->stream = exchange_start_stream(exchange);
    if (!call->stream)
        return error_no_memory(error);
    return true;
}

static bool start_call(SearchCall *call, Waiting *waiting, Error *error) {
    Service *service = waiting->service;
    Exchange *exchange = waiting->exchange;
    SearchRequest *request = &call->run.task.request;
    RequestScope scope = waiting_scope(waiting);
    if (!search_request_parse(request, exchange->body.data, exchange->body.length, &scope,
                              &service->search_limits, error))
        return false;

    Work advance = search_bill_advance(request, &exchange->caller);
    if (!waiting_pay(waiting, advance, error))
        return false;
    call->bill = (SearchBill){service->allowances, exchange->caller, advance.counts[WORK_VISITS]};

    bool ok = prepare_call(call, waiting, error);
    if (ok)
        ok = search_threads_start(service->search_threads, &call->run, exchange->start_ns, error);
    if (!ok)
        waiting_refund(waiting, advance);
    return ok;
}

/* The call writes the answer and frees itself, so that leaves the exchange nothing to resume or to clear. */
static void do_nothing(Waiting *waiting) {
    (void)waiting;
}

Handled post_search(Service *service, Exchange *exchange) {
    Waiting *waiting = waiting_create(
        sizeof *waiting,
        (Waiting){.service = service, .exchange = exchange, .resume = do_nothing, .clear = do_nothing});
    if (!waiting)
        return EXCHANGE_ANSWERED;
    Error error;
    SearchCall *call = calloc(1, sizeof *call);
    if (!call) {
        (void)error_no_memory(&error);
        return exchange_fail(exchange, &error);
    }

    if (!start_call(call, waiting, &error)) {
        destroy_call(call);
        return waiting_refuse(waiting, &error);
    }
    return exchange->stream ? EXCHANGE_ANSWERED : EXCHANGE_WAITING;
}
