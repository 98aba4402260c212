/* All that was learnt about the GPU while opening it. CUDA versions are 1000 * major + 10 * minor. */
#pragma once

#include "model/backends/cuda/gpu/finding.h"

#include <stdint.h>

enum { REPORT_MAX_DEVICES = 32, REPORT_PATH_BYTES = 512 };

typedef struct {
    char name[128];
    int major, minor, multiprocessors;
    int64_t total_bytes;
    int64_t free_bytes; /* or -1 if it was not or could not be asked */
} DeviceReport;

typedef enum { LIBRARY_CUBLAS, LIBRARY_CUDNN, LIBRARY_COUNT, NO_LIBRARY = LIBRARY_COUNT } LibraryKind;

typedef struct {
    char path[REPORT_PATH_BYTES], version[32]; /* empty if it was not found */
    Finding finding;
} LibraryReport;

typedef struct {
    Finding finding;
    Machine machine;
    char driver_path[REPORT_PATH_BYTES];
    int driver_cuda, built_cuda;     /* or 0 */
    const char *built_architectures; /* "75 80 ...", or NULL */
    int device_count, device;
    DeviceReport devices[REPORT_MAX_DEVICES];
    bool has_launched; /* a kernel ran; the finding says whether it gave the right numbers */
} GpuReport;

static inline const char *library_name(LibraryKind kind) {
    return kind == LIBRARY_CUBLAS ? "cuBLAS" : "cuDNN";
}
