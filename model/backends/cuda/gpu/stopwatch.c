#include "model/backends/cuda/gpu/stopwatch.h"

bool stopwatch_open(Stopwatch *watch, Context *context, CUstream stream, Error *error) {
    *watch = (Stopwatch){.context = context, .stream = stream};
    if (!CUDA(cuEventCreate, &watch->start, CU_EVENT_DEFAULT))
        return false;
    return CUDA(cuEventCreate, &watch->end, CU_EVENT_DEFAULT);
}

void stopwatch_close(Stopwatch *watch) {
    Context *context = watch->context;
    if (watch->start)
        CUDA_QUIETLY(cuEventDestroy, watch->start);
    if (watch->end)
        CUDA_QUIETLY(cuEventDestroy, watch->end);
}

bool stopwatch_start(Stopwatch *watch, Error *error) {
    Context *context = watch->context;
    return CUDA(cuEventRecord, watch->start, watch->stream);
}

bool stopwatch_stop(Stopwatch *watch, double *ms, Error *error) {
    Context *context = watch->context;
    if (!CUDA(cuEventRecord, watch->end, watch->stream))
        return false;
    if (!context_wait(context, watch->stream, error))
        return false;
    float elapsed_ms = 0;
    if (!CUDA(cuEventElapsedTime, &elapsed_ms, watch->start, watch->end))
        return false;
    *ms = elapsed_ms;
    return true;
}
