/* A stand-in for libcuda.so.1 that runs the real kernel source on the host, for tests only.
 *
 * It is stricter than a GPU: what CUDA leaves undefined is made to go wrong, and a broken rule aborts
 * the process. One lock covers every call. This is what the stand-ins for cuBLAS and cuDNN share.
 *
 * The file named by STAND_IN_SETTINGS has a key and a value on each line, and is read again when
 * it is replaced. Every call, and every kernel that ran, is a line in that name plus ".log".
 *
 *     cuda 12040, devices 2, architecture 90, multiprocessors 132, free_mb 200, exclusive 1, name H100
 *     fail cuMemAlloc, fail_from 3, fail_until 3, fail_with 2   its 3rd call since the file changed
 *     garbage conv_                                             those kernels write wrong, finite numbers
 *     slow conv_f16                                             those take a tenth of a second
 *     hang conv_                                                those never end, nor does a wait or a free
 *     refuse tower, refuse_launch tower                         those cannot be set up, or launched
 *     ticks 1, cheap conv_f16_32, costly cudnn                  to events, a kernel takes 10 ms; those 1, 100
 *     garbage_graph 6                                           the 6th graph made writes wrong numbers
 *     mix_up 6                                                  a download swaps two positions so far apart
 *     cublas 11, cudnn_cuda 14000                               the libraries' versions
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED _Noreturn void stand_in_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : stand_in_violation(__VA_ARGS__))

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Needs;

/* Takes the lock, and returns the failure that the call is to give, or 0. */
EXPORTED int stand_in_enter(const char *call, Needs needs);
EXPORTED void stand_in_leave(const int *failure);

/* Opens a function: it holds the lock until the function returns, and fails it if the test says so. */
#define ENTER(call, needs)                                                                                   \
    __attribute__((cleanup(stand_in_leave))) const int failure = stand_in_enter(call, needs);                \
    if (failure)                                                                                             \
    return failure

/* The rest need the lock. */

/* cuBLAS and cuDNN use the CUDA runtime, which keeps the primary context until that is reset. */
EXPORTED void stand_in_hold_context(void);

EXPORTED long stand_in_setting(const char *key, long otherwise);
const char *stand_in_text(const char *key);
EXPORTED void stand_in_log(const char *what, const char *name);

/* Logs a kernel or a product, and counts its ticks. */
EXPORTED void stand_in_note_run(const char *name);

/* Queues `run`, which gets a copy of `data` and may touch device memory. */
EXPORTED void stand_in_enqueue(CUstream stream, void (*run)(const void *data), const void *data,
                               size_t bytes);
EXPORTED bool stand_in_is_capturing(CUstream stream);

/* Requires those bytes to lie in one allocation. */
EXPORTED void stand_in_check_range(const char *what, uint64_t address, size_t bytes, size_t alignment);
