/* The GPU for a suite of kernel tests: whatever libcuda.so.1 it finds, the stand-in or a real driver. */
#pragma once

#include "model/backends/cuda/gpu/calls.h"

#include <criterion/criterion.h>

extern Context *context;
extern CUstream stream;
extern Error *const error;

#define MUST(call) cr_assert(call, "%s", error->message)

void open_device(void);
void close_device(void);

/* Into new device memory, which lasts until free_uploads. */
uint64_t upload(const void *data, int64_t bytes);
void free_uploads(void);

void overwrite(uint64_t address, const void *data, int64_t bytes);
void download(void *data, uint64_t address, int64_t bytes);
