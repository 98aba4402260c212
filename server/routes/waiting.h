/* What the routes that wait have in common. */
#pragma once

#include "server/api/scope.h"
#include "server/routes/service.h"

typedef struct Waiting Waiting;

/* It begins each such route's own struct, which lasts as long as the exchange. */
struct Waiting {
    Service *service;
    Exchange *exchange;
    void (*resume)(Waiting *waiting); /* must answer */
    /* Frees what the work holds. It is called at the end in any case, and perhaps before that too. */
    void (*clear)(Waiting *waiting);
    Reload *missing_size; /* set if the request was not read for want of a model at its size of board */
};

/* Gives the exchange a zeroed struct of `bytes` that begins with `start`. Without memory it answers the
 * exchange, and returns NULL. */
void *waiting_create(size_t bytes, Waiting start);

RequestScope waiting_scope(Waiting *waiting);

/* Has the exchange counted under the model's name. The model may be NULL. */
void waiting_set_subject(const Waiting *waiting, const Model *model);

/* Answers with what has been written to the reply, or with `error` if that is not NULL. */
Handled waiting_conclude(Waiting *waiting, const Error *error);

/* For a request that could not be read. If all it lacks is a size of board, that is built, and the request is
 * then read again. */
Handled waiting_refuse(Waiting *waiting, const Error *error);

/* Takes the work from the caller's allowance. A refusal gets its Retry-After. */
bool waiting_pay(const Waiting *waiting, Work work, Error *error);

/* For work that was paid for, and then refused. */
void waiting_refund(const Waiting *waiting, Work work);

/* Has the job paid for and computed, and then calls `resume`, perhaps at once. */
Handled waiting_submit(Waiting *waiting, Job *job, int64_t deadline_ns);

/* For HttpHandler. */
void waiting_resume(Exchange *exchange);
void waiting_forget(Exchange *exchange);
