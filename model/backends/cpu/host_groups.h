/* How many positions a thread takes through the network together. */
#pragma once

#include "kernels/cpu/conv/conv.h"
#include "model/plan/plan.h"

typedef struct {
    int64_t fewest, best, most;
} GroupSizes;

/* `convs` is parallel to the plan's steps. */
GroupSizes group_sizes_of(const Plan *plan, const Conv *convs, const WeightCost *weight_cost,
                          int64_t max_batch);

int64_t groups_for_batch(const GroupSizes *sizes, int64_t positions, int threads);
