#include "kernels/cpu/isa.h"

#include <pthread.h>
#include <strings.h>

enum { MOST_ISAS = 6 };

static const Isa *available[MOST_ISAS];
static int available_count;

static void add(const Isa *isa) {
    available[available_count++] = isa;
}

#if defined(__x86_64__)
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const Isa isa_amx, isa_avx512_vnni, isa_avx512, isa_avx2_vnni, isa_avx2;

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Features;

/* For those that not every compiler's __builtin_cpu_supports knows. */
static Features extended_features(unsigned page) {
    Features features = {0};
    __get_cpuid_count(7, page, &features.eax, &features.ebx, &features.ecx, &features.edx);
    return features;
}

static bool has_avx_vnni(void) {
    return (extended_features(1).eax & bit_AVXVNNI) != 0;
}

/* Linux kills a process that uses the tiles without leave, and may refuse it. */
static bool request_amx(void) {
    enum { CPUID_BF16_AND_TILES = 1 << 22 | 1 << 24, XFEATURE_TILE_DATA = 18 };
    if ((extended_features(0).edx & CPUID_BF16_AND_TILES) != CPUID_BF16_AND_TILES)
        return false;
    if (!(extended_features(1).eax & bit_AVX512BF16)) /* which rounds the tiles' rows */
        return false;
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_TILE_DATA) == 0;
}

static void add_avx512(void) {
    if (__builtin_cpu_supports("avx512vnni")) {
        if (request_amx())
            add(&isa_amx);
        add(&isa_avx512_vnni);
    }
    add(&isa_avx512);
}

static void add_native(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))
        add_avx512();
    if (has_avx_vnni())
        add(&isa_avx2_vnni);
    add(&isa_avx2);
}
#elif defined(__aarch64__)
extern const Isa isa_neon;

static void add_native(void) {
    add(&isa_neon);
}
#else
static void add_native(void) {}
#endif

extern const Isa isa_portable;

static void find_available(void) {
    add_native();
    add(&isa_portable);
}

const Isa *isa_available(int index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_available);
    return index < available_count ? available[index] : NULL;
}

const Isa *isa_named(const char *name) {
    for (int i = 0; isa_available(i); i++)
        if (strcasecmp(isa_available(i)->name, name) == 0)
            return isa_available(i);
    return NULL;
}
