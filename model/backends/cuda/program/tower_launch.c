/* Turns a run of steps into a tower, with its loads and stores, and assembles its one launch. */
#include "base/integers.h"
#include "model/backends/cuda/program/tower_run.h"

/* Where a residual waits. Device memory costs a pass each way, but saves a slot of shared memory. */
typedef enum { RESIDUALS_IN_SLOTS, RESIDUALS_IN_DEVICE_MEMORY } ResidualPlace;

typedef struct {
    const TowerRun *run;
    Tower *tower;
    ResidualPlace residuals;
    int in_scratch; /* the value that was last stored there, or NO_VALUE */
} Builder;

static const Buffer *buffer_of(const TowerRun *run, int value) {
    return &run->assembly->plan->buffers[value];
}

static int32_t channels_of(const TowerRun *run, int value) {
    return (int32_t)(buffer_of(run, value)->bytes / 4 / (run->board.height * run->board.width));
}

static bool is_made_inside(const TowerRun *run, int value) {
    for (int i = 0; i < run->match_count; i++)
        if (tower_match_result(&run->matches[i])->out == value)
            return true;
    return false;
}

static bool is_residual_after(const TowerRun *run, int index, int value) {
    for (int i = index + 1; value != NO_VALUE && i < run->match_count; i++) {
        const TowerPart *part = tower_match_result(&run->matches[i]);
        if (part->residual == value && part->in != value)
            return true;
    }
    return false;
}

/* With no operands yet. `home` gets its address once the tower is known to fit. */
static TowerPart part_with_tensor(const TowerRun *run, TowerOpKind kind, int value, int home) {
    int32_t channels = channels_of(run, value);
    return (TowerPart){.op = {.kind = kind,
                              .channels = channels,
                              .transfer = {.cell_stride = channels, .channel_stride = 1}},
                       .in = NO_VALUE,
                       .residual = NO_VALUE,
                       .out = NO_VALUE,
                       .home = home,
                       .affine = {{NULL, 0}, {NULL, 0}}};
}

static void load_if_absent(const Builder *builder, int value) {
    if (value == NO_VALUE)
        return;
    for (int i = 0; i < builder->tower->part_count; i++)
        if (builder->tower->parts[i].out == value)
            return;
    TowerPart load = part_with_tensor(builder->run, TOWER_LOAD, value, value);
    load.out = value;
    tower_add(builder->tower, &load);
}

static void store(const Builder *builder, int value, int home) {
    TowerPart part = part_with_tensor(builder->run, TOWER_STORE, value, home);
    part.in = value;
    tower_add(builder->tower, &part);
}

static bool has_residual_outside(const Builder *builder, const TowerPart *part) {
    if (builder->residuals == RESIDUALS_IN_SLOTS || part->residual == NO_VALUE || part->residual == part->in)
        return false;
    return part->residual == builder->in_scratch || !is_made_inside(builder->run, part->residual);
}

static void add_part(const Builder *builder, const TowerPart *part) {
    load_if_absent(builder, part->in);
    if (!has_residual_outside(builder, part)) {
        load_if_absent(builder, part->residual);
        tower_add(builder->tower, part);
        return;
    }

    TowerPart branch = *part;
    branch.residual = NO_VALUE;
    branch.op.activation = (Activation){ACTIVATION_NONE, 0, 0};
    tower_add(builder->tower, &branch);

    int home = part->residual == builder->in_scratch ? IN_SCRATCH : part->residual;
    TowerPart sum = part_with_tensor(builder->run, TOWER_SHIFTED, part->residual, home);
    sum.op.activation = part->op.activation;
    sum.in = part->out;
    sum.out = part->out;
    tower_add(builder->tower, &sum);
}

/* The scratch holds one value at a time, and any other stays in its slot. */
static bool goes_to_scratch(const Builder *builder, int index, int value) {
    const TowerRun *run = builder->run;
    return builder->residuals == RESIDUALS_IN_DEVICE_MEMORY && is_residual_after(run, index, value) &&
           !is_residual_after(run, index, builder->in_scratch) &&
           channels_of(run, value) <= builder->tower->params.width;
}

static void add_match(Builder *builder, int index) {
    const TowerRun *run = builder->run;
    const TowerMatch *match = &run->matches[index];
    for (int i = 0; i < match->part_count; i++)
        add_part(builder, &match->parts[i]);

    int value = tower_match_result(match)->out;
    if (buffer_of(run, value)->last_step >= run->end)
        store(builder, value, value);
    if (goes_to_scratch(builder, index, value)) {
        store(builder, value, IN_SCRATCH);
        builder->in_scratch = value;
    }
}

/* Returns whether a block can take one board. */
static bool build(const TowerRun *run, ResidualPlace residuals, Tower *tower) {
    *tower = (Tower){.params = {.flags = run->assembly->flags,
                                .board_rows = (int32_t)run->board.height,
                                .board_columns = (int32_t)run->board.width,
                                .width = (int32_t)round_up(run->board.channels, TOWER_WIDTH_MULTIPLE),
                                .positions = 1}};
    Builder builder = {run, tower, residuals, NO_VALUE};
    for (int i = 0; i < run->match_count; i++)
        add_match(&builder, i);
    if (!tower_lay_out(tower))
        return false;
    return tower_choose(&tower->params, 1, run->assembly->program->options.max_shared_bytes,
                        &(TowerLaunch){0});
}

static bool reads_a_tensor(const TowerPart *part) {
    return part->op.kind == TOWER_LOAD || part->op.kind == TOWER_SCALED || part->op.kind == TOWER_SHIFTED;
}

static bool uses_scratch(const TowerPart *part) {
    return !part->source && part->home == IN_SCRATCH;
}

static Operand tensor_of(const TowerPart *part) {
    return part->source ? *part->source : (Operand){.view.element = ELEMENT_F32, .buffer = part->home};
}

/* The arena may give an output the place of an input that no later step reads. But one block may store its
 * boards before another has read its own. */
static bool overlaps_an_input(const TowerRun *run, const Tower *tower, const Buffer *output) {
    for (int i = 0; i < tower->part_count; i++) {
        const TowerPart *part = &tower->parts[i];
        int buffer = reads_a_tensor(part) && !uses_scratch(part) ? tensor_of(part).buffer : NO_BUFFER;
        if (buffer == NO_BUFFER || run->assembly->moved[buffer])
            continue;
        const Buffer *input = buffer_of(run, buffer);
        if (input->offset < output->offset + output->bytes && output->offset < input->offset + input->bytes)
            return true;
    }
    return false;
}

/* It is where a layer would pad its input, which no layer does meanwhile. */
static DeviceTensor scratch_for(Assembly *assembly, const TowerParams *params) {
    int32_t count = params->board_rows * params->board_columns * params->width;
    Program *program = assembly->program;
    program->padded_bytes = max_i64(program->padded_bytes, count * storage_bytes(STORAGE_F16));
    return (DeviceTensor){assembly->padded, count, STORAGE_F16};
}

static void place_tensors(const TowerRun *run, Tower *tower) {
    for (int i = 0; i < tower->part_count; i++) {
        TowerPart *part = &tower->parts[i];
        bool stores = part->op.kind == TOWER_STORE;
        if (!stores && !reads_a_tensor(part))
            continue;
        if (uses_scratch(part)) {
            part->op.transfer.tensor = scratch_for(run->assembly, &tower->params);
            continue;
        }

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
    TowerRun run;
    if (!tower_find_run(assembly, &run))
        return 0;
    Tower tower;
    bool fits = build(&run, RESIDUALS_IN_SLOTS, &tower);
    if (!fits)
        fits = build(&run, RESIDUALS_IN_DEVICE_MEMORY, &tower);
    if (!fits)
        return 0;

    place_tensors(&run, &tower);
    pack(assembly, &tower);
    Launch *launch = assembly_launch(assembly, tower_tiles[0].kernel, 1);
    launch->params.tower = tower.params;
    launch->shared_bytes = assembly->program->options.max_shared_bytes;
    launch->fit = fit_to_batch;
    return run.end - assembly->step;
}
