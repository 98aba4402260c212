/* One served file: loading it without catching its writer halfway, and when to load it again. */
#pragma once

#include "model/model.h"
#include "server/models/model_argument.h"

typedef struct ServedFile {
    char *name;
    char path[PATH_MAX];
    char *folder;           /* of versions, the highest of which `path` follows; or NULL */
    int64_t version_number; /* that version, or 0 */
    bool is_unloaded;       /* on request, so it loads again only on request */
    bool is_named;          /* on the command line, not found in a folder */
    struct ServedFile *next;

    Sources *sources; /* of the last attempt, or of the file alone before the first */
    bool attempted;
    int64_t retry_seconds; /* 0 unless the last attempt failed for want of memory or descriptors */
    int64_t retry_ns;      /* when that wait is over */
    uint64_t polled_stamp;
    int polls_missing;
} ServedFile;

/* For a file, or a folder of versions. NULL without memory. */
ServedFile *served_file_create(const ModelArgument *argument);
void served_file_destroy(ServedFile *file);

/* Whether it is still there, in any version. */
bool served_file_exists(ServedFile *file);

/* Loads it as it is, with no regard for writers. */
Model *served_file_read(ServedFile *file, const ModelOptions *options, Error *error);

/* One attempt. A failure that the machine caused, and not the file, is ERROR_NO_MEMORY. */
Model *served_file_load(ServedFile *file, const ModelOptions *options, Error *error);

/* Whether the files are no longer what the last attempt read. */
bool served_file_has_changed(const ServedFile *file);

/* After a failed attempt: tries again for as long as the files are being written, within reason. */
Model *served_file_load_when_written(ServedFile *file, const ModelOptions *options, Error *error);

typedef enum { POLL_WAIT, POLL_LOAD, POLL_DROP } PollVerdict;

/* A change counts once it has stayed the same since the last call. */
PollVerdict served_file_poll(ServedFile *file);
