/* The server's kernel source, compiled for the host. Each experiment's is compiled apart. */
#include "kernels/cuda/experiments.h"
#include "kernels/cuda/kernels.cu"
#include "tests/gpu/measure/probe_kernels.cu"

/* What goes wrong when a 16x16 game's mask travels by value. The stand-in's own tests launch it. */
struct MaskByValue {
    bool allowed[16 * 16 * 32];
};

static void mask_by_value(MaskByValue) {}

#define DECLARE_EXPERIMENTAL(name, experiment, Params, threads) extern "C" __global__ void name(Params);
CUDA_EXPERIMENTAL_KERNELS(DECLARE_EXPERIMENTAL)

#define HOST_ROW(name, Params, threads)                                                                      \
    {#name, [](const void *params) { name(*(const Params *)params); }, sizeof(Params), threads},
#define CONV_ROW(name, T, rows, columns, chunks, down, across, deep)                                         \
    HOST_ROW(name, ConvParams, down *across *deep *CUDA_WARP)
#define OTHER_ROW(name, Params) HOST_ROW(name, Params, SQUEEZE_THREADS)
#define EXPERIMENTAL_ROW(name, experiment, Params, threads) HOST_ROW(name, Params, threads)
#define PROBE_ROW(name) HOST_ROW(name, ProbeParams, CUDA_BLOCK)

const HostKernel host_kernels[] = {CUDA_CONV_KERNELS(CONV_ROW) CUDA_OTHER_KERNELS(OTHER_ROW)
                                       CUDA_EXPERIMENTAL_KERNELS(EXPERIMENTAL_ROW) PROBE_KERNELS(PROBE_ROW)
                                           OTHER_ROW(mask_by_value, MaskByValue){}};
