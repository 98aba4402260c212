/* Finding functions, devices and the primary context. */
#include "model/backends/cuda/gpu/driver.h"
#include "tests/gpu/stand_in/simt.h"
#include "tests/gpu/stand_in/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 8, CONTEXT_MB = 100, L2_BYTES = 1 << 20 };

struct CUctx_st {
    int retained;
    bool is_held_by_library;
};

static struct CUctx_st contexts[MAX_DEVICES];
static _Thread_local CUcontext current;
static bool is_initialised;

bool device_is_initialised(void) {
    return is_initialised;
}

bool device_context_is_current(void) {
    return current && current->retained > 0;
}

/* As in CUDA, the list ends at its first entry that is no device. */
static int count_devices(void) {
    long present = stand_in_setting("devices", 1);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible)
        return (int)present;
    for (int count = 0;; count++) {
        char *end = NULL;
        long index = strtol(visible, &end, 10);
        if (end == visible || index < 0 || index >= present)
            return count;
        visible = *end == ',' ? end + 1 : end;
    }
}

CUresult cuDriverGetVersion(int *driverVersion) {
    ENTER("cuDriverGetVersion", NEEDS_NOTHING);
    *driverVersion = (int)stand_in_setting("cuda", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
#define NAME(code)                                                                                           \
    case code: *pStr = #code; return CUDA_SUCCESS
    ENTER("cuGetErrorName", NEEDS_NOTHING);
    switch (error) {
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_LAUNCH_FAILED);
        NAME(CUDA_ERROR_UNKNOWN);
    default: *pStr = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuInit(unsigned Flags) {
    ENTER("cuInit", NEEDS_NOTHING);
    REQUIRE(Flags == 0, "cuInit's flags must be 0");
    is_initialised = count_devices() > 0;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER("cuDeviceGetCount", NEEDS_INIT);
    *count = count_devices();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER("cuDeviceGet", NEEDS_INIT);
    REQUIRE(ordinal >= 0 && ordinal < count_devices() && ordinal < MAX_DEVICES, "there is no device %d",
            ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    ENTER("cuDeviceGetName", NEEDS_INIT);
    const char *brand = stand_in_text("name");
    snprintf(name, (size_t)len, "%s %d", brand ? brand : "Stand-in", dev);
    return CUDA_SUCCESS;
}

/* Turing's, A100's, H100's, and that of the GeForce cards since Ampere. */
int device_max_shared_bytes(void) {
    long architecture = stand_in_setting("architecture", 80);
    if (architecture < 80)
        return 64 << 10;
    if (architecture == 80)
        return 163 << 10;
    return architecture == 90 || architecture == 100 ? SIMT_MAX_SHARED_BYTES : 99 << 10;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    (void)dev;
    ENTER("cuDeviceGetAttribute", NEEDS_INIT);
    int architecture = (int)stand_in_setting("architecture", 80);
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = architecture % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *pi = (int)stand_in_setting("multiprocessors", 4); break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *pi = device_max_shared_bytes(); break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *pi = L2_BYTES; break;
    default: stand_in_violation("attribute %d is not modelled", attrib);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    (void)dev;
    ENTER("cuDeviceTotalMem", NEEDS_INIT);
    *bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ENTER("cuDevicePrimaryCtxRetain", NEEDS_INIT);
    if (stand_in_setting("exclusive", 0))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    if (memory_free_bytes() < (size_t)stand_in_setting("context_mb", CONTEXT_MB) << 20)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pctx = &contexts[dev];
    contexts[dev].retained++;
    return CUDA_SUCCESS;
}

void stand_in_hold_context(void) {
    current->is_held_by_library = true;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    ENTER("cuDevicePrimaryCtxRelease", NEEDS_INIT);
    REQUIRE(contexts[dev].retained > 0, "a context was released too often");
    contexts[dev].retained--;
    if (contexts[dev].retained > 0)
        return CUDA_SUCCESS;
    streams_block_if_hung();
    streams_release_all();
    memory_release_all();
    stand_in_log(contexts[dev].is_held_by_library ? "kept" : "freed", "context");
    return CUDA_SUCCESS;
}

/* The context stays retained, but loses all that it held. */
CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
    ENTER("cuDevicePrimaryCtxReset", NEEDS_INIT);
    streams_block_if_hung();
    streams_release_all();
    memory_release_all();
    contexts[dev].is_held_by_library = false;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    ENTER("cuCtxSetCurrent", NEEDS_INIT);
    REQUIRE(!ctx || ctx->retained > 0, "a released context was made current");
    current = ctx;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus) {
    ENTER("cuGetProcAddress", NEEDS_NOTHING);
    REQUIRE(flags <= CU_GET_PROC_ADDRESS_LEGACY_STREAM && !symbolStatus, "this search is not modelled");
    if (cudaVersion > stand_in_setting("cuda", CUDA_VERSION))
        return CUDA_ERROR_INVALID_VALUE;
    *pfn = NULL;
    /* The conversion checks the server's PFN_ type against the function's prototype in cuda.h. */
#define OFFER(name, version)                                                                                 \
    if (strcmp(symbol, #name) == 0 && cudaVersion >= (version))                                              \
        *pfn = (void *)(PFN_##name##_v##version){name};
    DRIVER_FUNCTIONS(OFFER)
    DRIVER_RECOVERY_FUNCTIONS(OFFER)
    OFFER(cuStreamQuery, 2000)
    OFFER(cuEventQuery, 2000)
    OFFER(cuEventSynchronize, 2000)
    return CUDA_SUCCESS;
}
