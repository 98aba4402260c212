#include "server/models/served_file.h"

#include "base/clock.h"
#include "base/integers.h"
#include "evaluator/placement.h"
#include "model/load/formats.h"
#include "model/load/loader.h"
#include "server/models/version_folders.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    QUIET_US = 200000,     /* a file that has not changed for this long is taken as written */
    PATIENCE_SECONDS = 30, /* for a file that keeps changing */
    POLLS_BEFORE_DROP = 5, /* a writer may delete a file just before it writes the next */
    MAX_RETRY_SECONDS = 32,
};

/* Forgets the last attempt, and watches the file alone. */
static bool start_watching(ServedFile *file) {
    Sources *sources = sources_create();
    Error unused;
    if (!sources || !sources_add_file(sources, file->path, &unused)) {
        sources_destroy(sources);
        return false;
    }
    sources_destroy(file->sources);
    file->sources = sources;
    file->attempted = false;
    return true;
}

static char *choose_name(const ServedFile *file, const ModelArgument *argument) {
    if (argument->name[0])
        return text_copy(argument->name);
    return file->folder ? version_folders_model_name(file->folder) : model_name_of(file->path);
}

static bool set_up(ServedFile *file, const ModelArgument *argument) {
    snprintf(file->path, sizeof file->path, "%s", argument->path);
    file->version_number = version_folders_find_highest(argument->path, file->path);
    if (file->version_number > 0) {
        file->folder = strdup(argument->path);
        if (!file->folder)
            return false;
    }
    file->name = choose_name(file, argument);
    if (!file->name)
        return false;
    return start_watching(file);
}

ServedFile *served_file_create(const ModelArgument *argument) {
    ServedFile *file = calloc(1, sizeof *file);
    if (file && !set_up(file, argument)) {
        served_file_destroy(file);
        return NULL;
    }
    return file;
}

void served_file_destroy(ServedFile *file) {
    if (!file)
        return;
    sources_destroy(file->sources);
    free(file->folder);
    free(file->name);
    free(file);
}

/* With no version left, the path stays, and is missed. */
static void follow_highest_version(ServedFile *file) {
    if (!file->folder)
        return;
    char path[PATH_MAX];
    int64_t highest = version_folders_find_highest(file->folder, path);
    if (highest == 0 || strcmp(path, file->path) == 0)
        return;
    memcpy(file->path, path, sizeof path);
    file->version_number = highest;
    file->attempted = false;
    (void)start_watching(file); /* without memory, the next attempt starts that */
}

bool served_file_exists(ServedFile *file) {
    follow_highest_version(file);
    return model_file_exists(file->path);
}

bool served_file_has_changed(const ServedFile *file) {
    return sources_stamp_now(file->sources) != sources_stamp_then(file->sources);
}

Model *served_file_read(ServedFile *file, const ModelOptions *options, Error *error) {
    Sources *sources = sources_create();
    char *name = strdup(file->name);
    if (!sources || !name) {
        sources_destroy(sources);
        free(name);
        (void)error_no_memory(error);
        return NULL;
    }
    sources_destroy(file->sources);
    file->sources = sources;
    file->attempted = true;

    Model *model = placement_load_model(file->path, options, sources, error);
    if (!model) {
        free(name);
        return NULL;
    }
    free(model->name);
    model->name = name;
    model->version_number = file->version_number;
    return model;
}

/* A parser that gets no memory blames its file, so the error's code alone does not tell. */
static bool is_shortage(const Error *error, int cause) {
    return error->code == ERROR_NO_MEMORY || cause == ENOMEM || cause == EMFILE || cause == ENFILE;
}

/* The wait starts at a second, and doubles. */
static void schedule_retry(ServedFile *file) {
    file->retry_seconds = clamp_i64(2 * file->retry_seconds, 1, MAX_RETRY_SECONDS);
    file->retry_ns = clock_now_ns() + file->retry_seconds * NS_PER_SECOND;
}

/* Weights that are half overwritten still load, and a quick load fits between two writes. */
static bool check_written(const ServedFile *file, Error *error) {
    if (!sources_may_be_half_written(file->sources))
        return true;
    usleep(QUIET_US);
    if (served_file_has_changed(file))
        return error_set(error, ERROR_BAD_MODEL,
                         "%s: is still being written; write it under another name, and rename it when it is "
                         "whole",
                         file->path);
    return true;
}

Model *served_file_load(ServedFile *file, const ModelOptions *options, Error *error) {
    follow_highest_version(file);
    errno = 0;
    Model *model = served_file_read(file, options, error);
    if (!model && is_shortage(error, errno)) {
        error->code = ERROR_NO_MEMORY;
        error_append(error, "; the server is short of memory or open files, and the file may be sound");
        schedule_retry(file);
        return NULL;
    }
    file->retry_seconds = 0;

    if (model && !check_written(file, error)) {
        model_release(model);
        return NULL;
    }
    return model;
}

/* Returns false if the files are still changing at that time. */
static bool wait_until_quiet(const ServedFile *file, int64_t give_up_ns) {
    uint64_t stamp = sources_stamp_then(file->sources);
    while (clock_now_ns() < give_up_ns) {
        usleep(QUIET_US);
        uint64_t before = stamp;
        stamp = sources_stamp_now(file->sources);
        if (stamp == before)
            return true;
    }
    return false;
}

Model *served_file_load_when_written(ServedFile *file, const ModelOptions *options, Error *error) {
    int64_t give_up_ns = clock_now_ns() + (int64_t)PATIENCE_SECONDS * NS_PER_SECOND;
    Model *model = NULL;
    while (!model) {
        if (!wait_until_quiet(file, give_up_ns))
            return NULL;
        if (!served_file_has_changed(file))
            return NULL;
        model = served_file_load(file, options, error);
    }
    return model;
}

PollVerdict served_file_poll(ServedFile *file) {
    if (!served_file_exists(file)) {
        file->polls_missing++;
        return file->polls_missing < POLLS_BEFORE_DROP ? POLL_WAIT : POLL_DROP;
    }
    file->polls_missing = 0;
    if (file->is_unloaded)
        return POLL_WAIT;

    uint64_t stamp = sources_stamp_now(file->sources);
    bool is_quiet = stamp == file->polled_stamp;
    file->polled_stamp = stamp;
    if (!is_quiet)
        return POLL_WAIT;

    bool is_new = !file->attempted || stamp != sources_stamp_then(file->sources);
    bool is_retry_due = file->retry_seconds > 0 && clock_now_ns() >= file->retry_ns;
    return is_new || is_retry_due ? POLL_LOAD : POLL_WAIT;
}
