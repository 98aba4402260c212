#include "model/backends/cuda/program/tower_run.h"

#include "base/integers.h"

enum {
    MIN_LAYERS = 2, /* not counting 1x1 layers, which fill only a third of each stage */
    MOST_STEPS_BEFORE_A_LAYER = 4,
};

/* The size of board that the next convolution reads. */
static bool find_board(const Assembly *assembly, ImageShape *board) {
    const Plan *plan = assembly->plan;
    for (int i = assembly->step; i < plan->step_count && i <= assembly->step + MOST_STEPS_BEFORE_A_LAYER; i++)
        if (plan->steps[i].is_layer && plan->steps[i].op.primitive == PRIMITIVE_CONV) {
            *board = plan->steps[i].conv.in;
            return board->height * board->width > 1;
        }
    return false;
}

/* A copy comes first if at all, and only the next step reads it, as a layer's input. */
static bool may_absorb_copy(const TowerRun *run, int step) {
    const Plan *plan = run->assembly->plan;
    int buffer = plan->steps[step].out.buffer;
    return run->match_count == 0 && run->assembly->readers[buffer] == 1 && step + 1 < plan->step_count &&
           plan->steps[step + 1].is_layer && plan->steps[step + 1].in[AFFINE_X].buffer == buffer;
}

/* A step that fewer results need is a head's, and may read what was never computed for this batch. */
static void collect_matches(TowerRun *run) {
    const Plan *plan = run->assembly->plan;
    int step = run->assembly->step;
    while (step < plan->step_count && run->match_count < TOWER_MAX_MATCHES &&
           plan->steps[step].needed_by == run->assembly->needed_by) {
        TowerMatch *match = &run->matches[run->match_count];
        if (!tower_match(run->assembly, step, &run->board, match))
            return;
        if (match->parts[0].op.kind == TOWER_LOAD && !may_absorb_copy(run, step))
            return;
        step += match->step_count;
        run->match_count++;
    }
}

static const TowerPart *layer_of(const TowerMatch *match) {
    return match->parts[0].op.kind == TOWER_CONV ? &match->parts[0] : NULL;
}

static int64_t work_for_outputs(const TowerRun *run, int outputs) {
    int64_t work = 0;
    for (int i = 0; i < run->match_count; i++) {
        const TowerPart *layer = layer_of(&run->matches[i]);
        if (layer && layer->conv.outputs == outputs)
            work += (int64_t)outputs * tower_layer_stages(layer->op.radius, layer->op.channels);
    }
    return work;
}

static int usual_outputs(const TowerRun *run) {
    int usual = 0;
    for (int i = 0; i < run->match_count; i++) {
        const TowerPart *layer = layer_of(&run->matches[i]);
        if (layer && work_for_outputs(run, layer->conv.outputs) > work_for_outputs(run, usual))
            usual = layer->conv.outputs;
    }
    return usual;
}

/* Every layer is computed at the full width, so the run ends before one that is wider, or that would waste
 * more than half of it. Returns how many layers larger than 1x1 are left. */
static int cut_to_width(TowerRun *run) {
    int64_t usual = run->board.channels;
    int layers = 0;
    run->end = run->assembly->step;
    for (int i = 0; i < run->match_count; i++) {
        const TowerPart *layer = layer_of(&run->matches[i]);
        if (layer && (layer->conv.outputs > round_up(usual, TOWER_WIDTH_MULTIPLE) ||
                      2 * (int64_t)layer->conv.outputs < usual)) {
            run->match_count = i;
            break;
        }
        if (layer && layer->op.radius > 0)
            layers++;
        run->end += run->matches[i].step_count;
    }
    return layers;
}

bool tower_find_run(Assembly *assembly, TowerRun *run) {
    *run = (TowerRun){.assembly = assembly};
    if (!find_board(assembly, &run->board))
        return false;
    collect_matches(run);
    run->board.channels = usual_outputs(run);
    return cut_to_width(run) >= MIN_LAYERS;
}
