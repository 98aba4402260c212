#include "kernels/cuda/catalog.h"

#include "base/integers.h"

enum { BYTES_OF___half = 2, BYTES_OF_float = 4 }; /* NOLINT(bugprone-reserved-identifier) */

#define CONV_ROW(name, T, rows, columns, chunks, down, across, deep)                                         \
    {#name,                                                                                                  \
     EXPERIMENT_COUNT,                                                                                       \
     BYTES_OF_##T,                                                                                           \
     rows,                                                                                                   \
     columns,                                                                                                \
     (down) * (across) * (deep)*CUDA_WARP,                                                                   \
     CONV_SHARED_BYTES(rows, columns, chunks)},
#define OTHER_ROW(kernel, Params) {.name = #kernel, .experiment = EXPERIMENT_COUNT},
#define EXPERIMENTAL_ROW(kernel, module, ...) {.name = #kernel, .experiment = EXPERIMENT_##module},

const KernelInfo cuda_kernels[KERNEL_COUNT] = {CUDA_CONV_KERNELS(CONV_ROW) CUDA_OTHER_KERNELS(OTHER_ROW)
                                                   CUDA_EXPERIMENTAL_KERNELS(EXPERIMENTAL_ROW)};

/* A block's time goes with what it loads for each unit of depth, and blocks run in waves. */
KernelId cuda_choose_conv(Storage storage, int64_t rows, int64_t columns, int multiprocessors) {
    KernelId best = KERNEL_COUNT;
    int64_t best_cost = INT64_MAX;
    for (KernelId id = 0; id < KERNEL_COUNT; id++) {
        const KernelInfo *tile = &cuda_kernels[id];
        if (tile->element_bytes != storage_bytes(storage))
            continue;
        int64_t blocks = divide_up(rows, tile->rows) * divide_up(columns, tile->columns);
        int64_t cost = divide_up(blocks, multiprocessors) * (tile->rows + tile->columns);
        if (cost <= best_cost) {
            best = id;
            best_cost = cost;
        }
    }
    return best;
}

const char cuda_architectures[] = BOARDEVAL_CUDA_ARCHITECTURES;

#define EMBED(symbol, file)                                                                                  \
    __asm__(".pushsection .rodata\n"                                                                         \
            ".balign 64\n"                                                                                   \
            ".global " symbol "\n" symbol ":\n"                                                              \
            ".incbin \"" BOARDEVAL_FATBINS "/" file ".fatbin\"\n"                                            \
            ".popsection\n");

EMBED("cuda_fatbin", "kernels")

#define EMBED_EXPERIMENT(name)                                                                               \
    EMBED("cuda_fatbin_" #name, #name)                                                                       \
    extern const unsigned char cuda_fatbin_##name[];
CUDA_EXPERIMENTS(EMBED_EXPERIMENT)

#define EXPERIMENT_ROW(name) {#name, cuda_fatbin_##name},
const ExperimentInfo cuda_experiments[EXPERIMENT_COUNT] = {CUDA_EXPERIMENTS(EXPERIMENT_ROW)};
