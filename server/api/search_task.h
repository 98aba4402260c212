/* Takes all the searches of one request forward together, a job at a time. Like a search, it never waits:
 * its owner gathers, has the job computed, and absorbs, until it is finished. */
#pragma once

#include "server/api/search_request.h"

typedef struct {
    SearchRequest request;
    const SearchLimits *limits;
    TreeMemory *memory;
    int64_t start_ns;
    Job *job;
    int64_t unfinished;
    int64_t next;                    /* the entry at which the next gather begins */
    int64_t visits, cut_short_count; /* of the searches that are finished */
    const char *stop_reason;
} SearchTask;

/* For a task whose request has been parsed, and which is otherwise zero. The limits and the memory must
 * outlast it. Clear it even after a failure. */
bool search_task_start(SearchTask *task, const SearchLimits *limits, TreeMemory *memory, int64_t start_ns,
                       Error *error);
void search_task_clear(SearchTask *task);

/* Fills `job`, perhaps with nothing. */
bool search_task_gather(SearchTask *task, Error *error);

/* What to submit it with. */
JobOptions search_task_job_options(const SearchTask *task);

/* For a job that is done. */
bool search_task_absorb(SearchTask *task, Error *error);

/* Of all its searches so far. */
int64_t search_task_visits(const SearchTask *task);

/* Each search ends as soon as it has a move, and gives the reason as its `cut_short`. */
void search_task_stop(SearchTask *task, const char *reason);

static inline bool search_task_is_finished(const SearchTask *task) {
    return task->unfinished == 0;
}
