#include "server/models/model_list.h"

#include "model/load/formats.h"
#include "server/log.h"
#include "server/models/version_folders.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool model_list_start(ModelList *list, char *const *arguments, int count) {
    *list = (ModelList){.arguments = calloc((size_t)count, sizeof(ModelArgument)), .argument_count = count};
    if (!list->arguments)
        return false;
    for (int i = 0; i < count; i++)
        list->arguments[i] = model_argument_read(arguments[i]);
    return true;
}

void model_list_clear(ModelList *list) {
    while (list->first) {
        ServedFile *file = list->first;
        list->first = file->next;
        served_file_destroy(file);
    }
    free(list->arguments);
}

ServedFile **model_list_link(ModelList *list, const char *name) {
    ServedFile **link = &list->first;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static const char *place_of(const ServedFile *file) {
    return file->folder ? file->folder : file->path;
}

/* Of what is found in folders, ONNX files win a clash of names, and any file wins over a folder of versions.
 */
static bool gives_way(const ServedFile *found, const ServedFile *known) {
    if (found->is_named || known->folder)
        return false;
    return found->folder || (format_is_onnx(known->path) && !format_is_onnx(found->path));
}

typedef enum { FOUND_IN_FOLDER, NAMED } Origin;

static bool add_model(ModelList *list, const ModelArgument *argument, Origin origin, Error *error) {
    ServedFile *file = served_file_create(argument);
    if (!file)
        return error_no_memory(error);
    file->is_named = origin == NAMED;
    ServedFile **link = model_list_link(list, file->name);
    const ServedFile *known = *link;
    if (!known) {
        *link = file;
        return true;
    }

    bool clashes = strcmp(place_of(known), place_of(file)) != 0 && !gives_way(file, known);
    if (clashes)
        error_format(error, ERROR_BAD_MODEL,
                     "%s and %s would both be the model \"%s\"; rename one, or serve it as NAME=PATH",
                     place_of(known), place_of(file), known->name);
    served_file_destroy(file);
    return !clashes;
}

/* Hidden names are left to editors, and to writers that rename a file once it is whole. */
static int may_be_model(const struct dirent *entry) {
    return entry->d_name[0] != '.' && (entry->d_type != DT_REG || format_is_known(entry->d_name));
}

/* In the order in which they win a clash of names. */
typedef enum { ONNX_FILE, OTHER_FILE, PERHAPS_FOLDER } EntryKind;

static EntryKind kind_of(const struct dirent *entry) {
    if (!format_is_known(entry->d_name))
        return PERHAPS_FOLDER;
    return format_is_onnx(entry->d_name) ? ONNX_FILE : OTHER_FILE;
}

static int compare_entries(const struct dirent **a, const struct dirent **b) {
    if (kind_of(*a) != kind_of(*b))
        return kind_of(*a) < kind_of(*b) ? -1 : 1;
    return alphasort(a, b);
}

static bool has_versions(const char *folder) {
    char unused[PATH_MAX];
    return version_folders_find_highest(folder, unused) > 0;
}

static void warn_if_meant_for_triton(const char *folder) {
    char path[PATH_MAX + sizeof "/config.pbtxt"];
    snprintf(path, sizeof path, "%s/config.pbtxt", folder);
    if (file_exists(path))
        log_warning("skipped %s, which has a config.pbtxt but no VERSION/model.onnx", folder);
}

static bool add_entry(ModelList *list, const char *folder, const struct dirent *entry, Error *error) {
    const char *separator = text_ends_with_any_case(folder, "/") ? "" : "/";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", folder, separator, entry->d_name);
    if (kind_of(entry) != PERHAPS_FOLDER || has_versions(path))
        return add_model(list, &(ModelArgument){.path = path}, FOUND_IN_FOLDER, error);
    if (!list->scanned)
        warn_if_meant_for_triton(path);
    return true;
}

/* A folder that has versions, and no model's file beside them, is itself one model. */
static bool add_folder(ModelList *list, const ModelArgument *folder, Error *error) {
    struct dirent **entries = NULL;
    int count = scandir(folder->path, &entries, may_be_model, compare_entries);
    if (count < 0)
        return error_set(error, ERROR_BAD_MODEL, "%s: cannot be read: %s", folder->path, strerror(errno));

    bool ok = true;
    bool has_files = count > 0 && kind_of(entries[0]) != PERHAPS_FOLDER;
    if (!has_files && has_versions(folder->path))
        ok = add_model(list, folder, NAMED, error);
    for (int i = 0; i < count; i++) {
        if (!add_entry(list, folder->path, entries[i], error))
            ok = false;
        free(entries[i]);
    }
    free(entries);
    return ok;
}

/* A missing path is added only the first time, so that its load fails and says why. */
static bool add_argument(ModelList *list, const ModelArgument *argument, Error *error) {
    struct stat status;
    bool exists = stat(argument->path, &status) == 0;
    if (!exists && list->scanned)
        return true;
    if (!exists || !S_ISDIR(status.st_mode))
        return add_model(list, argument, NAMED, error);

    if (!argument->name[0])
        return add_folder(list, argument, error);
    if (!has_versions(argument->path))
        return error_set(error, ERROR_BAD_MODEL,
                         "%s is a folder with no VERSION/model.onnx, and %s= names one model; name its file",
                         argument->path, argument->name);
    return add_model(list, argument, NAMED, error);
}

bool model_list_scan(ModelList *list, Error *error) {
    bool ok = true;
    for (int i = 0; i < list->argument_count; i++)
        if (!add_argument(list, &list->arguments[i], error))
            ok = false;
    list->scanned = true;
    return ok;
}
