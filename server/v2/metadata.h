/* What the Open Inference Protocol says of the server and its models. Each returns a new reference. */
#pragma once

#include "model/model.h"

#include <jansson.h>

typedef struct {
    char text[24];
} VersionText;

/* The version that this protocol knows a model by: its number in a Triton repository, or else its hash. */
VersionText metadata_version(const Model *model);

json_t *metadata_of_server(void);
json_t *metadata_of_model(const Model *model);

/* The part of Triton's model configuration that its clients read. */
json_t *metadata_configuration(const Model *model, int64_t max_positions);
