/* The GPU, as a build without nvcc sees it. */
#include "model/backends/backend.h"
#include "model/backends/cuda/gpu/context.h"
#include "model/backends/cuda/kernel_choice.h"

Context *context_open(const GpuOptions *options, GpuReport *report) {
    (void)options;
    finding_explain_no_build(&report->finding, &report->machine);
    return NULL;
}

void context_close(Context *context) {
    (void)context;
}

bool context_is_lost(Context *context, Finding *finding) {
    (void)context;
    (void)finding;
    return false;
}

int64_t context_allocated_bytes(Context *context) {
    (void)context;
    return 0;
}

void context_examine_library(Context *context, LibraryKind kind, LibraryReport *report) {
    (void)context;
    *report = (LibraryReport){0};
    finding_format(&report->finding, FINDING_NOT_BUILT, "this build cannot use %s", library_name(kind));
}

static bool supports(Error *why_not) {
    Machine machine;
    Finding finding;
    machine_read(&machine);
    finding_explain_no_build(&finding, &machine);
    return error_set(why_not, ERROR_BACKEND, "%s", finding.reason);
}

bool cuda_choose_kernels(const Engine *running, BucketCheck check, Error *setback, Error *error) {
    (void)running;
    (void)check;
    (void)setback;
    return supports(error);
}

void cuda_report_kernels(const Engine *running, KernelReport *report) {
    (void)running;
    *report = (KernelReport){.is_standard = true};
}

const Backend backend_cuda = {.name = "cuda", .supports = supports};
const Backend backend_cudnn = {.name = "cudnn", .supports = supports};
