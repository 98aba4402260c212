/* Files exported with a batch fixed above 1. The importer rewrites the constants that carry the
 * batch, which is a guess, so the result is compared with the graph as it was exported. */
#pragma once

#include "model/model.h"

/* The batch that the inputs and outputs share, or 0. */
int64_t fixed_batch_of(const Imported *imported, const Manifest *manifest);

/* Afterwards `original` is fit only to be cleared. */
bool fixed_batch_check(const Model *model, Imported *original, Error *error);

/* Turns the cause in `error` into the reason for refusing the model. */
void fixed_batch_explain(int64_t batch, Error *error);
