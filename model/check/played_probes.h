/* The probes that a model is checked on. Random planes drive a deep network far outside what it was trained
 * on, where it magnifies every rounding error. So where the planes hang together, they come from random
 * games. */
#pragma once

#include "model/model.h"
#include "model/probes.h"

/* Writes the inputs in the model's style. Position i is the (i % distinct)th of a fixed series. */
bool probes_write_for_model(const Probes *probes, const Model *model, int64_t distinct, Error *error);
