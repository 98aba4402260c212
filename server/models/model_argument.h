/* A model as the command line names it: PATH, or NAME=PATH. */
#pragma once

#include <limits.h>

typedef struct {
    char name[NAME_MAX + 1]; /* empty unless the argument gives one */
    const char *path;
} ModelArgument;

/* The path lasts as long as `text`. Whatever exists on the disk wins, so `epoch=3.onnx` can be a file, and
 * `connect4` is the built-in network only if nothing has that name. */
ModelArgument model_argument_read(const char *text);
