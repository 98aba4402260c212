/* Runs of channels, which a thread loads, finishes and stores in 16-byte pieces. */
#pragma once

#include "kernels/cuda/common.cuh"

#include <cuda_pipeline_primitives.h>

constexpr int RUN = CUDA_RUN;

struct __align__(16) FloatRun {
    float of[RUN];
};

struct __align__(16) HalfRun {
    __half of[RUN];
};

INLINE void add_run(FloatRun &sums, const FloatRun &terms) {
#pragma unroll
    for (int i = 0; i < RUN; i++)
        sums.of[i] += terms.of[i];
}

INLINE FloatRun load_run(const DeviceTensor &tensor, int64_t index) {
    if (tensor.storage != STORAGE_F16)
        return *(const FloatRun *)((const float *)tensor.data + index);
    HalfRun halves = *(const HalfRun *)((const __half *)tensor.data + index);
    FloatRun run;
#pragma unroll
    for (int i = 0; i < RUN; i++)
        run.of[i] = __half2float(halves.of[i]);
    return run;
}

/* Returns whether it fitted. */
INLINE bool store_run(const DeviceTensor &tensor, int64_t index, const FloatRun &run) {
    if (tensor.storage != STORAGE_F16) {
        *(FloatRun *)((float *)tensor.data + index) = run;
        return true;
    }
    HalfRun halves;
    bool fits = true;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        halves.of[i] = __float2half(run.of[i]);
        fits &= fits_half(run.of[i]);
    }
    *(HalfRun *)((__half *)tensor.data + index) = halves;
    return fits;
}

INLINE void activate_run(const Activation &activation, FloatRun &run) {
#pragma unroll
    for (int i = 0; i < RUN; i++)
        run.of[i] = activate(activation, run.of[i]);
}

INLINE bool run_fits_half(const FloatRun &run) {
    bool fits = true;
#pragma unroll
    for (int i = 0; i < RUN; i++)
        fits &= fits_half(run.of[i]);
    return fits;
}

/* Starts 16 bytes on their way to shared memory, or writes zeros there. */
INLINE void fetch_chunk(void *to, const void *from, bool exists) {
    if (exists)
        __pipeline_memcpy_async(to, from, CUDA_CHUNK_BYTES);
    else
        *(uint4 *)to = make_uint4(0, 0, 0, 0);
}
