/* A GPU engine with experimental kernels, for timing. Once for each process. */
#pragma once

#include "model/backends/cuda/gpu/calls.h"
#include "model/load/gpu_selection.h"

/* `name` is one experiment, to force wherever it matches the CPU, or "tuned" for what is fastest of all.
 * Stop the choice's engine even after a failure. */
bool experiment_start(Context *context, const Model *model, ModelOptions options, const char *name,
                      GpuChoice *choice, Error *error);
