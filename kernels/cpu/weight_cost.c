#include "kernels/cpu/weight_cost.h"

#include <math.h>

enum { CACHE_BYTES = 10 << 20 }; /* the part of a shared last cache that a core can count on */

WeightCost weight_cost_of(const Isa *isa, int64_t winograd_weights, int64_t other_weights) {
    double lanes = fmax(isa->lanes, 8);
#if defined(__x86_64__)
    if (__builtin_cpu_is("intel")) /* rounded up from a Skylake core's 17 GB/s in cache, and 9 outside */
        return (WeightCost){lanes, 2 * lanes, winograd_weights, other_weights};
#endif
    /* Measured on Zen 3 with AVX2, and on Zen 4 with AVX-512. */
    return (WeightCost){lanes / 2, 8 + lanes / 2, winograd_weights, other_weights};
}

double weight_cost_at(const WeightCost *cost, int planes) {
    double floats = (double)cost->winograd_weights * planes / 9 + (double)cost->other_weights;
    double missing = 1 - CACHE_BYTES / fmax(floats * sizeof(float), CACHE_BYTES);
    return cost->cached + missing * (cost->uncached - cost->cached);
}
