/* The model files under the served paths, and how they get into the registry.
 * One thread at a time may use them. */
#pragma once

#include "server/metrics.h"
#include "server/models/registry.h"
#include "server/models/shape_changes.h"

typedef struct ModelFiles ModelFiles;

/* All arguments are borrowed until it is destroyed. */
ModelFiles *model_files_create(char *const *paths, int path_count, const ModelOptions *options,
                               Registry *registry, Metrics *metrics);
void model_files_destroy(ModelFiles *files);

/* The first load. A bad file that was named fails it; one in a folder is logged and passed over. */
bool model_files_load_all(ModelFiles *files, Error *error);

/* Reads one model's files again. On failure the old version keeps serving. */
bool model_files_reload(ModelFiles *files, const char *name, char version[VERSION_LENGTH + 1],
                        ShapeChanges *changes, Error *error);

/* The same for every model that was not unloaded, with files that are new in a folder and without those that
 * have left it. */
void model_files_reload_all(ModelFiles *files, const atomic_bool *cancelled);

/* It stays unloaded until it is reloaded by name. Requests that have begun keep their model. */
bool model_files_unload(ModelFiles *files, const char *name, Error *error);

/* Tells the registry of every model that could be loaded now, and loads none. */
void model_files_list_names(ModelFiles *files);

/* Loads, reloads and drops what has changed and has then stayed the same since the last call, and
 * retries what failed for want of memory or descriptors.
 * Polling, unlike inotify, also sees network file systems and swapped symbolic links. */
void model_files_poll(ModelFiles *files);
