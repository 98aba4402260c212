#include "server/routes/evaluate_route.h"

#include "server/api/reply.h"
#include "server/routes/waiting.h"

typedef struct {
    Waiting waiting;
    Request request;
} EvaluateCall;

static void clear(Waiting *waiting) {
    request_clear(&((EvaluateCall *)waiting)->request);
}

static void resume(Waiting *waiting) {
    const Request *request = &((EvaluateCall *)waiting)->request;
    Error error;
    bool ok = job_succeeded(request->job, &error);
    if (ok)
        ok = reply_write(request, &waiting->exchange->reply, &error);
    waiting_conclude(waiting, ok ? NULL : &error);
}

Handled post_evaluate(Service *service, Exchange *exchange) {
    EvaluateCall *call = waiting_create(
        sizeof *call, (Waiting){.service = service, .exchange = exchange, .resume = resume, .clear = clear});
    if (!call)
        return EXCHANGE_ANSWERED;
    Request *request = &call->request;
    RequestScope scope = waiting_scope(&call->waiting);
    Error error;
    if (!request_parse(request, exchange->body.data, exchange->body.length, &scope, &error))
        return waiting_refuse(&call->waiting, &error);
    return waiting_submit(&call->waiting, request->job, request_deadline_ns(request, exchange->start_ns));
}
