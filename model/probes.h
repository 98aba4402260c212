/* Made-up positions, for checks at load and for benchmarks. They start as planes of 0 and 1. */
#pragma once

#include "model/backends/engine.h"
#include "model/roles/roles.h"

/* The others are for networks that have no finite answer for planes, as when they take a logarithm. */
typedef enum {
    PROBE_PLANES,
    PROBE_FRACTIONS, /* floats between 0 and 1, and integers of 1 */
    PROBE_LARGE,     /* floats between 1 and 10, and integers of 1 */
    PROBE_SMALL,     /* floats between -0.01 and 0.01, and integers of 0 */
    PROBE_STYLE_COUNT
} ProbeStyle;

enum { DISTINCT_PROBES = 2 }; /* that the baseline answers, since it is slow */

typedef struct {
    const Graph *graph;
    Slot *slots;
    int64_t count;
    char *records;
} Probes;

/* How many a check at load can run as one batch. */
int64_t probes_affordable_batch(const Graph *graph);

/* Position i is the (i % distinct)th of a fixed series. `roles` may be NULL. With a mask input,
 * the even actions are the legal ones. Clear the result even after a failure. */
bool probes_create(Probes *probes, const Graph *graph, const Roles *roles, int64_t count, int64_t distinct,
                   uint64_t wanted, Error *error);
void probes_clear(Probes *probes);

/* Writes the inputs again, in that style. */
void probes_restyle(const Probes *probes, const Roles *roles, ProbeStyle style, int64_t distinct);

bool probes_run(const Probes *probes, const Engine *engine, Error *error);

/* The largest difference, relative to the larger of 1 and the expected numbers. A masked logit is
 * relative to itself alone. Expected numbers that are not finite are passed over; any other NaN makes
 * the result NaN. */
double probes_difference(const float *expected, const float *got, int64_t count);

/* The larger, or NaN if either is. */
static inline double worse_of(double a, double b) {
    return a > b || a != a ? a : b;
}
