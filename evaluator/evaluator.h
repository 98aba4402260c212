/* Joins the positions of all jobs into batches, for every model, and keeps their results in a cache.
 *
 * One thread, the worker, runs the batches that the scheduler makes. A lone job runs at once, and while a
 * batch runs the next one fills; nothing waits for a fuller batch. On the GPU, the next batch is staged
 * while one runs. A second thread, the notifier, reports finished and late jobs while a batch runs. When
 * nothing else runs or waits, a short job runs in place, on the thread that brings it. Any thread may
 * call in. */
#pragma once

#include "evaluator/job.h"

typedef struct Evaluator Evaluator;

/* For metrics and logs. Either function may be NULL. They may be called on any thread, and must not call
 * the evaluator. */
typedef struct {
    /* `waits_ns` has each position's time in the queue, and `elapsed_ns` is from then to the results. */
    void (*on_batch)(void *context, Model *model, const int64_t *waits_ns, int64_t count, int64_t elapsed_ns);
    /* Positions were in the cache, or were merged with equal ones in flight. */
    void (*on_reuse)(void *context, const Model *model, int64_t count);
    void *context;
} EvaluatorObserver;

typedef struct {
    int64_t max_batch, max_queue;
    size_t cache_bytes; /* 0 also turns off the merging of equal positions */
    /* How long a batch may be expected to take while others are asking, and otherwise. */
    int64_t short_batch_ns, long_batch_ns;
    EvaluatorObserver observer;
} EvaluatorOptions;

typedef struct {
    int64_t queued, batches, computed, reused; /* all but `batches` count positions */
    int64_t busy_ns;                           /* during which a batch was under way */
    size_t cache_bytes;
} EvaluatorCounts;

Evaluator *evaluator_create(const EvaluatorOptions *options);

/* Refuses new jobs, and returns when every accepted one has had its `on_done`. */
void evaluator_drain(Evaluator *evaluator);
void evaluator_destroy(Evaluator *evaluator);

typedef enum {
    SUBMIT_REFUSED,
    SUBMIT_DONE,    /* from the cache, or run in place; `on_done` is not called */
    SUBMIT_WAITING, /* `on_done` is called once, on another thread, perhaps before this returns */
} Submitted;

Submitted evaluator_submit(Evaluator *evaluator, Job *job, const JobOptions *options, Error *error);

/* Submits the job and waits for it. The options' `on_done` is not used. */
bool evaluator_run(Evaluator *evaluator, Job *job, JobOptions options, Error *error);

/* False, with the cause, once a backend that has no fallback has failed. */
bool evaluator_is_healthy(Evaluator *evaluator, Error *error);

EvaluatorCounts evaluator_counts(Evaluator *evaluator);
