/* Where one position stands in a request. */
#pragma once

#include "base/json_fields.h"
#include "model/model.h"
#include "server/api/tensor_reader.h"

typedef struct {
    const Model *model;
    const Body *body;
    const json_t *object;
    const char *prefix; /* "positions[2]." or "" */
} PositionSource;

static inline Field source_field(const PositionSource *source, const char *key) {
    return (Field){source->body, json_field(source->object, key), source->prefix, key};
}

/* Whether `inputs` holds that one of the graph's inputs. The index may be NO_ROLE. */
static inline bool source_names_input(const PositionSource *source, int input) {
    if (input == NO_ROLE)
        return false;
    const char *name = source->model->graph->inputs.items[input].name;
    return json_field(json_field(source->object, "inputs"), name) != NULL;
}

/* Returns false. */
static inline bool source_conflict(const PositionSource *source, const char *first, const char *second,
                                   Error *error) {
    return error_set(error, ERROR_CONFLICTING_FIELDS, "%s%s and %s%s are both given; send only one",
                     source->prefix, first, source->prefix, second);
}
