#include "model/roles/roles.h"

#include "model/graph/build.h"
#include "model/graph/record.h"
#include "model/roles/final_ops.h"
#include "model/roles/guess.h"
#include "model/roles/names.h"

#include <inttypes.h>
#include <string.h>

/* Failures go to the graph. */
typedef struct {
    Imported *imported;
    Graph *graph;
    const Manifest *manifest;
    Roles *roles;
    Notes *notes;
} Assigner;

static int add_result(Graph *graph, const char *name, Tensor *tensor) {
    if (!ports_add(&graph->results, name, tensor))
        build_fail(graph, "out of memory");
    return graph->results.count - 1;
}

static const Port *named_port(const Assigner *assigner, const char *name) {
    const Ports *named = &assigner->imported->named;
    int index = name ? ports_find(named, name) : -1;
    if (name && index < 0)
        build_fail(assigner->graph, "the manifest names \"%s\", which cannot be used", name);
    return index < 0 ? NULL : &named->items[index];
}

static int named_input(Graph *graph, const char *key, const char *name) {
    int input = ports_find(&graph->inputs, name);
    Suggestion suggestion = {.word = name};
    for (int i = 0; input < 0 && i < graph->inputs.count; i++)
        suggestion_consider(&suggestion, graph->inputs.items[i].name);
    if (input < 0)
        build_fail(graph, "the manifest's %s is \"%s\", which is no input; %s", key, name,
                   suggestion_advice(&suggestion));
    return input;
}

static bool can_be_head(Graph *graph, const Port *port, const char *role) {
    if (port->tensor->type != TYPE_FLOAT || tensor_count(port->tensor) == 0)
        build_fail(graph, "the %s \"%s\" must hold floats", role, port->name);
    return !build_failed(graph);
}

static Port part_of(Graph *graph, const Port *whole, const Part *part) {
    Port port = *whole;
    if (build_failed(graph) || (!part->end && !part->count))
        return port;
    Tensor *flat = build_flatten(graph, whole->tensor);
    Tensor *indices = build_constant(graph, TYPE_INT64, &(Shape){1, {part->count}});
    if (!build_failed(graph))
        memcpy(indices->data, part->indices, (size_t)tensor_bytes(indices));
    port.tensor = part->end ? build_slice(graph, flat, 0, part->start, part->end - part->start, 1)
                            : build_take(graph, flat, indices, 0);
    if (build_failed(graph))
        error_prefix(&graph->error,
                     "the manifest's %s of \"%s\": ", part->end ? "policy.slice" : "value.indices",
                     whole->name);
    return port;
}

static bool fits_as_memory(const Tensor *input, const Tensor *output) {
    return input->type == output->type && tensor_count(input) == tensor_count(output);
}

/* Finds the pairs, and puts each one's output in `outputs`. */
static void pair_memory(const Assigner *assigner, const Port *outputs[MAX_MEMORIES], bool *taken) {
    Graph *graph = assigner->graph;
    Roles *roles = assigner->roles;
    const Manifest *manifest = assigner->manifest;
    const Ports *all = &assigner->imported->outputs;
    for (int i = 0; i < manifest->memory.count; i++) {
        int input = named_input(graph, "memory input", manifest->memory.pairs[i].input);
        const Port *output = named_port(assigner, manifest->memory.pairs[i].output);
        if (input < 0 || !output || !fits_as_memory(graph->inputs.items[input].tensor, output->tensor)) {
            build_fail(graph,
                       "the manifest's memory[%d] pairs an input and an output of different sizes or types",
                       i);
            return;
        }
        if (ports_find(all, output->name) >= 0)
            taken[ports_find(all, output->name)] = true;
        outputs[roles->memory_count] = output;
        roles->memory[roles->memory_count++].input = input;
    }
    /* The first input is the observation, even if it is called a state. */
    for (int i = 1; manifest->memory.stated == STATED_NOTHING && i < graph->inputs.count; i++)
        for (int j = 0; j < all->count && roles->memory_count < MAX_MEMORIES; j++) {
            const Port *input = &graph->inputs.items[i];
            const Port *output = &all->items[j];
            if (taken[j] || output->tensor->kind != TENSOR_COMPUTED ||
                !fits_as_memory(input->tensor, output->tensor) ||
                !names_pair_as_memory(input->name, output->name))
                continue;
            taken[j] = true;
            outputs[roles->memory_count] = output;
            roles->memory[roles->memory_count++].input = i;
            break;
        }
}

static void set_policy(const Assigner *assigner, const char *name, Logits *logits) {
    Graph *graph = assigner->graph;
    Roles *roles = assigner->roles;
    for (int i = 0; logits->part_count > 1 && i < logits->part_count; i++)
        logits->parts[i] = build_flatten(graph, logits->parts[i]);
    Tensor *scores =
        logits->part_count > 1 ? build_concat(graph, logits->parts, logits->part_count, 0) : logits->parts[0];
    const Branches *stated = &assigner->manifest->policy.branches;
    roles->policy.result = add_result(graph, name, scores);
    roles->policy.actions = tensor_count(scores);
    roles->policy.branches = stated->count ? *stated : logits->branches;
    int64_t total = 0;
    for (int i = 0; i < roles->policy.branches.count; i++)
        total += roles->policy.branches.sizes[i];
    if (total != roles->policy.actions)
        build_fail(graph,
                   "the manifest's policy.branches add up to %" PRId64 ", but \"%s\" has %" PRId64 " actions",
                   total, name, roles->policy.actions);
}

static void assign_policy(const Assigner *assigner, const Port *whole) {
    Roles *roles = assigner->roles;
    roles->policy.part = assigner->manifest->policy.part;
    Port part = part_of(assigner->graph, whole, &roles->policy.part);
    const Port *port = &part;
    PolicyKind stated = assigner->manifest->policy.kind;
    Logits logits = {0};
    if (!can_be_head(assigner->graph, port, "policy"))
        return;
    roles->policy.kind = POLICY_LOGITS;
    if (stated == POLICY_LOGITS && ends_in_softmax(port->tensor))
        notes_add(
            assigner->notes,
            "the manifest calls \"%s\" logits, but it ends in a softmax; its kind may be \"probabilities\"",
            port->name);
    /* Masking before the softmax keeps legal actions from underflowing beside a huge illegal one. */
    bool traced = stated != POLICY_LOGITS && find_logits(port->tensor, &logits);
    if (!traced) {
        append_logits(port->tensor, tensor_count(port->tensor), &logits);
        roles->policy.kind_is_assumed = stated == POLICY_UNSTATED;
        if (stated != POLICY_UNSTATED) {
            roles->policy.kind = stated;
        } else if (follows_softmax(port->tensor) || ends_in(port->tensor, ACTIVATION_SIGMOID)) {
            roles->policy.kind = POLICY_PROBABILITIES;
            roles->policy.kind_is_assumed = false;
            notes_add(assigner->notes,
                      "took \"%s\" as probabilities to renormalise, since it comes from a softmax or sigmoid",
                      port->name);
        }
    }
    roles->policy.declared_kind = !traced                          ? roles->policy.kind
                                  : gives_logarithms(port->tensor) ? POLICY_LOG_PROBABILITIES
                                                                   : POLICY_PROBABILITIES;
    set_policy(assigner, port->name, &logits);
}

/* ML-Agents exports only sampled actions, one Multinomial for each branch. */
static void assign_sampled_policy(const Assigner *assigner) {
    const Ports *sampled = &assigner->imported->sampled_logits;
    Logits logits = {0};
    for (int i = 0; i < sampled->count; i++) {
        Tensor *tensor = sampled->items[i].tensor;
        if (tensor->sampled || tensor->type != TYPE_FLOAT ||
            (!find_logits(tensor, &logits) && !append_logits(tensor, tensor->shape.dims[1], &logits)))
            return;
    }
    assigner->roles->policy.kind = assigner->roles->policy.declared_kind = POLICY_LOGITS;
    assigner->roles->policy.is_before_sampling = true;
    set_policy(assigner, sampled->items[0].name, &logits);
}

static void assign_value(const Assigner *assigner, const Port *whole) {
    Graph *graph = assigner->graph;
    Roles *roles = assigner->roles;
    const Manifest *manifest = assigner->manifest;
    roles->value.part = manifest->value.part;
    Port part = part_of(graph, whole, &roles->value.part);
    const Port *port = &part;
    if (!can_be_head(graph, port, "value"))
        return;
    bool stated = manifest->value.kind != VALUE_UNSTATED;
    ValueKind kind = stated ? manifest->value.kind : guess_value_kind(port);
    int64_t count = tensor_count(port->tensor);
    bool is_wdl = kind == VALUE_WDL || kind == VALUE_WDL_LOGITS;
    if (kind == VALUE_UNSTATED || (kind == VALUE_SCALAR && count != 1) || (is_wdl && count != 3))
        build_fail(
            graph,
            "the value \"%s\" has %" PRId64
            " numbers; value.kind \"scalar\" takes 1, \"wdl\" and \"wdl_logits\" 3, and \"per_player\" any",
            port->name, count);
    if (manifest->value.has_range && is_wdl)
        build_fail(graph, "the manifest's value.range does not apply to win, draw and loss; remove it");
    if (!stated && is_wdl && !name_has(port->name, "wdl"))
        notes_add(assigner->notes, "took the three numbers of \"%s\" as win, draw and loss, in that order",
                  port->name);
    if (!stated && kind == VALUE_PER_PLAYER)
        notes_add(assigner->notes, "took \"%s\" as one value for each player", port->name);
    if (!manifest->value.has_range && ends_in(port->tensor, ACTIVATION_SIGMOID))
        notes_add(assigner->notes,
                  "\"%s\" runs from 0 to 1 and is returned so; set value.range to [0, 1] in the manifest for "
                  "-1 to 1",
                  port->name);
    roles->value.result = add_result(graph, port->name, port->tensor);
    roles->value.kind = kind;
    roles->value.kind_is_assumed = !stated;
    roles->value.count = count;
    roles->value.low = manifest->value.has_range ? manifest->value.low : -1;
    roles->value.high = manifest->value.has_range ? manifest->value.high : 1;
    roles->value.view = manifest->value.stated == STATED_PRESENT && kind != VALUE_PER_PLAYER
                            ? manifest->value.view
                            : VIEW_OF_MOVER;
}

static bool fits_type(double number, DataType type) {
    return type == TYPE_FLOAT || (number >= (double)type_info(type)->min &&
                                  number <= (double)type_info(type)->max && number < 0x1p63);
}

static void assign_mask(const Assigner *assigner) {
    Graph *graph = assigner->graph;
    Roles *roles = assigner->roles;
    const Manifest *manifest = assigner->manifest;
    if (manifest->mask.stated == STATED_PRESENT) {
        roles->mask.input = named_input(graph, "mask.input", manifest->mask.input);
        roles->mask.legal = manifest->mask.legal;
        roles->mask.illegal = manifest->mask.illegal;
        const Tensor *mask = roles->mask.input < 0 ? NULL : graph->inputs.items[roles->mask.input].tensor;
        if (mask && tensor_count(mask) != roles->policy.actions)
            build_fail(graph,
                       "the mask \"%s\" has %" PRId64 " numbers, but the policy has %" PRId64 " actions",
                       manifest->mask.input, tensor_count(mask), roles->policy.actions);
        if (mask && !(fits_type(roles->mask.legal, mask->type) && fits_type(roles->mask.illegal, mask->type)))
            build_fail(graph, "the manifest's mask.legal and mask.illegal must fit %s",
                       type_info(mask->type)->name);
        return;
    }
    for (int i = 0;
         manifest->mask.stated == STATED_NOTHING && graph->inputs.count > 1 && i < graph->inputs.count; i++) {
        const Port *input = &graph->inputs.items[i];
        if (roles->policy.result != NO_ROLE && tensor_count(input->tensor) == roles->policy.actions &&
            name_has(input->name, "mask masks legal legals valid valids illegal invalid") &&
            !name_has(input->name, "attention attn padding board")) {
            roles->mask.input = i;
            roles->mask.legal = !name_has(input->name, "illegal invalid");
            roles->mask.illegal = 1 - roles->mask.legal;
            roles->mask.is_assumed = true;
            return;
        }
    }
}

static void assign_inputs(const Graph *graph, Roles *roles) {
    bool any_used = false;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = graph->inputs.items[i].tensor;
        int copies = 0;
        for (int j = roles->first_output; j < graph->results.count; j++)
            copies += graph->results.items[j].tensor == input;
        roles->inputs[i] = input->uses > copies ? INPUT_REQUIRED : INPUT_UNUSED;
        any_used |= input->uses > copies;
    }
    for (int i = 0; !any_used && i < graph->inputs.count; i++)
        roles->inputs[i] = INPUT_REQUIRED;
    if (roles->mask.input != NO_ROLE)
        roles->inputs[roles->mask.input] = INPUT_MASK;
    for (int i = 0; i < roles->memory_count; i++)
        roles->inputs[roles->memory[i].input] = INPUT_MEMORY;
}

static void drop_batch_axes(Ports *ports) {
    for (int i = 0; i < ports->count; i++) {
        Shape *shape = &ports->items[i].shape;
        if (shape->rank > 0 && shape->dims[0] == 1)
            memmove(shape->dims, shape->dims + 1, (size_t)--shape->rank * sizeof shape->dims[0]);
    }
}

static bool has_batch_axis(const Imported *imported, const Manifest *manifest) {
    if (manifest->batch_axis != STATED_NOTHING)
        return manifest->batch_axis == STATED_PRESENT;
    const Ports *inputs = &imported->graph->inputs;
    return imported->batch_is_free ||
           (inputs->count > 0 && inputs->items[0].shape.rank > 1 && inputs->items[0].shape.dims[0] == 1);
}

bool roles_assign(Imported *imported, const Manifest *manifest, Roles *roles, Notes *notes, Error *error) {
    *roles = (Roles){
        .policy.result = NO_ROLE, .value = {.result = NO_ROLE, .view = VIEW_OF_MOVER}, .mask.input = NO_ROLE};
    Graph *graph = imported->graph;
    Assigner assigner = {imported, graph, manifest, roles, notes};
    const Port *memory_outputs[MAX_MEMORIES] = {0};
    bool taken[GRAPH_MAX_PORTS] = {0};
    pair_memory(&assigner, memory_outputs, taken);

    Heads heads = {named_port(&assigner, manifest->policy.tensor),
                   named_port(&assigner, manifest->value.tensor)};
    guess_heads(imported, manifest, taken, &heads, notes);
    if (heads.policy)
        assign_policy(&assigner, heads.policy);
    else if (manifest->policy.stated == STATED_NOTHING && imported->sampled_logits.count > 0)
        assign_sampled_policy(&assigner);
    if (heads.value)
        assign_value(&assigner, heads.value);
    if (roles->policy.result == NO_ROLE && manifest->policy.stated == STATED_NOTHING)
        notes_add(notes, "could not tell which output, if any, is a policy; ask for `outputs` by name, or "
                         "write a manifest");
    assign_mask(&assigner);

    for (int i = 0; i < roles->memory_count && memory_outputs[i]; i++)
        roles->memory[i].result = add_result(graph, memory_outputs[i]->name, memory_outputs[i]->tensor);
    roles->first_output = graph->results.count;
    for (int i = 0; i < imported->outputs.count; i++)
        add_result(graph, imported->outputs.items[i].name, imported->outputs.items[i].tensor);
    if (build_failed(graph)) {
        *error = graph->error;
        return false;
    }
    graph_prune(graph);
    assign_inputs(graph, roles);
    roles->has_batch_axis = has_batch_axis(imported, manifest);
    if (roles->has_batch_axis) {
        drop_batch_axes(&graph->inputs);
        drop_batch_axes(&graph->results);
    }
    return true;
}

uint64_t roles_head_results(const Roles *roles) {
    uint64_t results = 0;
    for (int i = 0; i < roles->first_output; i++)
        results |= result_bit(i);
    return results;
}

uint64_t roles_default_results(const Roles *roles, const Graph *graph) {
    return roles_head_results(roles) | (roles_have_head(roles) ? 0 : record_repeatable_results(graph));
}

void roles_write_mask(const Roles *roles, const Graph *graph, const uint8_t *allowed, void *record) {
    void *mask = (char *)record + record_input_offset(graph, roles->mask.input);
    DataType type = graph->inputs.items[roles->mask.input].tensor->type;
    for (int64_t i = 0; i < roles->policy.actions; i++)
        type_store(type, mask, i, !allowed || allowed[i] ? roles->mask.legal : roles->mask.illegal);
}
