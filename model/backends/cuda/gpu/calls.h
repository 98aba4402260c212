/* What the GPU backend does with a context: checked driver calls, memory, launches and libraries.
 * A thread calls context_enter first. */
#pragma once

#include "model/backends/cuda/gpu/library.h"
#include "model/backends/cuda/gpu/watchdog.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct Context {
    Driver driver;
    CUdevice device;
    CUcontext handle;
    Watchdog watchdog; /* set up once there is a handle */
    CUmodule module;
    CUmodule experiments[EXPERIMENT_COUNT]; /* see modules.h */
    CUfunction functions[KERNEL_COUNT];
    _Atomic int max_shared_bytes; /* for a block of an experimental kernel */
    int multiprocessors, compute_major, driver_cuda;
    int64_t max_bytes;
    _Atomic int64_t allocated_bytes;

    /* Held to capture a graph, to use a library, and to free, which would disturb a capture. */
    pthread_mutex_t setup_lock;
    void *libraries[LIBRARY_COUNT];

    atomic_flag is_losing;
    atomic_bool is_lost; /* publishes `loss` */
    Finding loss;
    /* Lost to a kernel that did not end. Nothing can be freed then, since freeing waits for it. */
    atomic_bool is_hung;
} Context;

/* The error is ERROR_NO_MEMORY for a full device. One that poisons the context marks it lost. */
bool context_check(Context *context, const char *call, CUresult result, Error *error);

/* These use the caller's `context` and `error`. The second is for cleaning up. */
#define CUDA(name, ...) context_check(context, #name, context->driver.name(__VA_ARGS__), error)
#define CUDA_QUIETLY(name, ...)                                                                              \
    (void)context_check(context, #name, context->driver.name(__VA_ARGS__), &(Error){0})

bool context_enter(Context *context, Error *error);

/* Waits for a stream's work. If that outlasts --gpu-timeout, the context is hung. */
bool context_wait(Context *context, CUstream stream, Error *error);

typedef struct {
    CUdeviceptr address;
    int64_t bytes;
} DeviceMemory;

/* Within --gpu-memory-mb. Freeing accepts what was never allocated. */
bool context_allocate(Context *context, int64_t bytes, DeviceMemory *memory, Error *error);
void context_free(Context *context, DeviceMemory *memory);
void context_free_pinned(Context *context, void *pinned);

typedef struct {
    int64_t blocks_x, blocks_y, threads, shared_bytes;
} LaunchShape;

bool context_launch(Context *context, KernelId kernel, LaunchShape shape, const void *params, CUstream stream,
                    Error *error);

/* Chooses nothing: `kernel` is one of the conv_ kernels. */
bool context_launch_conv(Context *context, KernelId kernel, const ConvParams *params, CUstream stream,
                         Error *error);

/* NULL if the build lacked its headers. After context_examine_library has passed it, its state is
 * in `libraries`. */
const Library *library_of(LibraryKind kind);
