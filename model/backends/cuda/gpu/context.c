/* Opening the device, where every failure becomes a finding. */
#include "model/backends/cuda/gpu/context.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/text.h"
#include "model/backends/cuda/gpu/calls.h"

#include <stddef.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_SECONDS = 60 };

static bool passes(const Context *context, const char *call, CUresult result, GpuReport *report) {
    if (result != CUDA_SUCCESS)
        driver_explain(&context->driver, call, result, report);
    return result == CUDA_SUCCESS;
}
#define TRY(name, ...) passes(context, #name, context->driver.name(__VA_ARGS__), report)

static bool describe_device(const Context *context, int index, GpuReport *report) {
    DeviceReport *described = &report->devices[index];
    described->free_bytes = -1;
    CUdevice device = 0;
    if (!TRY(cuDeviceGet, &device, index))
        return false;
    if (!TRY(cuDeviceGetName, described->name, sizeof described->name, device))
        return false;
    text_make_printable(described->name);

    if (!TRY(cuDeviceGetAttribute, &described->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
        return false;
    if (!TRY(cuDeviceGetAttribute, &described->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
        return false;
    if (!TRY(cuDeviceGetAttribute, &described->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
             device))
        return false;

    size_t total_bytes = 0;
    if (!TRY(cuDeviceTotalMem, &total_bytes, device))
        return false;
    described->total_bytes = (int64_t)total_bytes;
    return true;
}

/* For a device other than ours, whose troubles are no finding. */
static void ask_free_memory(const Driver *driver, int index, DeviceReport *described) {
    CUdevice device = 0;
    CUcontext handle = NULL;
    if (driver->cuDeviceGet(&device, index) != CUDA_SUCCESS)
        return;
    if (driver->cuDevicePrimaryCtxRetain(&handle, device) != CUDA_SUCCESS)
        return;

    if (driver->cuCtxSetCurrent(handle) == CUDA_SUCCESS) {
        size_t free_bytes = 0;
        size_t total_bytes = 0;
        if (driver->cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS)
            described->free_bytes = (int64_t)free_bytes;
    }
    driver->cuCtxSetCurrent(NULL);
    driver->cuDevicePrimaryCtxRelease(device);
}

static bool find_devices(const Context *context, const GpuOptions *options, GpuReport *report) {
    int count = 0;
    if (!TRY(cuInit, 0))
        return false;
    if (!TRY(cuDeviceGetCount, &count))
        return false;
    if (count == 0)
        return passes(context, "cuInit", CUDA_ERROR_NO_DEVICE, report);

    for (int i = 0; i < count && i < REPORT_MAX_DEVICES; i++) {
        report->device_count++;
        if (!describe_device(context, i, report))
            return false;
        if (options->surveys && i != options->device)
            ask_free_memory(&context->driver, i, &report->devices[i]);
    }
    if (options->device >= count)
        return finding_set(&report->finding, FINDING_NO_DEVICE,
                           "--device is %d, but the visible GPUs are 0 to %d; choose one of those%s",
                           options->device, count - 1,
                           getenv("CUDA_VISIBLE_DEVICES") ? ", which count within CUDA_VISIBLE_DEVICES" : "");
    return true;
}

static bool retain_context(Context *context, const GpuOptions *options, GpuReport *report) {
    CUcontext handle = NULL;
    if (!TRY(cuDeviceGet, &context->device, report->device))
        return false;
    if (!TRY(cuDevicePrimaryCtxRetain, &handle, context->device))
        return false;
    context->handle = handle;
    int64_t timeout_ns =
        options->timeout_ns ? options->timeout_ns : (int64_t)DEFAULT_TIMEOUT_SECONDS * NS_PER_SECOND;
    watchdog_init(&context->watchdog, &context->driver, handle, timeout_ns);

    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (!TRY(cuCtxSetCurrent, handle))
        return false;
    if (!TRY(cuMemGetInfo, &free_bytes, &total_bytes))
        return false;
    report->devices[report->device].free_bytes = (int64_t)free_bytes;
    return true;
}

static bool load_kernels(Context *context, GpuReport *report) {
    CUmodule module = NULL;
    if (!TRY(cuModuleLoadData, &module, cuda_fatbin))
        return false;
    context->module = module;

    for (KernelId id = 0; id < (KernelId)STANDARD_KERNEL_COUNT; id++) {
        const KernelInfo *kernel = &cuda_kernels[id];
        if (!TRY(cuModuleGetFunction, &context->functions[id], module, kernel->name))
            return false;
        if (kernel->shared_bytes == 0)
            continue;
        if (!TRY(cuFuncSetAttribute, context->functions[id], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 kernel->shared_bytes))
            return false;
    }
    return true;
}

enum { TRIAL_COUNT = 100 };

/* The same on the host and on the device. */
typedef struct {
    Axes axes;
    RedoFlag flag;
    float in[TRIAL_COUNT], out[TRIAL_COUNT];
} Trial;

static bool wait_for_trial(Context *context, CUstream stream, GpuReport *report) {
    CallOutcome outcome =
        watchdog_call(&context->watchdog, (BlockingCall){BLOCKING_SYNCHRONIZE, .stream = stream});
    if (!outcome.timed_out)
        return passes(context, outcome.call, outcome.result, report);
    context->is_hung = true;
    return finding_set(&report->finding, FINDING_FAILED,
                       "the test kernel hung on GPU %d for more than the %g seconds of --gpu-timeout; check "
                       "`nvidia-smi`, and `dmesg` for Xid lines",
                       report->device, (double)context->watchdog.timeout_ns / NS_PER_SECOND);
}

static bool square_on_device(Context *context, CUstream stream, CUdeviceptr memory, Trial *trial,
                             GpuReport *report) {
    DeviceTensor in = {.data = memory + offsetof(Trial, in)};
    ElementwiseParams params = {.tensors = {{.data = memory + offsetof(Trial, out)}, in, in},
                                .axes = memory,
                                .flags = memory + offsetof(Trial, flag)};
    if (!TRY(cuMemcpyHtoDAsync, memory, trial, sizeof *trial, stream))
        return false;
    if (!TRY(cuLaunchKernel, context->functions[KERNEL_affine], 1, 1, 1, CUDA_BLOCK, 1, 1, 0, stream,
             (void *[]){&params}, NULL))
        return false;

    /* A copy to memory that is not pinned would wait for the kernel itself, with no deadline. */
    if (!wait_for_trial(context, stream, report))
        return false;
    if (!TRY(cuMemcpyDtoHAsync, trial, memory, sizeof *trial, stream))
        return false;
    return wait_for_trial(context, stream, report);
}

static bool run_trial(Context *context, CUstream stream, CUdeviceptr memory, GpuReport *report) {
    Trial trial = {.axes = {1, TRIAL_COUNT, {{TRIAL_COUNT, {1, 1, 1}}}}};
    for (int i = 0; i < TRIAL_COUNT; i++)
        trial.in[i] = (float)i + 2;
    if (!square_on_device(context, stream, memory, &trial, report)) {
        context_wait(context, stream, &(Error){0}); /* a copy may still be using `trial` */
        return false;
    }

    report->has_launched = true;
    for (int i = 0; i < TRIAL_COUNT; i++)
        if (trial.out[i] != (float)((i + 2) * (i + 2)))
            return finding_set(
                &report->finding, FINDING_WRONG_RESULTS,
                "GPU %d gave %g for %d squared; undo any overclocking, and check `nvidia-smi -q -d ECC`",
                report->device, trial.out[i], i + 2);
    return true;
}

static bool try_launch_on(Context *context, CUstream stream, GpuReport *report) {
    CUdeviceptr memory = 0;
    if (!TRY(cuMemAlloc, &memory, sizeof(Trial)))
        return false;
    if (run_trial(context, stream, memory, report))
        return TRY(cuMemFree, memory);
    if (!context->is_hung)
        context->driver.cuMemFree(memory);
    return false;
}

static bool try_launch(Context *context, GpuReport *report) {
    CUstream stream = NULL;
    if (!TRY(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
        return false;
    if (try_launch_on(context, stream, report))
        return TRY(cuStreamDestroy, stream);
    if (!context->is_hung)
        context->driver.cuStreamDestroy(stream);
    return false;
}

static bool start(Context *context, const GpuOptions *options, GpuReport *report) {
    if (!driver_load(&context->driver, report))
        return false;
    if (!find_devices(context, options, report))
        return false;
    if (!retain_context(context, options, report))
        return false;
    if (!load_kernels(context, report))
        return false;
    return try_launch(context, report);
}

Context *context_open(const GpuOptions *options, GpuReport *report) {
    Context *context = calloc(1, sizeof *context);
    if (!context) {
        finding_format(&report->finding, FINDING_FULL, "the host is out of memory");
        return NULL;
    }
    pthread_mutex_init(&context->setup_lock, NULL);
    context->max_bytes = options->max_bytes;
    if (!start(context, options, report)) {
        context_close(context);
        return NULL;
    }

    const DeviceReport *device = &report->devices[report->device];
    context->driver_cuda = report->driver_cuda;
    context->compute_major = device->major;
    context->multiprocessors = (int)max_i64(1, device->multiprocessors);
    return context;
}

static void release_context(Context *context) {
    const Driver *driver = &context->driver;
    watchdog_clear(&context->watchdog);
    CUresult entered = driver->cuCtxSetCurrent(context->handle);
    for (LibraryKind kind = 0; kind < LIBRARY_COUNT; kind++)
        if (context->libraries[kind])
            library_of(kind)->close(context->libraries[kind]);
    if (entered == CUDA_SUCCESS && context->module)
        driver->cuModuleUnload(context->module);
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++)
        if (entered == CUDA_SUCCESS && context->experiments[experiment])
            driver->cuModuleUnload(context->experiments[experiment]);

    /* cuBLAS and cuDNN retain the context too, so our release alone would not free its memory. */
    if (context->is_lost)
        driver->cuDevicePrimaryCtxReset(context->device);
    driver->cuDevicePrimaryCtxRelease(context->device);
}

void context_close(Context *context) {
    /* A hung one is left to the end of the process: a thread is still in the driver on its behalf. */
    if (!context || context->is_hung)
        return;
    if (context->handle)
        release_context(context);
    pthread_mutex_destroy(&context->setup_lock);
    free(context);
}

bool context_is_lost(Context *context, Finding *finding) {
    bool is_lost = context->is_lost;
    if (is_lost && finding)
        *finding = context->loss;
    return is_lost;
}

int64_t context_allocated_bytes(Context *context) {
    return context->allocated_bytes;
}

void context_examine_library(Context *context, LibraryKind kind, LibraryReport *report) {
    const Library *library = library_of(kind);
    Error error;
    *report = (LibraryReport){0};
    if (!library) {
        finding_format(
            &report->finding, FINDING_LIBRARY_MISSING,
            "this build was made without the headers of %s; to use it, install them and build again",
            library_name(kind));
    } else if (!context) {
        library->examine(0, report);
    } else if (!context_enter(context, &error)) {
        finding_format(&report->finding, FINDING_FAILED, "%.900s", error.message);
    } else {
        pthread_mutex_lock(&context->setup_lock);
        if (context->libraries[kind])
            library->examine(context->driver_cuda, report);
        else
            context->libraries[kind] = library->open(context->driver_cuda, report);
        pthread_mutex_unlock(&context->setup_lock);
    }
}
