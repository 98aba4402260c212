#include "model/check/fixed_batch.h"

#include "kernels/shape_text.h"
#include "model/graph/passes.h"
#include "model/probes.h"

#include <inttypes.h>

static const double tolerance = 3e-4;

static bool all_ports_have_batch(const Imported *imported, int64_t batch) {
    const Ports *inputs = &imported->graph->inputs;
    for (int i = 0; i < inputs->count; i++)
        if (fixed_batch_axis(&inputs->items[i].shape, batch) < 0)
            return false;
    for (int i = 0; i < imported->outputs.count; i++) {
        const Port *output = &imported->outputs.items[i];
        if (!tensor_is_constant(output->tensor) && fixed_batch_axis(&output->shape, batch) < 0)
            return false;
    }
    return true;
}

static bool has_layer(const Graph *graph) {
    for (int i = 0; i < graph->tensor_count; i++)
        if (tensor_is_layer(graph->tensors[i]))
            return true;
    return false;
}

int64_t fixed_batch_of(const Imported *imported, const Manifest *manifest) {
    const Graph *graph = imported->graph;
    if (manifest->batch_axis == STATED_ABSENT || imported->batch_is_free || graph->inputs.count == 0)
        return 0;

    const Shape *first = &graph->inputs.items[0].shape;
    int64_t batch = first->rank > 0 ? first->dims[0] : 0;
    if (batch < 2)
        return 0;
    if (manifest->batch_axis == STATED_PRESENT)
        return batch;
    return first->rank > 1 && all_ports_have_batch(imported, batch) && has_layer(graph) ? batch : 0;
}

void fixed_batch_explain(int64_t batch, Error *error) {
    error_prefix(error,
                 "has a batch fixed at %" PRId64 " that cannot be rewritten for one position: ", batch);
    error_append(error, ". Export it with a free batch or a batch of 1. If its first axis is not a batch, "
                        "say \"batch_axis\": false in the manifest");
}

/* One position's part of a tensor of the original graph. A tensor with no batch is all of it. */
static View position_in(const Tensor *whole, const void *data, const Tensor *one, int64_t batch,
                        int64_t position) {
    View view = tensor_view(whole, (void *)data);
    int axis = fixed_batch_axis(&whole->shape, batch);
    if (axis >= 0 && tensor_count(whole) != tensor_count(one)) {
        view.shape.dims[axis] = 1;
        view.data = (char *)view.data + position * view.strides[axis] * element_bytes(view.element);
    }
    return view;
}

static void gather_inputs(const Probes *single, const Probes *whole) {
    for (int64_t position = 0; position < single->count; position++)
        for (int i = 0; i < single->graph->inputs.count; i++) {
            const Tensor *one = single->graph->inputs.items[i].tensor;
            View to = position_in(whole->graph->inputs.items[i].tensor,
                                  (const char *)whole->slots[0].input + record_input_offset(whole->graph, i),
                                  one, single->count, position);
            View from = tensor_view(one, (char *)single->slots[position].input +
                                             record_input_offset(single->graph, i));
            plain_copy(&to, &from);
        }
}

/* Compares a result of the original with the rewritten graph's `result`. Integers are left out,
 * since rounding may decide an ArgMax. `spare` holds one position's. */
static bool compare_result(const Probes *single, int result, const Probes *whole, int whole_result,
                           const Slot *spare, Error *error) {
    const Port *port = &single->graph->results.items[result];
    const Tensor *all = whole->graph->results.items[whole_result].tensor;
    for (int64_t position = 0; position < single->count; position++) {
        if (!(single->slots[position].wanted & result_bit(result)) ||
            !(whole->slots[0].wanted & result_bit(whole_result)))
            return true;
        View from = position_in(all, slot_result(whole->slots, whole->graph, whole_result), port->tensor,
                                single->count, position);
        if (shape_count(&from.shape) != tensor_count(port->tensor) ||
            (!all->data && tensor_count(all) == tensor_count(port->tensor)))
            return error_set(error, ERROR_BAD_MODEL, "\"%s\" comes out as %s", port->name,
                             shape_text(&port->tensor->shape).text);
        if (all->type != TYPE_FLOAT)
            continue;

        View expected = view_dense(spare->output, from.element, &from.shape);
        plain_copy(&expected, &from);
        const float *got = slot_result(&single->slots[position], single->graph, result);
        double difference = probes_difference(expected.data, got, tensor_count(port->tensor));
        if (!(difference <= tolerance))
            return error_set(error, ERROR_BAD_MODEL,
                             "\"%s\" then differs by %.2g, so positions in a batch may affect one another",
                             port->name, difference);
    }
    return true;
}

/* What a check holds. */
typedef struct {
    Plan *plan; /* of the original */
    Engine engine;
    Probes whole;  /* one batch for the original */
    Probes single; /* the same positions for the rewritten graph */
    Probes spare;
} Comparison;

static bool start_original(Comparison *comparison, const Model *model, Graph *graph, Error *error) {
    if (!passes_run(graph, error))
        return false;
    comparison->plan = plan_create(graph, error);
    if (!comparison->plan)
        return false;

    BackendSetup setup = {.graph = graph,
                          .plan = comparison->plan,
                          .pool = model->engine.setup.pool,
                          .isa = model->engine.setup.isa,
                          .max_batch = 1};
    return engine_start(&comparison->engine, &backend_cpu, &setup, error);
}

static bool compare_with_original(Comparison *comparison, const Model *model, Graph *graph, Error *error) {
    if (!start_original(comparison, model, graph, error))
        return false;

    Probes *whole = &comparison->whole;
    Probes *single = &comparison->single;
    uint64_t wanted = record_repeatable_results(model->graph);
    if (!probes_create(whole, graph, NULL, 1, 1, record_repeatable_results(graph), error))
        return false;
    /* A scale that is found at run time spans the original's batch, so there the positions are all one. */
    int64_t distinct = graph->is_quantised ? 1 : model->fixed_batch;
    if (!probes_create(single, model->graph, &model->roles, model->fixed_batch, distinct, wanted, error))
        return false;
    if (!probes_create(&comparison->spare, model->graph, NULL, 1, 1, wanted, error))
        return false;
    probes_restyle(single, &model->roles, model->probe_style, distinct);
    gather_inputs(single, whole);

    if (!probes_run(whole, &comparison->engine, error))
        return false;
    if (!probes_run(single, &model->engine, error))
        return false;
    for (int i = 0; i < graph->results.count; i++)
        if (!compare_result(single, model->roles.first_output + i, whole, i, comparison->spare.slots, error))
            return false;
    return true;
}

bool fixed_batch_check(const Model *model, Imported *original, Error *error) {
    Graph *graph = original->graph;
    graph->results = original->outputs;
    original->outputs = (Ports){0};

    Comparison comparison = {0};
    bool ok = compare_with_original(&comparison, model, graph, error);
    if (!ok)
        fixed_batch_explain(model->fixed_batch, error);

    probes_clear(&comparison.single);
    probes_clear(&comparison.whole);
    probes_clear(&comparison.spare);
    engine_stop(&comparison.engine);
    plan_destroy(comparison.plan);
    return ok;
}
