/* Modules and launches. The fatbin is searched as the driver would, and then the host's build of the
 * same source runs in its place. */
#include "tests/gpu/stand_in/simt.h"
#include "tests/gpu/stand_in/state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLOW_MICROSECONDS = 100000, MAX_MODULES = 64 };

enum { MAX_PARAMETER_BYTES = 4096, DEFAULT_SHARED_BYTES = 48 << 10, MAX_GRID_Y = 65535, MAX_KERNELS = 128 };

struct CUfunc_st {
    const HostKernel *kernel;
    int max_shared_bytes;
};

struct CUmod_st {
    struct CUfunc_st functions[MAX_KERNELS];
};

typedef struct {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
} FatbinHeader;

typedef struct {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t bytes;
    uint32_t other[3], architecture;
} FatbinEntry;

/* Machine code runs on later GPUs of its major version, and PTX on any later one. */
static bool has_image(const FatbinHeader *fatbin, unsigned architecture) {
    enum { PTX = 1 };
    REQUIRE((uintptr_t)fatbin % 8 == 0 && fatbin->magic == 0xba55ed50, "the module is no fatbin");
    const char *next = (const char *)fatbin + fatbin->header_bytes;
    for (const char *end = next + fatbin->bytes; next < end;) {
        FatbinEntry entry;
        memcpy(&entry, next, sizeof entry);
        if (entry.architecture <= architecture &&
            (entry.kind == PTX || entry.architecture / 10 == architecture / 10))
            return true;
        next += entry.header_bytes + entry.bytes;
    }
    return false;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    static struct CUmod_st modules[MAX_MODULES]; /* used in turn, and never freed, so that a late use shows */
    static int loads;
    ENTER("cuModuleLoadData", NEEDS_CONTEXT);
    if (!has_image(image, (unsigned)stand_in_setting("architecture", 80)))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = &modules[loads % MAX_MODULES];
    loads++;
    for (int i = 0; host_kernels[i].name; i++)
        (*module)->functions[i] = (struct CUfunc_st){&host_kernels[i], DEFAULT_SHARED_BYTES};
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    ENTER("cuModuleUnload", NEEDS_CONTEXT);
    streams_block_if_hung();
    *hmod = (struct CUmod_st){0};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    ENTER("cuModuleGetFunction", NEEDS_CONTEXT);
    for (CUfunction function = hmod->functions; function->kernel; function++)
        if (strcmp(function->kernel->name, name) == 0) {
            *hfunc = function;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    ENTER("cuFuncSetAttribute", NEEDS_CONTEXT);
    REQUIRE(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "attribute %d is not modelled",
            attrib);
    REQUIRE(value <= device_max_shared_bytes(), "%d bytes of shared memory is more than this GPU has", value);
    if (stand_in_names("refuse", hfunc->kernel->name))
        return CUDA_ERROR_INVALID_VALUE;
    hfunc->max_shared_bytes = value;
    return CUDA_SUCCESS;
}

typedef struct {
    SimtLaunch launch;
    _Alignas(16) char params[MAX_PARAMETER_BYTES];
} QueuedLaunch;

static void run_launch(const void *data) {
    const SimtLaunch *launch = data;
    const char *name = launch->kernel->name;
    if (stand_in_names("hang", name)) {
        streams_hang();
        return;
    }
    bool spoils = stand_in_names("garbage", name);
    if (stand_in_names("slow", name))
        usleep(SLOW_MICROSECONDS);
    if (spoils)
        memory_remember();
    simt_run(launch, (const char *)data + offsetof(QueuedLaunch, params));
    if (spoils)
        memory_spoil_changes();
    memory_check_guards(name);
    stand_in_note_run(name);
}

static unsigned latest_positions;

unsigned module_latest_positions(void) {
    return latest_positions;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                        CUstream hStream, void **kernelParams, void **extra) {
    ENTER("cuLaunchKernel", NEEDS_CONTEXT);
    const HostKernel *kernel = f->kernel;
    REQUIRE(kernel, "a kernel's module was unloaded");
    REQUIRE(gridDimZ == 1 && blockDimY == 1 && blockDimZ == 1 && !extra, "this launch is not modelled");
    REQUIRE(gridDimX >= 1 && gridDimX <= INT32_MAX && gridDimY >= 1 && gridDimY <= MAX_GRID_Y,
            "%s has a grid of %u by %u", kernel->name, gridDimX, gridDimY);
    REQUIRE(blockDimX >= 1 && blockDimX <= kernel->max_threads, "%s has %u threads", kernel->name, blockDimX);
    REQUIRE(sharedMemBytes <= (unsigned)f->max_shared_bytes, "%s asks for too much shared memory",
            kernel->name);
    REQUIRE(kernel->parameter_bytes <= MAX_PARAMETER_BYTES, "%s has more than 4 KB of parameters",
            kernel->name);
    if (stand_in_names("refuse_launch", kernel->name))
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    latest_positions = gridDimY;
    QueuedLaunch queued = {.launch = {kernel, gridDimX, gridDimY, blockDimX, sharedMemBytes}};
    memcpy(queued.params, kernelParams[0], kernel->parameter_bytes);
    stand_in_enqueue(hStream, run_launch, &queued, offsetof(QueuedLaunch, params) + kernel->parameter_bytes);
    return CUDA_SUCCESS;
}
