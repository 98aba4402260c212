/* A few threads that advance all of the server's searches.
 *
 * A thread takes a request whose job is done, absorbs it, gathers the next, submits that, and turns to
 * another request. It never waits for a job, so the leaves of many requests meet in the evaluator's batches.
 */
#pragma once

#include "server/api/search_task.h"

typedef struct SearchThreads SearchThreads;
typedef struct SearchRun SearchRun;

/* It begins the caller's own struct. Its functions are called on the search threads, one at a time. */
struct SearchRun {
    SearchTask task;
    void (*on_step)(SearchRun *run); /* before each gather */
    /* The last call. `error` is NULL if the task is finished. */
    void (*on_end)(SearchRun *run, const Error *error);

    /* The threads' own. */
    SearchThreads *threads;
    SearchRun *next;
    bool has_submitted;
};

/* Returns NULL without memory or threads. */
SearchThreads *search_threads_create(int count, Evaluator *evaluator, const SearchLimits *limits);

/* Refuses new requests, has the others answer with what they have, and returns when all have ended. The
 * evaluator must still be at work. */
void search_threads_drain(SearchThreads *threads);
void search_threads_destroy(SearchThreads *threads);

/* For a run whose request has been parsed. Unless it is refused it will have its `on_end`, perhaps before
 * this returns. */
bool search_threads_start(SearchThreads *threads, SearchRun *run, int64_t start_ns, Error *error);

typedef struct {
    int64_t searches, tree_bytes;
} SearchCounts;
SearchCounts search_threads_counts(SearchThreads *threads);
