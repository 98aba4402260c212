/* boardeval inspect. */
#include "evaluator/placement.h"
#include "kernels/shape_text.h"
#include "server/api/describe.h"
#include "server/cli/commands.h"

#include <inttypes.h>

static json_t *describe_plan(const Model *model) {
    json_t *steps = json_array();
    for (int i = 0; model->plan && i < model->plan->step_count; i++) {
        const Step *step = &model->plan->steps[i];
        json_array_append_new(steps, json_pack("{s:s, s:s, s:o, s:I}", "step", step_text(step).text, "node",
                                               step->label, "shape", describe_shape(&step->out.view.shape),
                                               "flops", (json_int_t)(2 * step->multiply_adds)));
    }
    return steps;
}

static json_t *make_report(const Model *model) {
    json_t *report = describe_model(model);
    PlacementReport placement;
    placement_report(model, &placement);
    const BackendMemory *memory = &placement.memory;
    json_t *probe_error = model->is_checked ? json_real(placement.check_error) : json_null();
    json_object_update_new(report,
                           json_pack("{s:o, s:I, s:{s:I, s:I}, s:o, s:o}", "plan", describe_plan(model),
                                     "flops", (json_int_t)(2 * graph_multiply_adds(model->graph)), "memory",
                                     "weight_bytes", (json_int_t)memory->weight_bytes, "working_bytes",
                                     (json_int_t)memory->working_bytes, "probe_error", probe_error,
                                     "manifest", describe_manifest(model)));
    return report;
}

static void print_port(const Port *port, const char *remark) {
    printf("  %-32s %-8s %-14s %s\n", port->name, type_info(port->tensor->type)->name,
           shape_text(&port->shape).text, remark);
}

static void print_roles(const Model *model) {
    const Roles *roles = &model->roles;
    const Graph *graph = model->graph;
    printf("\nRoles\n");
    if (!roles_have_policy(roles))
        printf("  policy  none\n");
    else
        printf("  policy  %s: %s%s, %" PRId64 " actions in %d branch%s\n",
               graph->results.items[roles->policy.result].name, policy_kind_name(roles->policy.declared_kind),
               roles->policy.is_before_sampling ? " before sampling" : "", roles->policy.actions,
               roles->policy.branches.count, roles->policy.branches.count == 1 ? "" : "es");
    if (roles->value.result == NO_ROLE)
        printf("  value   none\n");
    else
        printf("  value   %s: %s\n", graph->results.items[roles->value.result].name,
               value_kind_name(roles->value.kind));
    if (roles->mask.input != NO_ROLE)
        printf("  mask    %s: %g is legal\n", graph->inputs.items[roles->mask.input].name, roles->mask.legal);
    for (int i = 0; i < roles->memory_count; i++)
        printf("  memory  %s -> %s\n", graph->results.items[roles->memory[i].result].name,
               graph->inputs.items[roles->memory[i].input].name);
}

static void print_board(const Model *model) {
    const Board *board = model->board;
    if (!board)
        return;
    const Game *game = board->game;
    printf("  board   %s: %d rows and %d columns, rules: %s, symmetries: %d\n",
           model->graph->inputs.items[board->input].name, game->rows, game->columns,
           game_has_rules(game) ? game->name : "none", game->symmetry_count);
}

static void print_plan(const Model *model) {
    PlacementReport placement;
    placement_report(model, &placement);
    const BackendMemory *memory = &placement.memory;
    if (model->plan)
        printf("\nPlan\n");
    for (int i = 0; model->plan && i < model->plan->step_count; i++) {
        const Step *step = &model->plan->steps[i];
        printf("  %3d  %-44s %-14s %s\n", i, step_text(step).text, shape_text(&step->out.view.shape).text,
               step->label);
    }
    printf("\nFLOPs   %.4g million a position\n", 2e-6 * graph_multiply_adds(model->graph));
    if (!model->plan)
        return;
    printf("Memory  %.1f MB of packed weights, and %.1f MB of working memory\n",
           1e-6 * (double)memory->weight_bytes, 1e-6 * (double)memory->working_bytes);
    if (model->is_checked)
        printf("Check   within %.1e of its baseline on probe positions\n", placement.check_error);
    else
        printf("Check   none; the notes say why\n");
    if (placement.reason[0])
        printf("        It runs a slower way, because %s\n", placement.reason);
}

static bool print_text(const Model *model, Error *error) {
    const Graph *graph = model->graph;
    PlacementReport placement;
    placement_report(model, &placement);
    printf("%s, version %s, on %s in %s\n\nInputs%s\n", model->name, model->version, placement.backend,
           placement.products, model->roles.has_batch_axis ? ", without the batch axis" : "");
    for (int i = 0; i < graph->inputs.count; i++)
        print_port(&graph->inputs.items[i], describe_input_role(model->roles.inputs[i]));
    printf("\nOutputs\n");
    for (int i = model->roles.first_output; i < graph->results.count; i++)
        print_port(&graph->results.items[i], graph->results.items[i].tensor->sampled ? "sampled" : "");
    print_roles(model);
    print_board(model);
    print_plan(model);
    if (model->notes.count == 0)
        return true;
    printf("\nNotes\n");
    for (int i = 0; i < model->notes.count; i++)
        printf("  - %s\n", model->notes.lines[i]);
    printf("\nTo settle the roles, check this manifest and save it beside the model as %s.json:\n",
           model->name);
    return print_json(describe_manifest(model), error);
}

bool command_inspect(const Options *options, const Runtime *runtime, Error *error) {
    Model *model = runtime_load(runtime, options->paths[0], error);
    if (!model)
        return false;
    bool ok = false;
    if (options->json)
        ok = print_json(make_report(model), error);
    else
        ok = print_text(model, error);
    model_release(model);
    return ok;
}
