/* What the baseline answers on probe positions, for a CPU backend to be compared with. */
#pragma once

#include "model/check/agreement.h"

/* Call it before the passes. It looks for probes on which every result is finite, sets the model's
 * `probe_style` and `is_checked`, and notes what cannot be checked. Clear `expected` even after a failure. */
bool expected_create(Model *model, const Pool *serving, Probes *expected, Error *error);

/* How far the results on those probes move when each step rounds a little differently. */
bool expected_sensitivity(const Model *model, const Pool *serving, Differences *sensitivity, Error *error);
