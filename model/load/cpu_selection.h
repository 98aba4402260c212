/* Chooses a model's CPU backend. None serves until it has agreed with the baseline on probe positions,
 * alone and in a batch. */
#pragma once

#include "model/model.h"

/* Fuses the graph, makes the plan and starts the engine. */
bool selection_start_engine(Model *model, const ModelOptions *options, Error *error);
