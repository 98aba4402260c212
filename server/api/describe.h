/* A model as /models and `inspect` show it. These return a new reference, or NULL without memory. */
#pragma once

#include "model/model.h"

json_t *describe_model(const Model *model);

/* A manifest that states the roles in use, with a guess where there is no policy. */
json_t *describe_manifest(const Model *model);

json_t *describe_shape(const Shape *shape);
const char *describe_input_role(InputRole role);
