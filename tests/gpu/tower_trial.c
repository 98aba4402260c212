#include "tests/gpu/tower_trial.h"

#include "kernels/half.h"
#include "tests/gpu/device_fixture.h"

/* All ones is a NaN in either storage. */
enum { POISON = 0xff };

/* Of the largest number. The two round to FP16 at the same places, but not always the same way. */
static const float real_tolerance = 2e-3F;

static int64_t number_count(const Draft *draft, const TowerOp *op) {
    return (int64_t)draft->tower.params.positions * op->transfer.tensor.position_stride;
}

static int64_t byte_count(const Draft *draft, const TowerOp *op) {
    return number_count(draft, op) * storage_bytes(op->transfer.tensor.storage);
}

/* Where a draft's number stands in the op's tensor. */
static int64_t place_of(const Draft *draft, const TowerOp *op, int64_t index) {
    int64_t row = index / op->channels;
    return row / draft_cells(draft) * op->transfer.tensor.position_stride +
           row % draft_cells(draft) * op->transfer.cell_stride +
           index % op->channels * op->transfer.channel_stride;
}

TowerTransfer trial_tensor(const Trial *trial, int value, TensorForm form) {
    const Draft *draft = &trial->draft;
    int32_t channels = draft->values[value].channels;
    int32_t cells = (int32_t)draft_cells(draft);
    Storage storage = form == LIES_AS_CELLS_F16 ? STORAGE_F16 : STORAGE_F32;
    TowerOp op = {.channels = channels,
                  .transfer = {.tensor = {.position_stride = cells * channels, .storage = storage},
                               .cell_stride = form == LIES_AS_PLANES_F32 ? 1 : channels,
                               .channel_stride = form == LIES_AS_PLANES_F32 ? cells : 1}};

    void *data = malloc((size_t)byte_count(draft, &op));
    for (int64_t i = 0; i < number_count(draft, &op); i++) {
        float number = draft->values[value].numbers[i];
        if (storage == STORAGE_F16)
            ((uint16_t *)data)[place_of(draft, &op, i)] = half_from_float(number);
        else
            ((float *)data)[place_of(draft, &op, i)] = number;
    }
    op.transfer.tensor.data = upload(data, byte_count(draft, &op));
    free(data);
    return op.transfer;
}

static void add_transfer(Trial *trial, TowerOpKind kind, int value, TensorForm form) {
    TowerOp op = {.kind = kind,
                  .channels = trial->draft.values[value].channels,
                  .transfer = trial_tensor(trial, value, form)};
    tower_add(&trial->draft.tower, &(TowerPart){.op = op,
                                                .in = kind == TOWER_STORE ? value : NO_VALUE,
                                                .residual = NO_VALUE,
                                                .out = kind == TOWER_LOAD ? value : NO_VALUE});
}

void trial_load(Trial *trial, int value, TensorForm form) {
    add_transfer(trial, TOWER_LOAD, value, form);
}

void trial_store(Trial *trial, int value, TensorForm form) {
    add_transfer(trial, TOWER_STORE, value, form);
    const Tower *tower = &trial->draft.tower;
    cr_assert(trial->store_count < TRIAL_MAX_STORES, "a trial has too many stores");
    trial->stores[trial->store_count++] = &tower->parts[tower->part_count - 1];
}

void trial_upload(Trial *trial) {
    Tower *tower = &trial->draft.tower;
    cr_assert(tower_lay_out(tower), "the tower needs too many slots");
    TowerOp *ops = calloc((size_t)tower->op_bytes, 1);
    float *constants = calloc((size_t)tower->constant_bytes, 1);
    uint16_t *weights = calloc((size_t)tower->weight_bytes, 1);
    RedoFlag *flags = calloc((size_t)tower->params.positions, sizeof *flags);
    tower_pack_ops(tower, ops);
    tower_pack_constants(tower, constants);
    tower_pack_weights(tower, weights);

    tower->params.ops = upload(ops, tower->op_bytes);
    tower->params.constants = upload(constants, tower->constant_bytes);
    tower->params.weights = upload(weights, tower->weight_bytes);
    tower->params.flags = upload(flags, tower->params.positions * (int64_t)sizeof *flags);
    free(ops);
    free(constants);
    free(weights);
    free(flags);
}

static void fill(uint64_t address, int byte, int64_t bytes) {
    void *data = malloc((size_t)bytes);
    memset(data, byte, (size_t)bytes);
    overwrite(address, data, bytes);
    free(data);
}

static bool overflows(const Draft *draft, int64_t position) {
    return (draft->overflows >> position & 1) != 0;
}

static float tolerance_for(const Draft *draft, const TowerPart *store) {
    float largest = 0;
    for (int64_t i = 0; i < number_count(draft, &store->op); i++)
        largest = fmaxf(largest, fabsf(draft->values[store->in].numbers[i]));
    cr_assert(largest > 0, "a value is all zeros, which tests nothing");
    return draft->kind == NUMBERS_WHOLE ? 0 : real_tolerance * largest;
}

static void compare(const Draft *draft, const TowerPart *store, const char *what) {
    const TowerOp *op = &store->op;
    void *data = malloc((size_t)byte_count(draft, op));
    download(data, op->transfer.tensor.data, byte_count(draft, op));
    float tolerance = tolerance_for(draft, store);
    for (int64_t i = 0; i < number_count(draft, op); i++) {
        if (overflows(draft, i / op->transfer.tensor.position_stride))
            continue;
        int64_t place = place_of(draft, op, i);
        float got = op->transfer.tensor.storage == STORAGE_F16 ? half_to_float(((uint16_t *)data)[place])
                                                               : ((float *)data)[place];
        float expected = draft->values[store->in].numbers[i];
        cr_assert(fabsf(got - expected) <= tolerance, "%s: value %d, row %d, channel %d is %g, not %g", what,
                  store->in, (int)(i / op->channels), (int)(i % op->channels), got, expected);
    }
    free(data);
}

void trial_check(const Trial *trial, const TowerLaunch *launch) {
    const Draft *draft = &trial->draft;
    const TowerParams *params = &launch->params;
    char what[128];
    snprintf(what, sizeof what, "%s, %d of %dx%dx%d, %d in a block, %d stages",
             cuda_kernels[launch->tile->kernel].name, params->positions, params->board_rows,
             params->board_columns, params->width, params->boards_per_block, params->ring_stages);

    int64_t flag_bytes = params->positions * (int64_t)sizeof(RedoFlag);
    fill(params->flags, 0, flag_bytes);
    for (int i = 0; i < trial->store_count; i++)
        fill(trial->stores[i]->op.transfer.tensor.data, POISON, byte_count(draft, &trial->stores[i]->op));
    LaunchShape shape = {launch->blocks, 1, launch->threads, launch->shared_bytes};
    MUST(context_launch(context, launch->tile->kernel, shape, params, stream, error));

    for (int i = 0; i < trial->store_count; i++)
        compare(draft, trial->stores[i], what);
    RedoFlag *flags = malloc((size_t)flag_bytes);
    download(flags, params->flags, flag_bytes);
    for (int position = 0; position < params->positions; position++)
        cr_assert_eq(flags[position] != 0, overflows(draft, position), "%s: position %d is flagged wrongly",
                     what, position);
    free(flags);
}

void trial_clear(Trial *trial) {
    draft_clear(&trial->draft);
    free_uploads();
}
