/* Runs a kernel's blocks on the host, with a fiber for each thread. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

enum { SIMT_WARP = 32, SIMT_MAX_SHARED_BYTES = 227 << 10 };

typedef struct {
    const char *name;
    void (*run)(const void *params);
    size_t parameter_bytes;
    unsigned max_threads;
} HostKernel;

/* Ends with a row of zeros. */
extern const HostKernel host_kernels[];

typedef struct {
    const HostKernel *kernel;
    unsigned blocks_x, blocks_y, threads, shared_bytes;
} SimtLaunch;

void simt_run(const SimtLaunch *what, const void *params);

/* The rest is for kernels. */

typedef struct {
    unsigned x, y;
} SimtIndex;
extern SimtIndex threadIdx, blockIdx, blockDim;
extern unsigned simt_shared_bytes; /* of this launch */

void simt_require(int condition, const char *rule);

/* Poisons the context. Unlike on a GPU, the kernel runs on. */
void simt_trap(void);

/* `line` tells one barrier from another. */
void simt_barrier(int line);

/* Waits for the whole warp. Then `act` runs once, with each lane's argument. */
typedef void (*SimtWarpAction)(void *const lanes[SIMT_WARP]);
void simt_with_warp(SimtWarpAction act, void *argument);

/* The destination is poisoned at once, and written only when the thread waits for it. */
void simt_copy_async(void *to, const void *from, size_t bytes);
void simt_commit_copies(void);
void simt_wait_for_copies(size_t groups_left);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
