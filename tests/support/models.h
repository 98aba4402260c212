/* Models built in memory, for tests that need to break a backend or hold one up. */
#pragma once

#include "model/graph/build.h"
#include "model/model.h"

#include <stdlib.h>

/* A model with one input of `shape` and no heads. Add its operations and result, then an engine. */
static inline Model *empty_model(const char *name, const Shape *shape) {
    Model *model = calloc(1, sizeof *model);
    model->references = 1;
    model->name = text_copy(name);
    model->version[0] = name[0];
    model->graph = graph_create();
    model->roles.policy.result = model->roles.value.result = model->roles.mask.input = NO_ROLE;
    ports_add(&model->graph->inputs, "in", build_input(model->graph, TYPE_FLOAT, shape));
    return model;
}
