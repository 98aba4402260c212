#include "server/api/search_task.h"

#include "base/clock.h"
#include "server/api/search_reply.h"

#include <inttypes.h>

/* A job takes no further search once it has this many of either, so that clocks are looked at often. */
enum { SEARCHES_PER_JOB = 64, LEAVES_PER_JOB = 256 };

bool search_task_start(SearchTask *task, const SearchLimits *limits, TreeMemory *memory, int64_t start_ns,
                       Error *error) {
    Model *model = task->request.envelope.model;
    task->limits = limits;
    task->memory = memory;
    task->start_ns = start_ns;
    task->unfinished = task->request.envelope.count;
    task->job = job_create(model, roles_head_results(&model->roles));
    if (!task->job)
        return error_no_memory(error);
    return true;
}

void search_task_clear(SearchTask *task) {
    job_destroy(task->job);
    search_request_clear(&task->request);
    *task = (SearchTask){0};
}

static bool start_search(const SearchTask *task, SearchEntry *entry, Error *error) {
    Model *model = task->request.envelope.model;
    entry->search = search_create(model, task->memory);
    if (!entry->search)
        return error_no_memory(error);

    SearchRoot root = {.state = entry->line.last};
    if (entry->is_narrowed)
        root.allowed = (MoveList){entry->position.moves, entry->position.move_count};
    if (model->graph->inputs.count > 1)
        root.tensors = entry->tensors;
    SearchOptions options = entry->settings.options;
    options.most_visits = task->limits->max_visits;
    if (entry->settings.time_ns > 0)
        options.deadline_ns = task->start_ns + entry->settings.time_ns;
    return search_start(entry->search, &root, &options, error);
}

/* What ends a search that has not reached its own end, or NULL. */
static const char *find_limit(const SearchTask *task) {
    if (task->stop_reason)
        return task->stop_reason;
    if ((double)(clock_now_ns() - task->start_ns) >= task->limits->max_search_seconds * NS_PER_SECOND)
        return "max-search-seconds";
    return NULL;
}

/* The result is written at once, so that the tree's memory is free for the other searches. */
static bool finish_if_due(SearchTask *task, SearchEntry *entry, Error *error) {
    if (!search_has_result(entry->search))
        return true;
    if (!search_is_finished(entry->search)) {
        entry->cut_short = find_limit(task);
        if (!entry->cut_short)
            return true;
    } else if (!search_has_met_its_goal(entry->search)) {
        bool is_at_most_visits = search_visits(entry->search) >= task->limits->max_visits;
        entry->cut_short = is_at_most_visits ? "max-visits" : "max-tree-mb";
    }

    if (!search_result_write(&task->request, entry, &entry->result, error))
        return false;
    task->visits += search_visits(entry->search);
    if (entry->cut_short)
        task->cut_short_count++;
    search_destroy(entry->search);
    entry->search = NULL;
    entry->is_finished = true;
    task->unfinished--;
    return true;
}

static bool gather_entry(SearchTask *task, SearchEntry *entry, Error *error) {
    if (!entry->search && !start_search(task, entry, error))
        return false;
    if (!finish_if_due(task, entry, error))
        return false;
    if (entry->is_finished)
        return true;
    entry->is_in_job = true;
    return search_gather(entry->search, task->job, error);
}

static bool blame(const SearchTask *task, int64_t index, Error *error) {
    if (task->request.envelope.is_list)
        error_prefix(error, "positions[%" PRId64 "]: ", index);
    return envelope_blame_position(&task->request.envelope, index, error);
}

/* Searches on the clock take turns. The others go in order, so that few trees exist at a time. */
bool search_task_gather(SearchTask *task, Error *error) {
    JobOptions options = search_task_job_options(task);
    if (options.deadline_ns && clock_now_ns() >= options.deadline_ns)
        return error_set(error, ERROR_TIMEOUT,
                         "timeout_ms passed before the search ended; time_ms asks for the best move so far");

    job_reset(task->job);
    int64_t count = task->request.envelope.count;
    int64_t first = task->next;
    int searches = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = (first + i) % count;
        SearchEntry *entry = &task->request.entries[index];
        if (entry->is_finished)
            continue;
        if (searches == SEARCHES_PER_JOB || task->job->query_count >= LEAVES_PER_JOB)
            break;
        searches++;
        if (entry->settings.time_ns > 0)
            task->next = (index + 1) % count;
        if (!gather_entry(task, entry, error))
            return blame(task, index, error);
    }
    return true;
}

JobOptions search_task_job_options(const SearchTask *task) {
    int64_t timeout_ns = task->request.envelope.timeout_ns;
    return (JobOptions){.priority = PRIORITY_SEARCH,
                        .deadline_ns = timeout_ns ? task->start_ns + timeout_ns : 0,
                        .sender = task};
}

bool search_task_absorb(SearchTask *task, Error *error) {
    if (!job_succeeded(task->job, error))
        return false;
    for (int64_t i = 0; i < task->request.envelope.count; i++) {
        SearchEntry *entry = &task->request.entries[i];
        if (!entry->is_in_job)
            continue;
        entry->is_in_job = false;
        if (!search_absorb(entry->search, task->job, error))
            return blame(task, i, error);
        if (!finish_if_due(task, entry, error))
            return false;
    }
    return true;
}

int64_t search_task_visits(const SearchTask *task) {
    int64_t visits = task->visits;
    for (int64_t i = 0; i < task->request.envelope.count; i++) {
        const Search *search = task->request.entries[i].search;
        if (search)
            visits += search_visits(search);
    }
    return visits;
}

void search_task_stop(SearchTask *task, const char *reason) {
    task->stop_reason = reason;
}
