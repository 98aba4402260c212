/* Seeded numbers that stand both on the host and on the fixture's device. */
#pragma once

#include "tests/gpu/device_fixture.h"

typedef struct {
    float *host; /* the caller frees it */
    DeviceTensor device;
} Numbers;

/* Values within `scale` of 0 that FP16 holds exactly, so that the only errors are the kernel's. */
Numbers numbers(int64_t count, Storage storage, float scale);

/* The same, as `count` for each of the positions. */
Numbers numbers_for(int positions, int64_t count, Storage storage, float scale);

void set_number(const Numbers *all, int64_t index, float value);

/* What the device holds now, as floats. The caller frees them. */
float *download_numbers(const DeviceTensor *tensor, int64_t count);

uint64_t upload_clear_flags(int positions);

/* A bit for each position whose flag is set. */
unsigned download_flags(uint64_t flags, int positions);
