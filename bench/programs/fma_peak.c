/* Prints the FP32 multiply-adds a second that this machine reaches in registers, with its widest vectors. */
#include "base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 100000, MAX_THREADS = 1024 };

/* Volatile, so that the compiler can neither work out the sums nor drop them. */
static volatile const float growth = 1e-9F;
static _Thread_local volatile float total;

/* The body of a function that runs a burst and returns its multiply-adds. The chains are independent, so they
 * hide the instruction's latency, and few enough to stay in registers. */
#define RUN_BURST(LANES, CHAINS)                                                                             \
    do {                                                                                                     \
        typedef float Vector __attribute__((vector_size((LANES) * sizeof(float))));                          \
        Vector sums[CHAINS];                                                                                 \
        Vector factor = (Vector){0} + growth;                                                                \
        for (int chain = 0; chain < (CHAINS); chain++)                                                       \
            for (int lane = 0; lane < (LANES); lane++)                                                       \
                sums[chain][lane] = growth + (float)(chain * (LANES) + lane);                                \
        for (int step = 0; step < STEPS; step++) {                                                           \
            _Pragma("GCC unroll 32") for (int chain = 0; chain < (CHAINS); chain++) {                        \
                sums[chain] += sums[chain] * factor;                                                         \
            }                                                                                                \
        }                                                                                                    \
        for (int chain = 0; chain < (CHAINS); chain++)                                                       \
            for (int lane = 0; lane < (LANES); lane++)                                                       \
                total = sums[chain][lane];                                                                   \
        return (int64_t)STEPS * (CHAINS) * (LANES);                                                          \
    } while (0)

#ifdef __x86_64__
enum { BASELINE_CHAINS = 14 };

__attribute__((target("avx512f"))) static int64_t burst_avx512(void) {
    RUN_BURST(16, 24);
}

__attribute__((target("avx2,fma"))) static int64_t burst_avx2(void) {
    RUN_BURST(8, 14);
}
#else
enum { BASELINE_CHAINS = 24 };
#endif

static int64_t burst_widest(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return burst_avx512();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return burst_avx2();
#endif
    RUN_BURST(4, BASELINE_CHAINS);
}

typedef struct {
    pthread_t thread;
    int64_t end_ns, multiply_adds;
} Worker;

static void *work(void *argument) {
    Worker *worker = argument;
    do
        worker->multiply_adds += burst_widest();
    while (clock_now_ns() < worker->end_ns);
    return NULL;
}

int main(int count, char **arguments) {
    long threads = count == 3 ? strtol(arguments[1], NULL, 10) : 0;
    if (threads < 1 || threads > MAX_THREADS) {
        fprintf(stderr, "usage: fma_peak THREADS SECONDS\n");
        return 2;
    }
    static Worker workers[MAX_THREADS];
    int64_t start_ns = clock_now_ns();
    for (long i = 0; i < threads; i++) {
        workers[i].end_ns = start_ns + (int64_t)(strtod(arguments[2], NULL) * NS_PER_SECOND);
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) {
            fprintf(stderr, "fma_peak: cannot start %ld threads\n", threads);
            return 1;
        }
    }
    int64_t multiply_adds = 0;
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        multiply_adds += workers[i].multiply_adds;
    }
    printf("%.0f\n", (double)multiply_adds * NS_PER_SECOND / (double)(clock_now_ns() - start_ns));
    return 0;
}
