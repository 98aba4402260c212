#include "tests/gpu/device_fixture.h"

#include "model/backends/cuda/gpu/context.h"

enum { MAX_UPLOADS = 16 };

static Error failure;
static DeviceMemory uploads[MAX_UPLOADS];
static int upload_count;

Context *context;
CUstream stream;
Error *const error = &failure;

void open_device(void) {
    static GpuReport report;
    const char *device = getenv("BOARDEVAL_DEVICE");
    report.device = device ? (int)strtol(device, NULL, 10) : 0;
    context = context_open(&(GpuOptions){.device = report.device}, &report);
    cr_assert(context, "%s", report.finding.reason);
    MUST(CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
}

void close_device(void) {
    MUST(CUDA(cuStreamDestroy, stream));
    context_close(context);
}

uint64_t upload(const void *data, int64_t bytes) {
    cr_assert(upload_count < MAX_UPLOADS, "a test has too many uploads");
    DeviceMemory *memory = &uploads[upload_count++];
    MUST(context_allocate(context, bytes, memory, error));
    overwrite(memory->address, data, bytes);
    return memory->address;
}

void free_uploads(void) {
    for (int i = 0; i < upload_count; i++)
        context_free(context, &uploads[i]);
    upload_count = 0;
}

void overwrite(uint64_t address, const void *data, int64_t bytes) {
    MUST(CUDA(cuMemcpyHtoDAsync, address, data, (size_t)bytes, stream));
    MUST(CUDA(cuStreamSynchronize, stream));
}

void download(void *data, uint64_t address, int64_t bytes) {
    MUST(CUDA(cuMemcpyDtoHAsync, data, address, (size_t)bytes, stream));
    MUST(CUDA(cuStreamSynchronize, stream));
}
