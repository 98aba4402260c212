#include "base/integers.h"
#include "model/backends/cuda/gpu/library.h"
#include "model/backends/cuda/gpu/shared_library.h"

#include <cublas_v2.h>
#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_MAJOR = 12, HOPPER_COMPUTE_MAJOR = 9, BUILT_MAJOR = CUDA_VERSION / 1000 };

#define FUNCTIONS(X)                                                                                         \
    X(cublasGetProperty)                                                                                     \
    X(cublasGetStatusName)                                                                                   \
    X(cublasCreate_v2)                                                                                       \
    X(cublasDestroy_v2)                                                                                      \
    X(cublasSetStream_v2)                                                                                    \
    X(cublasSetWorkspace_v2)                                                                                 \
    X(cublasGemmEx)

#define MEMBER(name) __typeof__(name) *(name);
typedef struct {
    FUNCTIONS(MEMBER)
    cublasHandle_t handle;
} Cublas;

static bool refuse(LibraryReport *report, const char *how, const char *detail) {
    return finding_set(&report->finding, FINDING_LIBRARY_WRONG,
                       "%s is cuBLAS %s, which %s%s; put cuBLAS %d first in LD_LIBRARY_PATH", report->path,
                       report->version, how, detail, BUILT_MAJOR);
}

/* These calls are the same in 12 and 13. 11 is looked for only to name it. */
static bool find(Cublas *cublas, int driver_cuda, LibraryReport *report) {
    static const int majors[] = {BUILT_MAJOR, 12, 13, 11};
    void *library = NULL;
    for (int i = 0; !library && i < COUNT_OF(majors); i++) {
        char name[32];
        snprintf(name, sizeof name, "libcublas.so.%d", majors[i]);
        library = shared_library_open(name, report->path);
    }
    if (!library)
        return finding_set(
            &report->finding, FINDING_LIBRARY_MISSING,
            "libcublas.so.%d is not found, so our own kernels do the large matrix products; to "
            "use it, install cuBLAS %d, or add its folder to LD_LIBRARY_PATH",
            BUILT_MAJOR, BUILT_MAJOR);

#define ROW(name) {#name, offsetof(Cublas, name)},
    static const Symbol symbols[] = { FUNCTIONS(ROW) };
    const char *missing = shared_library_resolve(library, symbols, COUNT_OF(symbols), cublas);
    int parts[3] = {0};
    for (int i = 0; cublas->cublasGetProperty && i < COUNT_OF(parts); i++)
        cublas->cublasGetProperty((libraryPropertyType)(MAJOR_VERSION + i), &parts[i]);
    snprintf(report->version, sizeof report->version, "%d.%d.%d", parts[0], parts[1], parts[2]);

    if (missing)
        return refuse(report, "lacks ", missing);
    if (parts[0] < OLDEST_MAJOR)
        return refuse(report, "is too old", "");
    if (driver_cuda && parts[0] > driver_cuda / 1000)
        return refuse(report, "needs a newer driver", "");
    return true;
}

static void examine_cublas(int driver_cuda, LibraryReport *report) {
    Cublas unused = {0};
    find(&unused, driver_cuda, report);
}

static void *open_cublas(int driver_cuda, LibraryReport *report) {
    Cublas *cublas = calloc(1, sizeof *cublas);
    if (!cublas) {
        finding_format(&report->finding, FINDING_FULL, "the host is out of memory");
        return NULL;
    }
    if (!find(cublas, driver_cuda, report)) {
        free(cublas);
        return NULL;
    }

    cublasStatus_t status = cublas->cublasCreate_v2(&cublas->handle);
    if (status == CUBLAS_STATUS_SUCCESS)
        return cublas;
    finding_format(&report->finding,
                   status == CUBLAS_STATUS_ALLOC_FAILED ? FINDING_FULL : FINDING_LIBRARY_WRONG,
                   "cublasCreate failed with %s; free some GPU memory, or check that %s suits this GPU",
                   cublas->cublasGetStatusName(status), report->path);
    free(cublas);
    return NULL;
}

static bool check(const Cublas *cublas, const char *call, cublasStatus_t status, Error *error) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return true;
    return error_set(error, ERROR_BACKEND, "%s failed with %s", call, cublas->cublasGetStatusName(status));
}

static cudaDataType type_of(Storage storage) {
    return storage == STORAGE_F16 ? CUDA_R_16F : CUDA_R_32F;
}

/* cuBLAS is column-major, so it is asked for the transpose: weights times input. */
static bool multiply(void *state, const LibraryCall *call, Error *error) {
    const Cublas *cublas = state;
    const ConvParams *conv = call->conv;
    cublasStatus_t status = cublas->cublasSetStream_v2(cublas->handle, call->stream);
    if (!check(cublas, "cublasSetStream", status, error))
        return false;

    /* Setting the stream forgets the workspace. */
    status = cublas->cublasSetWorkspace_v2(cublas->handle, device_pointer(call->workspace),
                                           (size_t)call->workspace_bytes);
    if (!check(cublas, "cublasSetWorkspace", status, error))
        return false;

    cudaDataType type = type_of(call->storage);
    status = cublas->cublasGemmEx(cublas->handle, CUBLAS_OP_T, CUBLAS_OP_N, conv->out_channels, conv->rows,
                                  conv->in_channels, &(float){1}, device_pointer(conv->weights), type,
                                  conv->in_channels, device_pointer(conv->in), type, conv->in_channels,
                                  &(float){0}, device_pointer(conv->out.data), type_of(conv->out.storage),
                                  conv->out_channels, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    return check(cublas, "cublasGemmEx", status, error);
}

static void close_cublas(void *state) {
    Cublas *cublas = state;
    cublas->cublasDestroy_v2(cublas->handle);
    free(cublas);
}

/* The sizes that cuBLAS's manual recommends. With less, it passes over its fastest kernels. */
static int64_t workspace_bytes(int compute_major) {
    return compute_major >= HOPPER_COMPUTE_MAJOR ? 32 << 20 : 4 << 20;
}

const Library library_cublas = {workspace_bytes, examine_cublas, open_cublas, multiply, close_cublas};
