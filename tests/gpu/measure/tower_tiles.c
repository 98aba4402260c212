#include "base/integers.h"
#include "base/random.h"
#include "model/backends/cuda/gpu/modules.h"
#include "model/backends/cuda/program/tower.h"
#include "tests/gpu/measure/measurements.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 5, LAYERS = 2 * BLOCKS, TAPS = 9 };

static bool queue_tower(Meter *meter, const void *data, Error *error) {
    const TowerLaunch *launch = data;
    LaunchShape shape = {launch->blocks, 1, launch->threads, launch->shared_bytes};
    return context_launch(meter->context, launch->tile->kernel, shape, &launch->params, meter->stream, error);
}

/* Value 0 is the input, and layer n writes value n. */
static void add_parts(Tower *tower, int32_t channels, const float *weights, uint64_t in, uint64_t out) {
    int32_t count = tower->params.board_rows * tower->params.board_columns * channels;
    TowerOp transfer = {
        .kind = TOWER_LOAD, .channels = channels, .transfer = {{in, count, STORAGE_F16}, channels, 1}};
    tower_add(tower, &(TowerPart){.op = transfer, .in = NO_VALUE, .residual = NO_VALUE, .out = 0});

    TowerOp conv = {
        .kind = TOWER_CONV, .channels = channels, .activation = {ACTIVATION_CLAMP, 0, INFINITY}, .radius = 1};
    for (int layer = 1; layer <= LAYERS; layer++)
        tower_add(tower, &(TowerPart){.op = conv,
                                      .in = layer - 1,
                                      .residual = layer % 2 == 0 ? layer - 2 : NO_VALUE,
                                      .out = layer,
                                      .conv = {{weights, NULL}, channels}});

    transfer.kind = TOWER_STORE;
    transfer.transfer.tensor.data = out;
    tower_add(tower, &(TowerPart){.op = transfer, .in = LAYERS, .residual = NO_VALUE, .out = NO_VALUE});
}

/* In one piece: the weights, the constants and the ops. */
static bool upload_tower(Meter *meter, Tower *tower, char *image, int64_t bytes, Error *error) {
    Context *context = meter->context;
    tower_pack_weights(tower, (uint16_t *)image);
    tower_pack_constants(tower, (float *)(image + tower->weight_bytes));
    tower_pack_ops(tower, (TowerOp *)(image + tower->weight_bytes + tower->constant_bytes));

    TowerParams *params = &tower->params;
    if (!meter_allocate(meter, bytes, &params->weights, error))
        return false;
    params->constants = params->weights + (uint64_t)tower->weight_bytes;
    params->ops = params->constants + (uint64_t)tower->constant_bytes;
    if (!CUDA(cuMemcpyHtoDAsync, params->weights, image, (size_t)bytes, meter->stream))
        return false;
    return CUDA(cuStreamSynchronize, meter->stream);
}

static bool prepare_tower(Meter *meter, Tower *tower, int32_t channels, const float *weights, Error *error) {
    TowerParams *params = &tower->params;
    int64_t count = (int64_t)params->positions * params->board_rows * params->board_columns * channels;
    uint64_t in = 0;
    uint64_t out = 0;
    if (!meter_allocate_random(meter, count, STORAGE_F16, &in, error))
        return false;
    if (!meter_allocate(meter, count * storage_bytes(STORAGE_F16), &out, error))
        return false;
    if (!meter_allocate(meter, params->positions * (int64_t)sizeof(RedoFlag), &params->flags, error))
        return false;

    add_parts(tower, channels, weights, in, out);
    if (!tower_lay_out(tower))
        return error_set(error, ERROR_BAD_VALUE, "the tower needs too many slots");
    int64_t bytes = tower->weight_bytes + tower->constant_bytes + tower->op_bytes;
    char *image = calloc((size_t)bytes, 1);
    if (!image)
        return error_no_memory(error);
    bool ok = upload_tower(meter, tower, image, bytes, error);
    free(image);
    return ok;
}

static bool time_launch(Meter *meter, const TowerLaunch *launch, const TowerLaunch *chosen, Error *error) {
    const char *name = cuda_kernels[launch->tile->kernel].name;
    const TowerParams *params = &launch->params;
    double seconds = 0;
    if (!meter_time_in_graph(meter, (Work){queue_tower, launch}, &seconds, error)) {
        error_prefix(error, "%s: ", name);
        return false;
    }
    bool is_chosen =
        launch->tile == chosen->tile && params->boards_per_block == chosen->params.boards_per_block;
    printf(
        "{\"batch\": %d, \"tile\": \"%s\", \"boards\": %d, \"stages\": %d, \"chosen\": %s, \"us\": %.6g}\n",
        params->positions, name, params->boards_per_block, params->ring_stages, is_chosen ? "true" : "false",
        seconds / LAYERS * MICROSECONDS_PER_SECOND);
    return true;
}

static bool time_batch(Meter *meter, const TowerParams *params, Error *error) {
    int64_t max_shared_bytes = meter->context->max_shared_bytes;
    TowerLaunch chosen;
    if (!tower_choose(params, meter->context->multiprocessors, max_shared_bytes, &chosen))
        return true;
    for (int i = 0; i < TOWER_TILE_COUNT; i++)
        for (int boards = 1; boards <= params->positions; boards++) {
            TowerLaunch launch;
            if (!tower_fit(params, &tower_tiles[i], boards, max_shared_bytes, &launch))
                break;
            if (!time_launch(meter, &launch, &chosen, error))
                return false;
        }
    return true;
}

/* Scaled so that nothing overflows, and the same for every layer, though each gets its own copy. */
static float *random_weights(int64_t channels) {
    float *weights = calloc((size_t)(channels * channels * TAPS), sizeof *weights);
    uint64_t seed = 1;
    for (int64_t i = 0; weights && i < channels * channels * TAPS; i++)
        weights[i] = (2 * random_unit(&seed) - 1) / sqrtf((float)(channels * TAPS));
    return weights;
}

bool measure_tower(Meter *meter, LayerShape layer, const BatchSizes *batches, Error *error) {
    if (!modules_load(meter->context, EXPERIMENT_tower, error))
        return false;
    Tower tower = {.params = {.board_rows = layer.height,
                              .board_columns = layer.width,
                              .width = (int32_t)round_up(layer.channels, TOWER_WIDTH_MULTIPLE)}};
    for (int i = 0; i < batches->count; i++)
        tower.params.positions = (int32_t)max_i64(tower.params.positions, batches->sizes[i]);

    float *weights = random_weights(layer.channels);
    if (!weights)
        return error_no_memory(error);
    bool ok = prepare_tower(meter, &tower, layer.channels, weights, error);
    free(weights);

    for (int i = 0; ok && i < batches->count; i++) {
        tower.params.positions = (int32_t)batches->sizes[i];
        ok = time_batch(meter, &tower.params, error);
    }
    return ok;
}
