/* Tests what was inferred from names and shapes against what the network really gives. */
#pragma once

#include "model/model.h"

/* Corrects a head that turns out to hold probabilities and a mask that turns out inverted, and
 * finds the model's example. */
bool confirm_roles(Model *model, Error *error);
