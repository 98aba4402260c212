#include "server/api/describe.h"

#include "base/integers.h"
#include "evaluator/placement.h"
#include "evaluator/sizes.h"
#include "model/roles/guess.h"
#include "search/search.h"
#include "server/json/base64.h"

#include <stdlib.h>

enum { MAX_PLAIN_EXAMPLE = 512 };

static json_t *describe_sizes(const int64_t *sizes, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(sizes[i]));
    return list;
}

json_t *describe_shape(const Shape *shape) {
    return describe_sizes(shape->dims, shape->rank);
}

const char *describe_input_role(InputRole role) {
    static const char *const names[] = {"required", "unused", "mask", "memory"};
    return names[role];
}

static json_t *describe_port(const Port *port, const char *key, json_t *value) {
    return json_pack("{s:s, s:s, s:o, s:o}", "name", port->name, "type", type_info(port->tensor->type)->name,
                     "shape", describe_shape(&port->shape), key, value);
}

/* The part of the tensor whose earlier axes come to `row`, counted over all of them. */
static json_t *nested_example(const Port *port, const void *data, int axis, int64_t row) {
    if (axis == port->shape.rank)
        return json_integer((json_int_t)type_load(port->tensor->type, data, row));
    int64_t size = port->shape.dims[axis];
    json_t *list = json_array();
    for (int64_t i = 0; i < size; i++)
        json_array_append_new(list, nested_example(port, data, axis + 1, row * size + i));
    return list;
}

static json_t *example_tensor(const Model *model, int input) {
    const Port *port = &model->graph->inputs.items[input];
    const void *data = (const char *)model->example + record_input_offset(model->graph, input);
    int64_t count = tensor_count(port->tensor);
    if (count == 0)
        return json_array();
    if (count <= MAX_PLAIN_EXAMPLE)
        return nested_example(port, data, 0, 0);

    size_t bytes = (size_t)divide_up(count, 8);
    unsigned char *bits = calloc(bytes + base64_length(bytes) + 1, 1);
    if (!bits)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        if (type_load(port->tensor->type, data, i) != 0)
            bits[i / 8] |= (unsigned char)(1 << i % 8);
    base64_encode((char *)bits + bytes, bits, bytes);
    json_t *packed = json_pack("{s:s}", "bits", bits + bytes);
    free(bits);
    return packed;
}

static json_t *describe_example(const Model *model) {
    json_t *example = json_pack("{s:s}", "model", model->name);
    json_t *inputs = json_object();
    const Board *board = model->board;
    if (board)
        json_object_update_new(example, board->game->rules->describe_start(board->game));
    for (int i = 0; i < model->graph->inputs.count; i++)
        if (model->roles.inputs[i] == INPUT_REQUIRED && !board_encodes(board, i))
            json_object_set_new(inputs, model->graph->inputs.items[i].name, example_tensor(model, i));
    if (json_object_size(inputs) == 1 && !board)
        json_object_set(example, "input", json_object_iter_value(json_object_iter(inputs)));
    else if (json_object_size(inputs) > 0 || !board)
        json_object_set(example, "inputs", inputs);
    json_decref(inputs);
    if (model->roles.value.view != VIEW_OF_MOVER && !board)
        json_object_set_new(example, "to_move", json_integer(0));
    return example;
}

/* NULL for a whole tensor. */
static json_t *describe_slice(int64_t start, int64_t end) {
    return end ? describe_sizes((int64_t[]){start, end}, 2) : NULL;
}

static json_t *describe_appended(const Model *model) {
    const PolicyRole *policy = &model->roles.policy;
    json_t *list = policy->appended_count > 0 ? json_array() : NULL;
    for (int i = 0; i < policy->appended_count; i++) {
        const AppendedScores *scores = &policy->appended[i];
        json_array_append_new(list, json_pack("{s:s, s:o*}", "tensor",
                                              model->graph->results.items[scores->result].name, "slice",
                                              describe_slice(scores->start, scores->end)));
    }
    return list;
}

static json_t *describe_policy(const Model *model) {
    const PolicyRole *policy = &model->roles.policy;
    return json_pack("{s:s, s:o*, s:o*, s:s, s:o}", "tensor",
                     model->graph->results.items[policy->result].name, "slice",
                     describe_slice(policy->part.start, policy->part.end), "append", describe_appended(model),
                     "kind", policy_kind_name(policy->declared_kind), "branches",
                     describe_sizes(policy->branches.sizes, policy->branches.count));
}

static json_t *describe_value(const Model *model) {
    const Roles *roles = &model->roles;
    if (roles->value.result == NO_ROLE)
        return json_null();
    return roles_describe_value(&roles->value, model->graph);
}

static json_t *describe_mask(const Model *model) {
    const Roles *roles = &model->roles;
    if (roles->mask.input == NO_ROLE)
        return json_null();
    return json_pack("{s:s, s:f, s:f}", "input", model->graph->inputs.items[roles->mask.input].name, "legal",
                     roles->mask.legal, "illegal", roles->mask.illegal);
}

static json_t *describe_memory(const Model *model) {
    const Graph *graph = model->graph;
    json_t *pairs = model->roles.memory_count ? json_array() : json_null();
    for (int i = 0; i < model->roles.memory_count; i++)
        json_array_append_new(
            pairs, json_pack("{s:s, s:s}", "input", graph->inputs.items[model->roles.memory[i].input].name,
                             "output", graph->results.items[model->roles.memory[i].result].name));
    return pairs;
}

static json_t *describe_roles(const Model *model) {
    json_t *policy = roles_have_policy(&model->roles) ? describe_policy(model) : json_null();
    json_t *roles = json_pack("{s:o, s:o, s:o, s:o}", "policy", policy, "value", describe_value(model),
                              "mask", describe_mask(model), "memory", describe_memory(model));
    for (Extra extra = 0; extra < EXTRA_COUNT; extra++) {
        const ExtraRole *role = &model->roles.extras[extra];
        if (role->is_present)
            json_object_set_new(roles, extra_name(extra),
                                json_pack("{s:s}", "tensor", model->graph->results.items[role->result].name));
    }
    return roles;
}

static json_t *describe_board(const Model *model) {
    const Board *board = model->board;
    if (!board)
        return json_null();
    const Game *game = board->game;
    json_t *report = json_pack("{s:s?, s:i, s:i, s:i}", "rules", game->name, "rows", game->rows, "columns",
                               game->columns, "symmetry_count", game->symmetry_count);
    json_object_update_new(report, game->rules->describe_settings(game));
    if (model_takes_any_size(model) && game->rules->read_size)
        json_object_set_new(report, "any_size", json_true());
    return report;
}

json_t *describe_model(const Model *model) {
    const Graph *graph = model->graph;
    json_t *inputs = json_array();
    json_t *outputs = json_array();
    json_t *notes = json_array();
    for (int i = 0; i < graph->inputs.count; i++)
        json_array_append_new(inputs,
                              describe_port(&graph->inputs.items[i], "role",
                                            json_string(describe_input_role(model->roles.inputs[i]))));
    for (int i = model->roles.first_output; i < graph->results.count; i++)
        json_array_append_new(outputs, describe_port(&graph->results.items[i], "sampled",
                                                     json_boolean(graph->results.items[i].tensor->sampled)));
    for (int i = 0; i < model->notes.count; i++)
        json_array_append_new(notes, json_string(model->notes.lines[i]));
    static const PolicyRole no_policy = {0};
    const PolicyRole *policy = roles_have_policy(&model->roles) ? &model->roles.policy : &no_policy;
    const Branches *branches = &policy->branches;
    PlacementReport placement;
    placement_report(model, &placement);
    Error unused;
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:o, s:o, s:I, s:o, s:o, s:o, s:b, s:o, s:o}", "name",
                     model->name, "model_version", model->version, "backend", placement.backend, "precision",
                     placement.precision, "products", placement.products, "inputs", inputs, "outputs",
                     outputs, "actions", (json_int_t)policy->actions, "branches",
                     describe_sizes(branches->sizes, branches->count), "roles", describe_roles(model),
                     "board", describe_board(model), "searchable", search_accepts(model, &unused), "notes",
                     notes, "example", describe_example(model));
}

static bool has_a_role(const Model *model, const Tensor *tensor) {
    for (int i = 0; i < model->roles.first_output; i++)
        if (model->graph->results.items[i].tensor == tensor)
            return true;
    return false;
}

/* The widest output that could be one, or NULL. */
static const char *likeliest_policy(const Model *model) {
    const Port *best = NULL;
    for (int i = model->roles.first_output; i < model->graph->results.count; i++) {
        const Port *port = &model->graph->results.items[i];
        const Tensor *tensor = port->tensor;
        if (guess_holds_scores(tensor) && guess_name_allows_policy(port->name) &&
            !has_a_role(model, tensor) && tensor_count(tensor) > (best ? tensor_count(best->tensor) : 1))
            best = port;
    }
    return best ? best->name : NULL;
}

json_t *describe_manifest(const Model *model) {
    json_t *manifest = json_pack("{s:i}", "format", MANIFEST_FORMAT);
    json_t *roles = describe_roles(model);
    const char *key = NULL;
    json_t *role = NULL;
    json_object_foreach(roles, key, role) {
        if (!json_is_null(role))
            json_object_set(manifest, key, role);
    }
    json_decref(roles);
    if (model->roles.has_better_value)
        json_object_set_new(manifest, "value",
                            roles_describe_value(&model->roles.better_value, model->graph));
    if (model->board)
        json_object_set_new(manifest, "board", json_deep_copy(model->board->settings));
    if (model->roles.policy.is_before_sampling) /* no one tensor holds it, so it stays inferred */
        json_object_del(manifest, "policy");
    else if (model->roles.policy.is_on_request)
        json_object_set_new(manifest, "policy", describe_policy(model));
    else if (model->roles.policy.result == NO_ROLE && likeliest_policy(model))
        json_object_set_new(manifest, "policy", json_pack("{s:s}", "tensor", likeliest_policy(model)));
    return manifest;
}
