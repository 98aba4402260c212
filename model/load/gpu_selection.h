/* Chooses a model's GPU backend and precision: the fastest that agrees with the CPU. */
#pragma once

#include "model/backends/cuda/kernel_choice.h"
#include "model/model.h"
#include "model/probes.h"

typedef struct {
    Engine engine;
    KernelReport kernels;
    double check_error;
    Error step_down; /* why a way that might be faster was passed over; its message is empty if none was */
} GpuChoice;

/* Leaves the CPU engine alone. The error is ERROR_NO_MEMORY if waiting may cure it. */
bool gpu_selection_choose(const Model *model, const ModelOptions *options, const Probes *baseline,
                          GpuChoice *choice, Error *error);
