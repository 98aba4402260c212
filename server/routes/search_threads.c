#include "server/routes/search_threads.h"

#include "base/threads.h"

#include <inttypes.h>
#include <stdlib.h>

struct SearchThreads {
    Evaluator *evaluator;
    SearchLimits limits;
    TreeMemory memory;

    pthread_mutex_t lock;
    pthread_cond_t has_work;
    SearchRun *first_ready, *last_ready;
    int64_t runs, searches; /* that have started and not ended */
    bool is_draining;

    int count;
    Thread threads[];
};

/* Under the lock. */
static void push_ready(SearchThreads *threads, SearchRun *run) {
    run->next = NULL;
    if (threads->first_ready)
        threads->last_ready->next = run;
    else
        threads->first_ready = run;
    threads->last_ready = run;
}

/* Under the lock. Returns NULL once a drain has left nothing to do. */
static SearchRun *await_ready(SearchThreads *threads) {
    while (!threads->first_ready && (threads->runs > 0 || !threads->is_draining))
        pthread_cond_wait(&threads->has_work, &threads->lock);
    SearchRun *run = threads->first_ready;
    if (run)
        threads->first_ready = run->next;
    return run;
}

static void note_job_done(void *context) {
    SearchRun *run = context;
    SearchThreads *threads = run->threads;
    pthread_mutex_lock(&threads->lock);
    push_ready(threads, run);
    pthread_cond_signal(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);
}

typedef enum { RUN_READY, RUN_WAITING, RUN_FINISHED, RUN_FAILED } Progress;

/* A run that is left waiting may at once belong to another thread. */
static Progress step(Evaluator *evaluator, SearchRun *run, Error *error) {
    SearchTask *task = &run->task;
    if (run->has_submitted && !search_task_absorb(task, error))
        return RUN_FAILED;
    if (search_task_is_finished(task))
        return RUN_FINISHED;
    run->on_step(run);
    if (!search_task_gather(task, error))
        return RUN_FAILED;

    JobOptions options = search_task_job_options(task);
    options.on_done = note_job_done;
    options.context = run;
    run->has_submitted = true;
    Submitted submitted = evaluator_submit(evaluator, task->job, &options, error);
    if (submitted == SUBMIT_REFUSED)
        return RUN_FAILED;
    return submitted == SUBMIT_DONE ? RUN_READY : RUN_WAITING;
}

/* Its places are free before its client hears of the end, so that the client's next request finds them. */
static void end_run(SearchThreads *threads, SearchRun *run, const Error *error) {
    pthread_mutex_lock(&threads->lock);
    threads->searches -= run->task.request.envelope.count;
    threads->runs--;
    if (threads->is_draining)
        pthread_cond_broadcast(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);
    run->on_end(run, error);
}

static void *work(void *argument) {
    SearchThreads *threads = argument;
    pthread_mutex_lock(&threads->lock);
    for (SearchRun *run = await_ready(threads); run; run = await_ready(threads)) {
        if (threads->is_draining)
            search_task_stop(&run->task, "shutdown");
        pthread_mutex_unlock(&threads->lock);

        Error error;
        Progress outcome = step(threads->evaluator, run, &error);
        if (outcome == RUN_FINISHED)
            end_run(threads, run, NULL);
        else if (outcome == RUN_FAILED)
            end_run(threads, run, &error);

        pthread_mutex_lock(&threads->lock);
        /* No other thread is woken, so a lone search stays on this one. */
        if (outcome == RUN_READY)
            push_ready(threads, run);
    }
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

SearchThreads *search_threads_create(int count, Evaluator *evaluator, const SearchLimits *limits) {
    SearchThreads *threads = calloc(1, sizeof *threads + (size_t)count * sizeof(Thread));
    if (!threads)
        return NULL;
    threads->evaluator = evaluator;
    threads->limits = *limits;
    threads->memory.limit_bytes = limits->max_tree_mb << 20;
    threads->count = count;
    pthread_mutex_init(&threads->lock, NULL);
    condition_init(&threads->has_work);
    for (int i = 0; i < count; i++) {
        if (!thread_start(&threads->threads[i], work, threads)) {
            search_threads_destroy(threads);
            return NULL;
        }
    }
    return threads;
}

void search_threads_drain(SearchThreads *threads) {
    pthread_mutex_lock(&threads->lock);
    threads->is_draining = true;
    pthread_cond_broadcast(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);
    for (int i = 0; i < threads->count; i++)
        thread_join(&threads->threads[i]);
}

void search_threads_destroy(SearchThreads *threads) {
    if (!threads)
        return;
    search_threads_drain(threads);
    pthread_cond_destroy(&threads->has_work);
    pthread_mutex_destroy(&threads->lock);
    free(threads);
}

/* Under the lock. */
static bool admit(const SearchThreads *threads, int64_t count, Error *error) {
    if (threads->is_draining)
        return error_set(error, ERROR_DRAINING, "the server is shutting down; retry on another replica");
    if (threads->searches + count > threads->limits.max_searches)
        return error_set(error, ERROR_QUEUE_FULL,
                         "%" PRId64 " searches of %" PRId64
                         " are under way; retry shortly, or raise --max-searches",
                         threads->searches, threads->limits.max_searches);
    if (threads->memory.used_bytes >= threads->memory.limit_bytes)
        return error_set(error, ERROR_NO_MEMORY, "search trees fill --max-tree-mb %" PRId64 "; retry shortly",
                         threads->limits.max_tree_mb);
    return true;
}

bool search_threads_start(SearchThreads *threads, SearchRun *run, int64_t start_ns, Error *error) {
    if (!search_task_start(&run->task, &threads->limits, &threads->memory, start_ns, error))
        return false;
    run->threads = threads;
    int64_t count = run->task.request.envelope.count;

    pthread_mutex_lock(&threads->lock);
    bool is_admitted = admit(threads, count, error);
    if (is_admitted) {
        threads->runs++;
        threads->searches += count;
        push_ready(threads, run);
        pthread_cond_signal(&threads->has_work);
    }
    pthread_mutex_unlock(&threads->lock);
    return is_admitted;
}

SearchCounts search_threads_counts(SearchThreads *threads) {
    pthread_mutex_lock(&threads->lock);
    SearchCounts counts = {threads->searches, threads->memory.used_bytes};
    pthread_mutex_unlock(&threads->lock);
    return counts;
}
