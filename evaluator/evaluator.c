#include "evaluator/evaluator.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/random.h"
#include "base/threads.h"
#include "evaluator/cache.h"
#include "evaluator/placement.h"
#include "evaluator/scheduler.h"
#include "evaluator/waiters.h"
#include "kernels/cpu/processor.h"

#include <inttypes.h>
#include <semaphore.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* What it costs all the threads together to hand a job to the worker and take it back. */
    HAND_OFF_NS = 10000,
    /* A sender that has the server to itself has nobody to share a batch with, or to hold up. A new one
     * may wait this long to be read. */
    LONE_JOB_NS = 4 * NS_PER_MS,
    /* A job in place cannot be timed out, so its deadline must be far off. */
    FAR_DEADLINE_NS = 100 * NS_PER_MS,
};

/* A batch between the scheduler and its waiters. It belongs to the thread that took it. */
typedef struct {
    Flight flight;
    Evaluation **evaluations;
    Slot *slots;
    int64_t *waits_ns;
    int64_t start_ns;
    bool is_in_place;
} PendingBatch;

struct Evaluator {
    EvaluatorOptions options;
    Cache *cache; /* or NULL */
    CacheSecret secret;
    Thread worker, notifier;
    PendingBatch batches[2];
    _Atomic int64_t worth_waiting_until_ns; /* for a batch in place to end; 0 if there is none */

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_news;
    Scheduler scheduler;
    Waiters waiters;
    int unfinished_batches;
    const void *last_sender;
    int64_t last_batch_end_ns, next_deadline_ns;
    uint64_t random_state;
    bool draining, drained;
    EvaluatorCounts counts;
    Error failure; /* the first of a backend */
};

/* Under the lock. */
static void take_batch(Evaluator *evaluator, PendingBatch *batch, Model *model) {
    int64_t most = placement_begin(&batch->flight, model_retain(model));
    batch->start_ns = clock_now_ns();
    most = min_i64(most, evaluator->options.max_batch);
    if (!batch->is_in_place)
        most = min_i64(most, scheduler_batch_limit(&evaluator->scheduler, model, batch->start_ns));
    int64_t count = min_i64(most, scheduler_count(&evaluator->scheduler, model));

    for (int64_t i = 0; i < count; i++) {
        Evaluation *evaluation = scheduler_take(&evaluator->scheduler, model);
        batch->evaluations[i] = evaluation;
        batch->slots[i] = evaluation->slot;
        batch->slots[i].random_state = random_bits(&evaluator->random_state);
        batch->waits_ns[i] = batch->start_ns - evaluation->queued_ns;
    }
    batch->flight.batch = (Batch){.slots = batch->slots, .count = count};
    evaluator->unfinished_batches++;
}

/* Under the lock. What is still queued gives its room back at once. */
static void drop_abandoned(void *context, Evaluation *evaluation) {
    Evaluator *evaluator = context;
    if (!evaluation->queue)
        return;
    scheduler_remove(&evaluator->scheduler, evaluation);
    if (evaluation->in_cache)
        cache_remove(evaluator->cache, evaluation);
    evaluation_release(evaluation);
}

/* Under the lock. */
static void finish_evaluation(Evaluator *evaluator, Evaluation *evaluation, ErrorCode failure) {
    evaluation->done = true;
    if (evaluation->in_cache && evaluation->is_sound)
        cache_keep(evaluator->cache, evaluation);
    else if (evaluation->in_cache)
        cache_remove(evaluator->cache, evaluation);
    waiters_note_done(&evaluator->waiters, evaluation, failure);
    evaluation_release(evaluation);
}

/* Under the lock. */
static void record_timing(Evaluator *evaluator, const PendingBatch *batch, int64_t end_ns) {
    Model *model = batch->flight.model;
    int64_t count = batch->flight.batch.count;
    /* On the GPU a batch starts out waiting for the one ahead. */
    int64_t elapsed_ns = end_ns - max_i64(batch->start_ns, evaluator->last_batch_end_ns);
    evaluator->last_batch_end_ns = end_ns;
    scheduler_charge(model, count, elapsed_ns);

    model->pace.batch_ns = elapsed_ns;
    model->pace.batch_results = ALL_RESULTS;
    for (int64_t i = 0; i < count; i++)
        model->pace.batch_results &= batch->slots[i].wanted;

    evaluator->counts.batches++;
    evaluator->counts.computed += count;
    evaluator->counts.busy_ns += elapsed_ns;
}

/* Outside the lock, since nobody reads an evaluation's results until it is marked as done. */
static void keep_results(const Evaluator *evaluator, const PendingBatch *batch, bool was_computed) {
    const Graph *graph = batch->flight.model->graph;
    for (int64_t i = 0; i < batch->flight.batch.count; i++) {
        Evaluation *evaluation = batch->evaluations[i];
        if (was_computed) {
            evaluation_keep_results(evaluation, graph, &batch->slots[i]);
            evaluation->is_sound = evaluator->cache && evaluation_is_sound(evaluation, graph);
        }
        evaluation_drop_input(evaluation);
    }
}

static void finish_batch(Evaluator *evaluator, PendingBatch *batch) {
    Model *model = batch->flight.model;
    int64_t count = batch->flight.batch.count;
    Error error;
    bool ok = placement_finish(&batch->flight, &error);
    int64_t end_ns = clock_now_ns();
    const EvaluatorObserver *observer = &evaluator->options.observer;
    if (observer->on_batch)
        observer->on_batch(observer->context, model, batch->waits_ns, count, end_ns - batch->start_ns);
    keep_results(evaluator, batch, ok);

    pthread_mutex_lock(&evaluator->lock);
    if (!ok && evaluator->failure.code == ERROR_NONE)
        error_format(&evaluator->failure, ERROR_BACKEND, "%s cannot be computed: %s", model->name,
                     error.message);
    record_timing(evaluator, batch, end_ns);
    for (int64_t i = 0; i < count; i++)
        finish_evaluation(evaluator, batch->evaluations[i], ok ? ERROR_NONE : ERROR_BACKEND);
    evaluator->unfinished_batches--;

    /* Waking an HTTP thread can cost the worker its core, so with work waiting the notifier does it. A
     * drain waits for those two threads only. */
    bool has_work = evaluator->scheduler.count > 0;
    Job *ended = NULL;
    if (!has_work && !batch->is_in_place)
        ended = waiters_take_ended(&evaluator->waiters);
    bool has_news = evaluator->waiters.ended != NULL;
    if (batch->is_in_place && (has_work || evaluator->draining))
        pthread_cond_signal(&evaluator->has_work);
    batch->is_in_place = false;
    atomic_store(&evaluator->worth_waiting_until_ns, 0);
    pthread_mutex_unlock(&evaluator->lock);

    if (has_news)
        pthread_cond_signal(&evaluator->has_news);
    waiters_notify(ended);
    model_release(model);
}

/* Returns false once a drain has left nothing to do. */
static bool await_batch(Evaluator *evaluator, PendingBatch *batch) {
    pthread_mutex_lock(&evaluator->lock);
    while (evaluator->unfinished_batches > 0 || (evaluator->scheduler.count == 0 && !evaluator->draining))
        pthread_cond_wait(&evaluator->has_work, &evaluator->lock);
    Model *model = scheduler_choose(&evaluator->scheduler);
    if (model)
        take_batch(evaluator, batch, model);
    pthread_mutex_unlock(&evaluator->lock);
    if (!model)
        return false;
    placement_submit(&batch->flight);
    return true;
}

/* Beside a batch on the GPU it starts only one that is as large, since a smaller one gains more by
 * filling than by overlapping its copies. */
static bool start_batch_behind(Evaluator *evaluator, PendingBatch *batch, const PendingBatch *ahead) {
    if (!ahead->flight.on_gpu)
        return false;
    pthread_mutex_lock(&evaluator->lock);
    Model *model = scheduler_choose(&evaluator->scheduler);
    bool starts = model && scheduler_count(&evaluator->scheduler, model) >= ahead->flight.batch.count;
    if (starts)
        take_batch(evaluator, batch, model);
    pthread_mutex_unlock(&evaluator->lock);
    if (starts)
        placement_submit(&batch->flight);
    return starts;
}

static void *work(void *argument) {
    Evaluator *evaluator = argument;
    PendingBatch *current = &evaluator->batches[0];
    PendingBatch *next = &evaluator->batches[1];
    while (await_batch(evaluator, current)) {
        while (start_batch_behind(evaluator, next, current)) {
            finish_batch(evaluator, current);
            PendingBatch *finished = current;
            current = next;
            next = finished;
        }
        finish_batch(evaluator, current);
    }
    return NULL;
}

static void *notify(void *argument) {
    Evaluator *evaluator = argument;
    pthread_mutex_lock(&evaluator->lock);
    while (!evaluator->drained || evaluator->waiters.ended) {
        evaluator->next_deadline_ns = waiters_expire(&evaluator->waiters, clock_now_ns());
        Job *ended = waiters_take_ended(&evaluator->waiters);
        if (ended) {
            pthread_mutex_unlock(&evaluator->lock);
            waiters_notify(ended);
            pthread_mutex_lock(&evaluator->lock);
        } else {
            condition_wait_until(&evaluator->has_news, &evaluator->lock, evaluator->next_deadline_ns);
        }
    }
    pthread_mutex_unlock(&evaluator->lock);
    return NULL;
}

static bool start(Evaluator *evaluator) {
    const EvaluatorOptions *options = &evaluator->options;
    for (int i = 0; i < COUNT_OF(evaluator->batches); i++) {
        PendingBatch *batch = &evaluator->batches[i];
        batch->evaluations = calloc((size_t)options->max_batch, sizeof(Evaluation *));
        batch->slots = calloc((size_t)options->max_batch, sizeof(Slot));
        batch->waits_ns = calloc((size_t)options->max_batch, sizeof(int64_t));
        if (!batch->evaluations || !batch->slots || !batch->waits_ns)
            return false;
    }
    if (options->cache_bytes > 0) {
        evaluator->cache = cache_create(options->cache_bytes);
        if (!evaluator->cache)
            return false;
    }
    if (!thread_start(&evaluator->worker, work, evaluator))
        return false;
    return thread_start(&evaluator->notifier, notify, evaluator);
}

Evaluator *evaluator_create(const EvaluatorOptions *options) {
    if (sodium_init() < 0)
        return NULL;
    Evaluator *evaluator = calloc(1, sizeof *evaluator);
    if (!evaluator)
        return NULL;
    evaluator->options = *options;
    evaluator->scheduler =
        (Scheduler){.short_batch_ns = options->short_batch_ns, .long_batch_ns = options->long_batch_ns};
    evaluator->waiters = (Waiters){.on_abandoned = drop_abandoned, .context = evaluator};
    evaluator->next_deadline_ns = INT64_MAX;
    randombytes_buf(&evaluator->random_state, sizeof evaluator->random_state);
    randombytes_buf(&evaluator->secret, sizeof evaluator->secret);
    pthread_mutex_init(&evaluator->lock, NULL);
    condition_init(&evaluator->has_work);
    condition_init(&evaluator->has_news);
    if (!start(evaluator)) {
        evaluator_destroy(evaluator);
        return NULL;
    }
    return evaluator;
}

static void raise_flag(Evaluator *evaluator, bool *flag, pthread_cond_t *condition) {
    pthread_mutex_lock(&evaluator->lock);
    *flag = true;
    pthread_cond_signal(condition);
    pthread_mutex_unlock(&evaluator->lock);
}

void evaluator_drain(Evaluator *evaluator) {
    raise_flag(evaluator, &evaluator->draining, &evaluator->has_work);
    thread_join(&evaluator->worker);
    raise_flag(evaluator, &evaluator->drained, &evaluator->has_news);
    thread_join(&evaluator->notifier);
}

void evaluator_destroy(Evaluator *evaluator) {
    if (!evaluator)
        return;
    evaluator_drain(evaluator);
    cache_destroy(evaluator->cache);
    scheduler_clear(&evaluator->scheduler);
    pthread_cond_destroy(&evaluator->has_work);
    pthread_cond_destroy(&evaluator->has_news);
    pthread_mutex_destroy(&evaluator->lock);
    for (int i = 0; i < COUNT_OF(evaluator->batches); i++) {
        free(evaluator->batches[i].evaluations);
        free(evaluator->batches[i].slots);
        free(evaluator->batches[i].waits_ns);
    }
    free(evaluator);
}

/* A sample must be drawn afresh for each position, so it is neither cached nor merged. */
static bool is_shareable(const Evaluator *evaluator, const Job *job) {
    return evaluator->cache && !(job->wanted & ~record_repeatable_results(job->model->graph));
}

/* Under the lock. Each model has its own bound, so that a flood on one cannot take the others' room. */
static bool check_queue(Evaluator *evaluator, const Job *job, bool shareable, Error *error) {
    int64_t queued = scheduler_count_interactive(&evaluator->scheduler, job->model->name);
    int64_t room = evaluator->options.max_queue - queued;
    int64_t needed = job->entry_count;
    for (int64_t i = 0; shareable && needed > room && i < job->entry_count; i++)
        if (cache_find(evaluator->cache, &job->entries[i].evaluation->key))
            needed--;
    if (needed <= room)
        return true;
    return error_set(error, ERROR_QUEUE_FULL,
                     "the queue of %s holds %" PRId64 " positions of %" PRId64
                     "; retry shortly, or raise --max-queue",
                     job->model->name, queued, evaluator->options.max_queue);
}

/* Under the lock. */
static bool admit(Evaluator *evaluator, const Job *job, bool shareable, Error *error) {
    if (!scheduler_reserve(&evaluator->scheduler))
        return error_no_memory(error);
    if (evaluator->draining)
        return error_set(error, ERROR_DRAINING, "the server is shutting down; retry on another replica");
    if (job->options.priority == PRIORITY_SEARCH)
        return true;
    return check_queue(evaluator, job, shareable, error);
}

/* Under the lock. Returns whether an equal evaluation took the place of the entry's own. */
static bool share_or_cache(Evaluator *evaluator, const Job *job, JobEntry *entry) {
    Evaluation *equal = cache_find(evaluator->cache, &entry->evaluation->key);
    if (!equal) {
        cache_add(evaluator->cache, entry->evaluation);
        return false;
    }
    evaluation_release(entry->evaluation);
    entry->evaluation = evaluation_retain(equal);
    if (equal->queue)
        scheduler_promote(job, equal);
    return true;
}

/* Under the lock. */
static void enqueue(Evaluator *evaluator, Job *job, bool shareable, int64_t now_ns) {
    int64_t reused = 0;
    for (int64_t i = 0; i < job->entry_count; i++) {
        JobEntry *entry = &job->entries[i];
        bool is_reused = false;
        if (shareable)
            is_reused = share_or_cache(evaluator, job, entry);
        if (is_reused)
            reused++;
        else
            scheduler_add(&evaluator->scheduler, job, entry->evaluation, now_ns);
        if (!entry->evaluation->done)
            waiters_add(job, entry);
    }
    if (job->unfinished > 0)
        scheduler_note_job(&evaluator->scheduler, job, now_ns);
    evaluator->counts.reused += reused;
    const EvaluatorObserver *observer = &evaluator->options.observer;
    if (reused > 0 && observer->on_reuse)
        observer->on_reuse(observer->context, job->model, reused);
}

/* For a job that is all there is in the scheduler. It goes by the model's latest batch, and counts on no
 * saving for having fewer positions. A model that has a GPU to go to never runs in place. */
static bool is_short(const Evaluator *evaluator, const Job *job, int64_t now_ns) {
    const Model *model = job->model;
    const Pace *pace = &model->pace;
    const JobOptions *options = &job->options;
    int64_t count = evaluator->scheduler.count;
    bool was_timed = pace->batch_ns > 0 && !(job->wanted & ~pace->batch_results);
    if (!options->sender || model->placement || !was_timed)
        return false;
    if (count > min_i64(evaluator->options.max_batch, model->engine.memory.max_batch))
        return false;
    if (options->deadline_ns && options->deadline_ns <= now_ns + FAR_DEADLINE_NS)
        return false;
    int64_t allowed_ns = options->sender == evaluator->last_sender ? LONE_JOB_NS : HAND_OFF_NS;
    return max_i64(pace->batch_ns, pace->position_ns * count) <= allowed_ns;
}

/* What the caller does once it has let go of the lock. */
typedef struct {
    Submitted submitted;
    bool wakes_worker, runs_in_place;
} Acceptance;

/* Under the lock. */
static Acceptance accept_job(Evaluator *evaluator, Job *job, bool shareable) {
    int64_t now_ns = clock_now_ns();
    bool was_idle = evaluator->scheduler.count == 0 && evaluator->unfinished_batches == 0;
    enqueue(evaluator, job, shareable, now_ns);
    bool is_only_work = was_idle && evaluator->scheduler.count > 0;
    job->runs_in_place = is_only_work && is_short(evaluator, job, now_ns);
    evaluator->last_sender = job->options.sender;

    if (job->runs_in_place) {
        evaluator->batches[0].is_in_place = true;
        atomic_store(&evaluator->worth_waiting_until_ns, now_ns + 2 * (int64_t)HAND_OFF_NS);
        take_batch(evaluator, &evaluator->batches[0], scheduler_choose(&evaluator->scheduler));
        return (Acceptance){.submitted = SUBMIT_DONE, .runs_in_place = true};
    }
    if (job->unfinished == 0)
        return (Acceptance){.submitted = SUBMIT_DONE};
    if (job->options.deadline_ns) {
        waiters_watch_deadline(&evaluator->waiters, job);
        if (job->options.deadline_ns < evaluator->next_deadline_ns)
            pthread_cond_signal(&evaluator->has_news);
    }
    return (Acceptance){.submitted = SUBMIT_WAITING, .wakes_worker = is_only_work};
}

/* One job that is handed off makes the evaluator busy, and so sends those after it the same way. It is
 * cheaper to wait a moment for a batch in place to end. */
static void wait_for_batch_in_place(Evaluator *evaluator) {
    while (true) {
        int64_t until_ns = atomic_load(&evaluator->worth_waiting_until_ns);
        if (until_ns == 0 || clock_now_ns() >= until_ns)
            return;
        spin_once();
    }
}

Submitted evaluator_submit(Evaluator *evaluator, Job *job, const JobOptions *options, Error *error) {
    job->options = *options;
    job->failure = ERROR_NONE;
    job->unfinished = 0;
    bool shareable = is_shareable(evaluator, job);
    for (int64_t i = 0; shareable && i < job->entry_count; i++) {
        Evaluation *evaluation = job->entries[i].evaluation;
        evaluation->key = cache_key(&evaluator->secret, job->model, &evaluation->slot);
    }
    wait_for_batch_in_place(evaluator);

    Acceptance acceptance = {.submitted = SUBMIT_REFUSED};
    pthread_mutex_lock(&evaluator->lock);
    if (admit(evaluator, job, shareable, error))
        acceptance = accept_job(evaluator, job, shareable);
    pthread_mutex_unlock(&evaluator->lock);

    if (acceptance.wakes_worker)
        pthread_cond_signal(&evaluator->has_work);
    if (acceptance.runs_in_place)
        finish_batch(evaluator, &evaluator->batches[0]);
    return acceptance.submitted;
}

static void post(void *semaphore) {
    sem_post(semaphore);
}

bool evaluator_run(Evaluator *evaluator, Job *job, JobOptions options, Error *error) {
    sem_t done;
    sem_init(&done, 0, 0);
    options.on_done = post;
    options.context = &done;
    Submitted submitted = evaluator_submit(evaluator, job, &options, error);
    if (submitted == SUBMIT_WAITING)
        while (sem_wait(&done) != 0)
            continue; /* a signal interrupted it */
    sem_destroy(&done);
    if (submitted == SUBMIT_REFUSED)
        return false;
    return job_succeeded(job, error);
}

bool evaluator_is_healthy(Evaluator *evaluator, Error *error) {
    pthread_mutex_lock(&evaluator->lock);
    bool is_healthy = evaluator->failure.code == ERROR_NONE;
    if (!is_healthy)
        *error = evaluator->failure;
    pthread_mutex_unlock(&evaluator->lock);
    return is_healthy;
}

EvaluatorCounts evaluator_counts(Evaluator *evaluator) {
    pthread_mutex_lock(&evaluator->lock);
    EvaluatorCounts counts = evaluator->counts;
    counts.queued = evaluator->scheduler.count;
    counts.cache_bytes = evaluator->cache ? cache_bytes(evaluator->cache) : 0;
    pthread_mutex_unlock(&evaluator->lock);
    return counts;
}
