/* From a network's files to a checked model, ready to compute on the CPU. */
#pragma once

#include "model/model.h"

/* Reads the file, its manifest and its external data, and records them in `sources`, even if it
 * fails. The error names the file. */
Model *model_load(const char *path, const ModelOptions *options, Sources *sources, Error *error);

/* Builds a model that has a recipe again, for another board. */
Model *model_load_size(const Model *model, BoardSize size, Error *error);

/* The file's name without its format's suffix. The caller frees it. */
char *model_name_of(const char *path);

/* Whether the file is on the disk or built in. */
bool model_file_exists(const char *path);
