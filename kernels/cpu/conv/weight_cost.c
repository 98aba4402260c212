#include "kernels/cpu/conv/weight_cost.h"

#include <math.h>

enum { CACHE_BYTES = 10 << 20 }; /* the part of a shared last cache that a core can count on */

WeightCost weight_cost_of(const Isa *isa, int64_t winograd_bytes, int64_t other_bytes) {
    double lanes = fmax(isa->lanes, 8);
#if defined(__x86_64__)
    if (__builtin_cpu_is("intel")) /* rounded up from a Skylake core's 17 GB/s in cache, and 9 outside */
        return (WeightCost){lanes, 2 * lanes, winograd_bytes, other_bytes};
#endif
    /* Measured on Zen 3 with AVX2, and on Zen 4 with AVX-512. */
    return (WeightCost){lanes / 2, 8 + lanes / 2, winograd_bytes, other_bytes};
}

double weight_cost_at(const WeightCost *cost, int planes) {
    double bytes = (double)cost->winograd_bytes * planes / 9 + (double)cost->other_bytes;
    double missing = 1 - CACHE_BYTES / fmax(bytes, CACHE_BYTES);
    return cost->cached + missing * (cost->uncached - cost->cached);
}
