#include "server/v2/metadata.h"

#include "server/api/describe.h"
#include "server/v2/datatypes.h"

#include <inttypes.h>
#include <stdio.h>

#define PLATFORM "onnx_onnxv1"

enum { ANY_SIZE = -1 };

VersionText metadata_version(const Model *model) {
    VersionText version;
    if (model->version_number > 0)
        snprintf(version.text, sizeof version.text, "%" PRId64, model->version_number);
    else
        snprintf(version.text, sizeof version.text, "%s", model->version);
    return version;
}

json_t *metadata_of_server(void) {
    return json_pack("{s:s, s:s, s:[s, s, s, s]}", "name", "boardeval", "version", BOARDEVAL_VERSION,
                     "extensions", "binary_tensor_data", "model_configuration", "model_repository",
                     "statistics");
}

static json_t *describe_tensor(const Port *port) {
    json_t *shape = describe_shape(&port->shape);
    json_array_insert_new(shape, 0, json_integer(ANY_SIZE));
    return json_pack("{s:s, s:s, s:o}", "name", port->name, "datatype", datatype_of(port->tensor->type)->name,
                     "shape", shape);
}

static json_t *configure_tensor(const Port *port) {
    return json_pack("{s:s, s:s+, s:o}", "name", port->name, "data_type", "TYPE_",
                     datatype_of(port->tensor->type)->name, "dims", describe_shape(&port->shape));
}

static json_t *list_ports(const Ports *ports, int first, json_t *(*describe)(const Port *port)) {
    json_t *list = json_array();
    for (int i = first; i < ports->count; i++)
        json_array_append_new(list, describe(&ports->items[i]));
    return list;
}

json_t *metadata_of_model(const Model *model) {
    const Graph *graph = model->graph;
    json_t *inputs = list_ports(&graph->inputs, 0, describe_tensor);
    json_t *outputs = list_ports(&graph->results, model->roles.first_output, describe_tensor);
    return json_pack("{s:s, s:[s], s:s, s:o, s:o}", "name", model->name, "versions",
                     metadata_version(model).text, "platform", PLATFORM, "inputs", inputs, "outputs",
                     outputs);
}

json_t *metadata_configuration(const Model *model, int64_t max_positions) {
    const Graph *graph = model->graph;
    json_t *inputs = list_ports(&graph->inputs, 0, configure_tensor);
    json_t *outputs = list_ports(&graph->results, model->roles.first_output, configure_tensor);
    for (int i = 0; i < graph->inputs.count; i++) {
        bool is_optional = model->roles.inputs[i] != INPUT_REQUIRED;
        json_object_set_new(json_array_get(inputs, (size_t)i), "optional", json_boolean(is_optional));
    }

    return json_pack("{s:s, s:s, s:s, s:I, s:o, s:o, s:{}}", "name", model->name, "platform", PLATFORM,
                     "backend", "boardeval", "max_batch_size", (json_int_t)max_positions, "input", inputs,
                     "output", outputs, "dynamic_batching");
}
