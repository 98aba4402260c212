/* Lays a plan's buffers out again, so that a residual tower's trunk stays in one of them. That takes a third
 * less of the cache. */
#pragma once

#include "kernels/cpu/conv/conv.h"
#include "model/plan/plan.h"

/* `to` borrows all of `from` but its buffers, which the caller frees. `convs` is parallel to the steps. */
bool host_arena_lay_out(const Plan *from, const Conv *convs, Plan *to, Error *error);
