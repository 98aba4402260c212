/* One network at several sizes of board.
 *
 * Shapes are fixed when a graph is built, so each size is a model of its own, with the name and version of
 * the one that was loaded. That one keeps those that were last used: up to 16, and as many as fit in 2 GB
 * beside the latest. */
#pragma once

#include "model/model.h"

static inline bool model_takes_any_size(const Model *model) {
    return model->recipe != NULL;
}

/* These take a model that does, and return a reference. Any thread may call them. */

/* NULL if it is yet to be built. */
Model *sizes_find(Model *model, BoardSize size);

/* Builds and checks it if need be, which takes about as long as a load. */
Model *sizes_load(Model *model, BoardSize size, Error *error);

/* Does placement_maintain for the other sizes, if the model has any. */
void sizes_maintain(Model *model);
