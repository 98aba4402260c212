/* The thread that reloads models, on request and as their files change, so that no HTTP thread
 * and no batch waits for a load. */
#pragma once

#include "server/models/model_files.h"

typedef struct Reloader Reloader;
typedef struct Reload Reload;

typedef enum {
    RELOAD_MODEL,  /* reads the files of `name` */
    RELOAD_UNLOAD, /* stops serving `name` */
    RELOAD_NAMES,  /* has the registry list all that could be loaded */
    RELOAD_SIZE,   /* builds `model` for a board of another `size` */
} ReloadKind;

/* The caller fills the first part. */
struct Reload {
    ReloadKind kind;
    const char *name;
    Model *model; /* borrowed */
    BoardSize size;
    void (*on_done)(Reload *reload); /* called once, on the reloader's thread */
    void *context;

    Error error; /* its code is ERROR_NONE on success */
    char version[VERSION_LENGTH + 1];
    ShapeChanges shape_changes;
    Reload *next;
};

typedef enum { RELOAD_ON_REQUEST, RELOAD_ON_CHANGE_TOO } ReloadMode;

/* It has the model files to itself until it is stopped. */
Reloader *reloader_create(ModelFiles *files, ReloadMode mode);

/* Refuses new reloads, and returns when every accepted one has had its `on_done`. */
void reloader_stop(Reloader *reloader);
void reloader_destroy(Reloader *reloader);

/* Any thread may call these. */
bool reloader_is_busy(const Reloader *reloader);
bool reloader_submit(Reloader *reloader, Reload *reload, Error *error);
void reloader_reload_all(Reloader *reloader); /* it returns at once, and the log has the outcome */
