#include "server/models/model_files.h"

#include "evaluator/placement.h"
#include "server/log.h"
#include "server/models/model_list.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

struct ModelFiles {
    ModelList list;
    const ModelOptions *options;
    Registry *registry;
    Metrics *metrics;
};

ModelFiles *model_files_create(char *const *paths, int path_count, const ModelOptions *options,
                               Registry *registry, Metrics *metrics) {
    ModelFiles *files = malloc(sizeof *files);
    if (!files)
        return NULL;
    *files = (ModelFiles){.options = options, .registry = registry, .metrics = metrics};
    if (!model_list_start(&files->list, paths, path_count)) {
        model_files_destroy(files);
        return NULL;
    }
    return files;
}

void model_files_destroy(ModelFiles *files) {
    if (!files)
        return;
    model_list_clear(&files->list);
    free(files);
}

static void report_shape_changes(ModelFiles *files, const Model *model, ShapeChanges *changes) {
    Error unused;
    Model *replaced = registry_find(files->registry, model->name, &unused);
    if (!replaced)
        return;
    shape_changes_describe(replaced, model, changes);
    model_release(replaced);
    if (changes->text[0])
        log_warning("%s changed its shapes, so its clients may have to: %s", model->name, changes->text);
}

/* Records the outcome of a load: it takes the reference to `model`, or with none the cause in `error`. */
static bool publish(ModelFiles *files, const ServedFile *file, Model *model, ShapeChanges *changes,
                    Error *error) {
    malloc_trim(0); /* the parsed file's memory, which the allocator would keep */
    metrics_tally(files->metrics, file->name, model ? TALLY_LOADS : TALLY_FAILED_LOADS, 1);
    changes->text[0] = '\0';
    if (!model) {
        registry_put_failure(files->registry, file->name, error->message);
        return false;
    }

    log_loaded(model);
    report_shape_changes(files, model, changes);
    if (!registry_put(files->registry, model))
        return error_no_memory(error);
    return true;
}

static bool load_first(ModelFiles *files, ServedFile *file, Error *error) {
    Model *model = served_file_load(file, files->options, error);
    if (!model && served_file_has_changed(file))
        model = served_file_load_when_written(file, files->options, error);
    ShapeChanges none;
    return publish(files, file, model, &none, error);
}

bool model_files_load_all(ModelFiles *files, Error *error) {
    if (!model_list_scan(&files->list, error))
        return false;
    for (ServedFile *file = files->list.first; file; file = file->next) {
        if (load_first(files, file, error))
            continue;
        if (file->is_named)
            return false;
        log_warning("skipped %s", error->message);
    }
    return true;
}

static ServedFile *find_file(ModelFiles *files, const char *name, Error *error) {
    if (!*model_list_link(&files->list, name))
        model_list_scan(&files->list, error);
    ServedFile *file = *model_list_link(&files->list, name);
    if (!file)
        error_format(error, ERROR_NO_MODEL,
                     "there is no model \"%.100s\", and no such file in the served folders", name);
    return file;
}

bool model_files_reload(ModelFiles *files, const char *name, char version[VERSION_LENGTH + 1],
                        ShapeChanges *changes, Error *error) {
    ServedFile *file = find_file(files, name, error);
    if (!file)
        return false;
    file->is_unloaded = false;

    Model *model = served_file_load(file, files->options, error);
    if (!model)
        model = served_file_load_when_written(file, files->options, error);
    if (model)
        memcpy(version, model->version, sizeof model->version);
    else
        log_warning("not reloaded: %s", error->message);
    return publish(files, file, model, changes, error);
}

bool model_files_unload(ModelFiles *files, const char *name, Error *error) {
    ServedFile *file = find_file(files, name, error);
    if (!file)
        return false;
    file->is_unloaded = true;
    registry_unload(files->registry, name);
    malloc_trim(0);
    log_info("unloaded %s", name);
    return true;
}

/* Takes the file out of the list, so that `*link` is then the next. */
static void drop(ModelFiles *files, ServedFile **link) {
    ServedFile *file = *link;
    log_info("dropped %s, since %s is gone", file->name, file->path);
    registry_remove(files->registry, file->name);
    metrics_forget(files->metrics, file->name);
    *link = file->next;
    served_file_destroy(file);
}

static void drop_those_that_left_folders(ModelFiles *files) {
    ServedFile **link = &files->list.first;
    while (*link) {
        if ((*link)->is_named || served_file_exists(*link))
            link = &(*link)->next;
        else
            drop(files, link);
    }
}

void model_files_list_names(ModelFiles *files) {
    Error ignored; /* a second file of one name is passed over */
    model_list_scan(&files->list, &ignored);

    ServedFile **link = &files->list.first;
    while (*link) {
        ServedFile *file = *link;
        if (!registry_serves(files->registry, file->name) && !file->is_named && !served_file_exists(file)) {
            drop(files, link);
            continue;
        }
        registry_put_name(files->registry, file->name);
        link = &file->next;
    }
}

void model_files_reload_all(ModelFiles *files, const atomic_bool *cancelled) {
    Error error;
    drop_those_that_left_folders(files);
    if (!model_list_scan(&files->list, &error))
        log_warning("%s", error.message);

    for (ServedFile *file = files->list.first; file && !*cancelled; file = file->next) {
        if (file->is_unloaded)
            continue;
        char version[VERSION_LENGTH + 1];
        ShapeChanges changes;
        model_files_reload(files, file->name, version, &changes, &error); /* it logs its outcome */
    }
}

static void load_polled(ModelFiles *files, ServedFile *file) {
    Error error;
    ShapeChanges changes;
    Model *model = served_file_load(file, files->options, &error);
    if (!publish(files, file, model, &changes, &error))
        log_warning("not loaded: %s", error.message);
}

void model_files_poll(ModelFiles *files) {
    Error ignored; /* a second file of one name is passed over */
    model_list_scan(&files->list, &ignored);

    ServedFile **link = &files->list.first;
    while (*link) {
        PollVerdict verdict = served_file_poll(*link);
        if (verdict == POLL_LOAD)
            load_polled(files, *link);
        if (verdict == POLL_DROP)
            drop(files, link);
        else
            link = &(*link)->next;
    }
}
