/* Constants that are computed while a graph is built end up on both sides of the check on probes,
 * so they have a check of their own. */
#pragma once

#include "model/graph/graph.h"

/* Computes each folded constant again with the baseline, one at a time, and compares every number.
 * The graph must not have been pruned, since that frees what the constants were made from. */
bool folding_check(const Graph *graph, Error *error);
