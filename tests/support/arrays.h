/* Test data that catches a kernel's overruns and omissions. */
#pragma once

#include "kernels/cpu/isa.h"

/* An array that ends where an unreadable page begins, and follows a run of canaries. */
typedef struct {
    float *data;
    int64_t count;
    char *mapping;
    size_t mapped_bytes;
} Array;

Array array_poisoned(int64_t count); /* with NaN */
Array array_random(int64_t count, float scale, uint64_t *seed);

/* Fails the test if a canary was overwritten. */
void array_free(Array *array);

/* Relative to the larger of 1 and the expected numbers. NaN if any is. */
double array_error(const Array *expected, const Array *got);

/* Every instruction set that this machine runs, then every width emulated, then NULL. The three lists
 * leave out those whose kernels of that kind are another's, or missing. */
const Isa *tested_isa(int index);
const Isa *tested_int16_isa(int index);
const Isa *tested_amx_isa(int index);
