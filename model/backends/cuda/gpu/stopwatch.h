/* The device's own time for what is queued on a stream between a start and a stop. */
#pragma once

#include "model/backends/cuda/gpu/calls.h"

typedef struct {
    Context *context;
    CUstream stream;
    CUevent start, end;
} Stopwatch;

/* Close it even after a failure. */
bool stopwatch_open(Stopwatch *watch, Context *context, CUstream stream, Error *error);
void stopwatch_close(Stopwatch *watch);

bool stopwatch_start(Stopwatch *watch, Error *error);

/* Waits for the stream. */
bool stopwatch_stop(Stopwatch *watch, double *ms, Error *error);
