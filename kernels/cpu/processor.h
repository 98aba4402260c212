/* What the compute threads ask of the processor and the kernel directly. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { FLUSH_DENORMALS = 0x8040 }; /* as results and as operands */

static inline uint64_t float_mode(void) {
    return _mm_getcsr();
}

static inline void set_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}

static inline void spin_once(void) {
    _mm_pause();
}
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };

static inline uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline void spin_once(void) {
    __asm__ volatile("isb"); /* `yield` does not pause on most cores */
}
#else
enum { FLUSH_DENORMALS = 0 };

static inline uint64_t float_mode(void) {
    return 0;
}

static inline void set_float_mode(uint64_t mode) {
    (void)mode;
}

static inline void spin_once(void) {}
#endif

/* Returns at once if `word` no longer holds `seen`, and may return early. */
static inline void sleep_while_equal(atomic_uint *word, unsigned seen) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
}

static inline void wake_all_on(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
