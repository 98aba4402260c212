/* Blocks, warps and lanes all go in changing orders, and a warp runs as far ahead of the others as
 * the barriers let it. Shared memory starts each block as NaNs. */
#include "tests/gpu/stand_in/simt.h"

#include "base/random.h"
#include "tests/gpu/stand_in/stand_in.h"

#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    MAX_THREADS = 1024,
    STACK_BYTES = 32 << 10,
    MAX_COPIES = 64,
    POISON = 0xff,
    SHARED_GUARD_BYTES = 4096
};

/* Why a thread stopped: 0 at its end, a barrier's line, or this. */
enum { WAITS_FOR_WARP = -1 };

typedef struct Fiber {
    void *jump[5];
    struct Fiber *next; /* in its warp's order; the last one's is the scheduler */
    SimtWarpAction act;
    int stop;
    unsigned index, groups, copy_count;
} Fiber;

typedef struct {
    void *to;
    const void *from;
    unsigned bytes, group;
} PendingCopy;

SimtIndex threadIdx, blockIdx, blockDim;
unsigned simt_shared_bytes;
__attribute__((visibility("hidden"))) _Alignas(
    128) unsigned char shared_bytes[SIMT_MAX_SHARED_BYTES + SHARED_GUARD_BYTES];

static Fiber fibers[MAX_THREADS], scheduler, *running;
static PendingCopy copies[MAX_THREADS][MAX_COPIES];
static void *arguments[MAX_THREADS];
static unsigned fiber_count;
static const SimtLaunch *launch;
static const void *launch_params;
static uint64_t seed;

void simt_require(int condition, const char *rule) {
    REQUIRE(condition, "in %s, %s", launch->kernel->name, rule);
}

/* swapcontext makes a system call, which would be most of the time. */
__attribute__((noinline)) static void resume(Fiber *fiber) {
    running = fiber;
    threadIdx.x = fiber->index;
    __builtin_longjmp(fiber->jump, 1);
}

__attribute__((noinline)) static void switch_to(Fiber *fiber) {
    if (__builtin_setjmp(running->jump) == 0)
        resume(fiber);
}

static void stop_because(int why) {
    running->stop = why;
    switch_to(running->next);
}

static void fiber_main(void) {
    switch_to(&scheduler);
    for (;;) {
        launch->kernel->run(launch_params);
        simt_require(running->copy_count == 0, "a thread ended with a copy in flight");
        stop_because(0);
    }
}

__attribute__((noinline)) static void add_fiber(void) {
    static ucontext_t context;
    /* The stagger keeps the stacks' tops out of each other's cache sets. */
    size_t stagger = (size_t)(fiber_count % SIMT_WARP) * 384;
    void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(stack != MAP_FAILED && getcontext(&context) == 0, "a fiber cannot be made");
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES - stagger};
    makecontext(&context, fiber_main, 0);
    running = &fibers[fiber_count];
    running->index = fiber_count++;
    if (__builtin_setjmp(scheduler.jump) == 0)
        setcontext(&context);
}

void simt_barrier(int line) {
    stop_because(line);
}

void simt_with_warp(SimtWarpAction act, void *argument) {
    running->act = act;
    arguments[running->index] = argument;
    stop_because(WAITS_FOR_WARP);
}

void simt_copy_async(void *to, const void *from, size_t bytes) {
    size_t offset = (uintptr_t)to - (uintptr_t)shared_bytes;
    simt_require(offset < launch->shared_bytes && offset % bytes == 0 && (uintptr_t)from % bytes == 0,
                 "an asynchronous copy is misaligned, or does not go to shared memory");
    simt_require(running->copy_count < MAX_COPIES, "too many copies are in flight");
    memset(to, POISON, bytes);
    copies[running->index][running->copy_count++] = (PendingCopy){to, from, (unsigned)bytes, running->groups};
}

void simt_commit_copies(void) {
    running->groups++;
}

void simt_wait_for_copies(size_t groups_left) {
    PendingCopy *pending = copies[running->index];
    unsigned kept = 0;
    for (unsigned i = 0; i < running->copy_count; i++)
        if (running->groups - pending[i].group > groups_left)
            memcpy(pending[i].to, pending[i].from, pending[i].bytes);
        else
            pending[kept++] = pending[i];
    running->copy_count = kept;
}

/* Visits 0 to count - 1 from a random start, in a random direction. */
static uint64_t shuffled(uint64_t choice, uint64_t count, uint64_t i) {
    uint64_t place = (choice / 2 % count + i) % count;
    return choice % 2 ? place : count - 1 - place;
}

/* Until its next barrier or its end, which it returns. */
static int run_warp(unsigned first) {
    Fiber *lanes = &fibers[first];
    unsigned count = launch->threads - first < SIMT_WARP ? launch->threads - first : SIMT_WARP;
    REQUIRE(count > 0, "a warp has no lanes");
    uint64_t choice = random_bits(&seed);
    for (unsigned i = 0; i < count; i++)
        lanes[i].next = &lanes[choice % 2 ? (i + 1) % count : (i + count - 1) % count];
    Fiber *last = &lanes[choice / 2 % count];
    Fiber *start = last->next;
    last->next = &scheduler;
    for (;;) {
        switch_to(start);
        bool waits = lanes->stop == WAITS_FOR_WARP;
        bool is_together = !waits || count == SIMT_WARP;
        for (unsigned i = 1; i < count; i++)
            is_together &= lanes[i].stop == lanes->stop && (!waits || lanes[i].act == lanes->act);
        simt_require(is_together, "only part of a warp reached a barrier or a warp operation");
        if (!waits)
            return lanes->stop;
        lanes->act(&arguments[first]);
    }
}

static void run_block(void) {
    unsigned warps = (launch->threads + SIMT_WARP - 1) / SIMT_WARP;
    memset(shared_bytes, POISON, launch->shared_bytes);
    for (int barrier = 1; barrier;) {
        uint64_t choice = random_bits(&seed);
        for (unsigned i = 0; i < warps; i++) {
            int stop = run_warp((unsigned)shuffled(choice, warps, i) * SIMT_WARP);
            simt_require(i == 0 || stop == barrier, "only part of a block reached a barrier");
            barrier = stop;
        }
    }
}

void simt_run(const SimtLaunch *what, const void *params) {
    launch = what;
    launch_params = params;
    while (fiber_count < launch->threads)
        add_fiber();
    running = &scheduler;
    blockDim = (SimtIndex){launch->threads, 1};
    simt_shared_bytes = launch->shared_bytes;
    unsigned char *guard = shared_bytes + launch->shared_bytes;
    memset(guard, POISON, SHARED_GUARD_BYTES);
    uint64_t blocks = (uint64_t)launch->blocks_x * launch->blocks_y;
    uint64_t choice = random_bits(&seed);
    for (uint64_t i = 0; i < blocks; i++) {
        uint64_t block = shuffled(choice, blocks, i);
        blockIdx = (SimtIndex){(unsigned)(block % launch->blocks_x), (unsigned)(block / launch->blocks_x)};
        run_block();
    }
    simt_require(guard[0] == POISON && memcmp(guard, guard + 1, SHARED_GUARD_BYTES - 1) == 0,
                 "a thread wrote past the end of shared memory");
}
