#include "server/models/reloader.h"

#include "base/clock.h"
#include "base/threads.h"
#include "evaluator/sizes.h"

#include <stdlib.h>

enum { POLL_NS = 200 * NS_PER_MS };

struct Reloader {
    ModelFiles *files;
    Thread thread;
    int64_t next_poll_ns; /* the thread's own; INT64_MAX is never */
    atomic_bool is_busy;

    pthread_mutex_t lock; /* for changing the rest */
    pthread_cond_t wake;
    Reload *waiting;
    bool wants_all;
    atomic_bool stopping;
};

typedef enum { TASK_NONE, TASK_RELOAD_ONE, TASK_RELOAD_ALL, TASK_POLL, TASK_STOP } Task;

/* Call it under the lock. */
static Task take_task(Reloader *reloader, Reload **reload) {
    if (reloader->waiting) {
        *reload = reloader->waiting;
        reloader->waiting = (*reload)->next;
        return TASK_RELOAD_ONE;
    }
    if (reloader->stopping)
        return TASK_STOP;
    if (reloader->wants_all) {
        reloader->wants_all = false;
        return TASK_RELOAD_ALL;
    }
    return clock_now_ns() >= reloader->next_poll_ns ? TASK_POLL : TASK_NONE;
}

static Task wait_for_task(Reloader *reloader, Reload **reload) {
    pthread_mutex_lock(&reloader->lock);
    Task task = take_task(reloader, reload);
    while (task == TASK_NONE) {
        condition_wait_until(&reloader->wake, &reloader->lock, reloader->next_poll_ns);
        task = take_task(reloader, reload);
    }
    pthread_mutex_unlock(&reloader->lock);
    return task;
}

static bool refuse_while_stopping(Error *error) {
    return error_set(error, ERROR_DRAINING, "the server is shutting down");
}

static bool load_size(Reload *reload) {
    Model *sized = sizes_load(reload->model, reload->size, &reload->error);
    if (!sized)
        return false;
    model_release(sized);
    return true;
}

static bool carry_out(Reloader *reloader, Reload *reload) {
    if (reloader->stopping)
        return refuse_while_stopping(&reload->error);
    switch (reload->kind) {
    case RELOAD_MODEL:
        return model_files_reload(reloader->files, reload->name, reload->version, &reload->shape_changes,
                                  &reload->error);
    case RELOAD_UNLOAD: return model_files_unload(reloader->files, reload->name, &reload->error);
    case RELOAD_SIZE: return load_size(reload);
    case RELOAD_NAMES: model_files_list_names(reloader->files); break;
    }
    return true;
}

static void reload_one(Reloader *reloader, Reload *reload) {
    if (carry_out(reloader, reload))
        reload->error.code = ERROR_NONE;
    reload->on_done(reload);
}

static void *run(void *argument) {
    Reloader *reloader = argument;
    for (;;) {
        Reload *reload = NULL;
        Task task = wait_for_task(reloader, &reload);
        if (task == TASK_STOP)
            return NULL;

        reloader->is_busy = true;
        if (task == TASK_RELOAD_ONE) {
            reload_one(reloader, reload);
        } else if (task == TASK_RELOAD_ALL) {
            model_files_reload_all(reloader->files, &reloader->stopping);
        } else {
            model_files_poll(reloader->files);
            reloader->next_poll_ns = clock_now_ns() + POLL_NS;
        }
        reloader->is_busy = false;
    }
}

Reloader *reloader_create(ModelFiles *files, ReloadMode mode) {
    Reloader *reloader = calloc(1, sizeof *reloader);
    if (!reloader)
        return NULL;
    reloader->files = files;
    reloader->next_poll_ns = mode == RELOAD_ON_CHANGE_TOO ? 0 : INT64_MAX;
    pthread_mutex_init(&reloader->lock, NULL);
    condition_init(&reloader->wake);

    if (!thread_start(&reloader->thread, run, reloader)) {
        reloader_destroy(reloader);
        return NULL;
    }
    return reloader;
}

void reloader_stop(Reloader *reloader) {
    pthread_mutex_lock(&reloader->lock);
    reloader->stopping = true;
    pthread_cond_signal(&reloader->wake);
    pthread_mutex_unlock(&reloader->lock);
    thread_join(&reloader->thread);
}

void reloader_destroy(Reloader *reloader) {
    if (!reloader)
        return;
    reloader_stop(reloader);
    pthread_cond_destroy(&reloader->wake);
    pthread_mutex_destroy(&reloader->lock);
    free(reloader);
}

bool reloader_is_busy(const Reloader *reloader) {
    return reloader->is_busy;
}

bool reloader_submit(Reloader *reloader, Reload *reload, Error *error) {
    pthread_mutex_lock(&reloader->lock);
    bool accepted = !reloader->stopping;
    if (accepted) {
        Reload **end = &reloader->waiting;
        while (*end)
            end = &(*end)->next;
        reload->next = NULL;
        *end = reload;
        pthread_cond_signal(&reloader->wake);
    }
    pthread_mutex_unlock(&reloader->lock);
    if (!accepted)
        return refuse_while_stopping(error);
    return true;
}

void reloader_reload_all(Reloader *reloader) {
    pthread_mutex_lock(&reloader->lock);
    reloader->wants_all = true;
    pthread_cond_signal(&reloader->wake);
    pthread_mutex_unlock(&reloader->lock);
}
