/* Finds the longest run of steps that makes a tower, and assembles its one launch. */
#include "base/integers.h"
#include "model/backends/cuda/program/tower_steps.h"

enum {
    MIN_LAYERS = 2, /* not counting 1x1 layers, which fill only a third of each stage */
    MOST_STEPS_BEFORE_A_LAYER = 4,
    /* A match may load its input and its residual, become two parts, and store its output. */
    MAX_MATCHES = TOWER_MAX_PARTS / 5,
};

typedef struct {
    Assembly *assembly;
    ImageShape board; /* with the channels that most of the arithmetic writes */
    TowerMatch matches[MAX_MATCHES];
    int match_count;
    int end; /* the step after it */
} Run;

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
static bool may_absorb_copy(const Run *run, int step) {
    const Plan *plan = run->assembly->plan;
    int buffer = plan->steps[step].out.buffer;
    return run->match_count == 0 && run->assembly->readers[buffer] == 1 && step + 1 < plan->step_count &&
           plan->steps[step + 1].is_layer && plan->steps[step + 1].in[AFFINE_X].buffer == buffer;
}

/* A step that fewer results need is a head's, and may read what was never computed for this batch. */
static void collect_matches(Run *run) {
    const Plan *plan = run->assembly->plan;
    int step = run->assembly->step;
    while (step < plan->step_count && run->match_count < MAX_MATCHES &&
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

static int64_t work_for_outputs(const Run *run, int outputs) {
    int64_t work = 0;
    for (int i = 0; i < run->match_count; i++) {
        const TowerPart *layer = layer_of(&run->matches[i]);
        if (layer && layer->conv.outputs == outputs)
            work += (int64_t)outputs * tower_layer_stages(layer->op.radius, layer->op.channels);
    }
    return work;
}

static int usual_outputs(const Run *run) {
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
static int cut_to_width(Run *run) {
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

static bool find_run(Run *run) {
    if (!find_board(run->assembly, &run->board))
        return false;
    collect_matches(run);
    run->board.channels = usual_outputs(run);
    return cut_to_width(run) >= MIN_LAYERS;
}

static const Buffer *buffer_of(const Run *run, int value) {
    return &run->assembly->plan->buffers[value];
}

/* Its tensor is filled in once the tower is known to fit. */
static TowerPart transfer_of(const Run *run, TowerOpKind kind, int value) {
    int32_t channels = (int32_t)(buffer_of(run, value)->bytes / 4 / (run->board.height * run->board.width));
    return (TowerPart){.op = {.kind = kind,
                              .channels = channels,
                              .transfer = {.cell_stride = channels, .channel_stride = 1}},
                       .in = kind == TOWER_STORE ? value : NO_VALUE,
                       .residual = NO_VALUE,
                       .out = kind == TOWER_LOAD ? value : NO_VALUE};
}

static void load_if_absent(const Run *run, Tower *tower, int value) {
    if (value == NO_VALUE)
        return;
    for (int i = 0; i < tower->part_count; i++)
        if (tower->parts[i].out == value)
            return;
    TowerPart load = transfer_of(run, TOWER_LOAD, value);
    tower_add(tower, &load);
}

static void add_parts(const Run *run, Tower *tower) {
    for (int i = 0; i < run->match_count; i++)
        for (int j = 0; j < run->matches[i].part_count; j++) {
            const TowerPart *part = &run->matches[i].parts[j];
            load_if_absent(run, tower, part->in);
            load_if_absent(run, tower, part->residual);
            tower_add(tower, part);
            if (part->out != NO_VALUE && buffer_of(run, part->out)->last_step >= run->end) {
                TowerPart store = transfer_of(run, TOWER_STORE, part->out);
                tower_add(tower, &store);
            }
        }
}

static bool reads_a_tensor(const TowerPart *part) {
    return part->op.kind == TOWER_LOAD || part->source;
}

static Operand tensor_of(const TowerPart *part) {
    if (part->source)
        return *part->source;
    return (Operand){.view.element = ELEMENT_F32,
                     .buffer = part->op.kind == TOWER_LOAD ? part->out : part->in};
}

/* The arena may give an output the place of an input that no later step reads. But one block may store its
 * boards before another has read its own. */
static bool overlaps_an_input(const Run *run, const Tower *tower, const Buffer *output) {
    for (int i = 0; i < tower->part_count; i++) {
        int buffer = reads_a_tensor(&tower->parts[i]) ? tensor_of(&tower->parts[i]).buffer : NO_BUFFER;
        if (buffer == NO_BUFFER || run->assembly->moved[buffer])
            continue;
        const Buffer *input = buffer_of(run, buffer);
        if (input->offset < output->offset + output->bytes && output->offset < input->offset + input->bytes)
            return true;
    }
    return false;
}

static void place_tensors(const Run *run, Tower *tower) {
    for (int i = 0; i < tower->part_count; i++) {
        TowerPart *part = &tower->parts[i];
        bool stores = part->op.kind == TOWER_STORE;
        if (!stores && !reads_a_tensor(part))
            continue;
        Operand operand = tensor_of(part);
        if (stores && overlaps_an_input(run, tower, buffer_of(run, operand.buffer)))
            assembly_move_buffer(run->assembly, operand.buffer);
        part->op.transfer.tensor = assembly_tensor(run->assembly, &operand);
    }
}

/* The ops hold addresses, which differ from one variant to the next. The rest is shared. */
static void pack(Assembly *assembly, Tower *tower) {
    const Step *first = &assembly->plan->steps[assembly->step];
    void *fill = NULL;
    tower->params.ops = assembly_constant(assembly, NULL, FORM_PLAIN, tower->op_bytes, &fill);
    if (fill)
        tower_pack_ops(tower, fill);
    tower->params.constants =
        assembly_constant(assembly, first, FORM_TOWER_CONSTANTS, tower->constant_bytes, &fill);
    if (fill)
        tower_pack_constants(tower, fill);
    tower->params.weights =
        assembly_constant(assembly, first, FORM_TOWER_WEIGHTS, tower->weight_bytes, &fill);
    if (fill)
        tower_pack_weights(tower, fill);
}

/* Until it is fitted, a launch's `shared_bytes` is the most that it may have. */
static void fit_to_batch(Launch *launch, int64_t positions, int multiprocessors) {
    launch->params.tower.positions = (int32_t)positions;
    TowerLaunch chosen;
    bool fits = tower_choose(&launch->params.tower, multiprocessors, launch->shared_bytes, &chosen);
    assert(fits); /* since one board does */
    (void)fits;

    launch->kernel = chosen.tile->kernel;
    launch->params.tower = chosen.params;
    launch->blocks = chosen.blocks;
    launch->blocks_y = 1;
    launch->threads = chosen.threads;
    launch->shared_bytes = chosen.shared_bytes;
}

int assemble_tower(Assembly *assembly) {
    Run run = {.assembly = assembly};
    if (!find_run(&run))
        return 0;

    Tower tower = {.params = {.flags = assembly->flags,
                              .board_rows = (int32_t)run.board.height,
                              .board_columns = (int32_t)run.board.width,
                              .width = (int32_t)round_up(run.board.channels, TOWER_WIDTH_MULTIPLE),
                              .positions = 1}};
    add_parts(&run, &tower);
    if (!tower_lay_out(&tower))
        return 0;
    int64_t max_shared_bytes = assembly->program->options.max_shared_bytes;
    TowerLaunch lone;
    if (!tower_choose(&tower.params, 1, max_shared_bytes, &lone))
        return 0;

    place_tensors(&run, &tower);
    pack(assembly, &tower);
    Launch *launch = assembly_launch(assembly, lone.tile->kernel, 1);
    launch->params.tower = tower.params;
    launch->shared_bytes = max_shared_bytes;
    launch->fit = fit_to_batch;
    return run.end - assembly->step;
}
