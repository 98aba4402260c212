#include "server/models/version_folders.h"

#include "base/integers.h"
#include "base/text.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_VERSION_DIGITS = 18 }; /* so that it fits 63 bits */

/* 0 for what Triton passes over too: all but digits, and a leading zero. */
static int64_t version_named(const char *name) {
    size_t digits = strspn(name, "0123456789");
    if (name[digits] != '\0' || name[0] == '0' || digits > MAX_VERSION_DIGITS)
        return 0;
    return strtoll(name, NULL, 10);
}

static bool find_file(const char *folder, const char *version, char path[PATH_MAX]) {
    /* The second is Triton's place for a model with external data. */
    static const char *const names[] = {"model.onnx", "model.onnx/model.onnx", "model.pb.gz", "model.bin.gz",
                                        "model.txt.gz"};
    const char *separator = text_ends_with_any_case(folder, "/") ? "" : "/";
    for (int i = 0; i < COUNT_OF(names); i++) {
        char candidate[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%s%s%s/%s", folder, separator, version, names[i]);
        struct stat status;
        if (stat(candidate, &status) == 0 && S_ISREG(status.st_mode)) {
            memcpy(path, candidate, sizeof candidate);
            return true;
        }
    }
    return false;
}

int64_t version_folders_find_highest(const char *folder, char path[PATH_MAX]) {
    DIR *entries = opendir(folder);
    if (!entries)
        return 0;
    int64_t highest = 0;
    for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        int64_t version = version_named(entry->d_name);
        if (version > highest && find_file(folder, entry->d_name, path))
            highest = version;
    }
    closedir(entries);
    return highest;
}

char *version_folders_model_name(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    const char *name = basename(path);

    /* Only dots are resolved, since a symbolic link should give its own name. */
    bool is_dots = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    char resolved[PATH_MAX];
    if (is_dots && realpath(folder, resolved))
        name = basename(resolved);
    return text_copy(name);
}
