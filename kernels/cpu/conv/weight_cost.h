/* What it costs to stream a model's weights into a core. Schedules and group sizes weigh it against
 * arithmetic. It is an estimate and not a timing, so that the same batch always gives the same digits. */
#pragma once

#include "kernels/cpu/isa.h"

typedef struct {
    double cached, uncached; /* the multiply-adds that a core does while it loads one weight. In 16 bits, both
                                take half as long */
    int64_t winograd_bytes, other_bytes; /* before any transform */
} WeightCost;

WeightCost weight_cost_of(const Isa *isa, int64_t winograd_bytes, int64_t other_bytes);

/* For one weight, if every Winograd layer loads this many planes. */
double weight_cost_at(const WeightCost *cost, int planes);
