#include "kernels/cpu/isa.h"

#include <strings.h>

extern const Isa isa_avx512, isa_avx2, isa_neon, isa_portable;

const Isa *isa_available(int index) {
    const Isa *available[3];
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("fma"))
        available[count++] = &isa_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        available[count++] = &isa_avx2;
#elif defined(__aarch64__)
    available[count++] = &isa_neon;
#endif
    available[count++] = &isa_portable;
    return index < count ? available[index] : NULL;
}

const Isa *isa_named(const char *name) {
    for (int i = 0; isa_available(i); i++)
        if (strcasecmp(isa_available(i)->name, name) == 0)
            return isa_available(i);
    return NULL;
}
