/* A model's folder in a Triton repository, which holds VERSION/model.onnx for each version. */
#pragma once

#include <limits.h>
#include <stdint.h>

/* The highest version that has a model's file, whose path it gives. With none it returns 0, and leaves `path`
 * alone. */
int64_t version_folders_find_highest(const char *folder, char path[PATH_MAX]);

/* The name of the folder's model, or NULL without memory. The caller frees it. */
char *version_folders_model_name(const char *folder);
