/* Loads the experiments' modules, each when it is first wanted. */
#pragma once

#include "model/backends/cuda/gpu/calls.h"

/* Asks for `context->max_shared_bytes` too. A refusal leaves all else working. */
bool modules_load(Context *context, Experiment experiment, Error *error);
