/* How far a backend's results are from a baseline's. */
#pragma once

#include "model/model.h"

/* The worst difference in the probabilities under `got`'s mask, in the value, and in each result
 * relative to its largest number; or NaN. What the baseline could not answer is passed over.
 * `scratch` has room for two policies. */
double agreement_difference(const Model *model, const Slot *expected, const Slot *got, float *scratch);

typedef struct {
    double worst;      /* of agreement_difference */
    uint64_t integers; /* the results that hold integers, and are not the same */
} Differences;

/* Adds those of all of `got`, whose positions repeat those of `expected`. */
bool agreement_of_probes(const Model *model, const Probes *expected, const Probes *got,
                         Differences *differences, Error *error);

/* Runs `got` on the engine, the first position alone and then all as a batch, since they take different
 * kernels. Adds the differences of both runs. */
bool agreement_of_engine(const Model *model, const Engine *engine, const Probes *expected, const Probes *got,
                         Differences *differences, Error *error);

double agreement_tolerance(Precision precision);
