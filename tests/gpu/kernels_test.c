/* The convolution kernels against plain loops, at sizes below, at and above each tile.
 * ONLY_TILE may name one kernel. */
#include "base/integers.h"
#include "kernels/half.h"
#include "model/backends/cuda/program/assembly.h"
#include "tests/gpu/device_numbers.h"

#include <stdlib.h>
#include <string.h>

enum { BIAS_PADDING = 8, HALF_MAX = 65504 };

TestSuite(gpu_conv, .init = open_device, .fini = close_device);
/* Short enough for compute-sanitizer. */
TestSuite(gpu_conv_brief, .init = open_device, .fini = close_device);

static View channels_last(float *data, int64_t n, int64_t c, int64_t h, int64_t w) {
    return (View){data, ELEMENT_F32, {4, {n, c, h, w}}, {h * w * c, 1, w * c, c}};
}

typedef struct {
    int images, height, width, chunks, outputs;
    WindowAxis y, x;
    float scale; /* of the input */
} Case;

/* A case as one kernel takes it. `out.host` gets the plain loops' bare product. */
typedef struct {
    const char *name;
    const Case *shape;
    Numbers in, weights, bias, residual, out;
    ConvParams params;
} Layer;

static int64_t output_size(const WindowAxis *axis, int64_t in) {
    int64_t span = (axis->size - 1) * axis->dilation + 1;
    return (in + axis->pad_before + axis->pad_after - span) / axis->stride + 1;
}

/* `variant` picks the storages, the activation, and whether there is a residual. */
static Layer prepare(KernelId kernel, const Case *c, int variant) {
    static const Activation activations[] = {
        {ACTIVATION_NONE, 0, 0}, {ACTIVATION_CLAMP, 0, INFINITY}, {ACTIVATION_MISH, 0, 0}};
    Storage storage = cuda_kernels[kernel].element_bytes == 2 ? STORAGE_F16 : STORAGE_F32;
    Storage out_storage = variant % 2 ? STORAGE_F16 : STORAGE_F32;
    Storage residual_storage = variant / 2 % 2 ? STORAGE_F16 : STORAGE_F32;
    bool has_residual = variant % 5 != 0;

    int64_t channels = (int64_t)c->chunks * CUDA_CHUNK_BYTES / storage_bytes(storage);
    int64_t height = output_size(&c->y, c->height);
    int64_t width = output_size(&c->x, c->width);
    int64_t depth = c->y.size * c->x.size * channels;
    int64_t count = c->images * height * width * c->outputs;

    Layer layer = {.name = cuda_kernels[kernel].name, .shape = c};
    layer.in = numbers(channels * c->images * c->height * c->width, storage, fmaxf(1, c->scale));
    layer.weights = numbers(c->outputs * depth, storage, 4 / sqrtf((float)depth));
    layer.bias = numbers(round_up(c->outputs, BIAS_PADDING), STORAGE_F32, 1);
    if (has_residual)
        layer.residual = numbers(count, residual_storage, 1);
    layer.out = numbers(count, out_storage, NAN);
    RedoFlag *no_flags = calloc((size_t)c->images, sizeof *no_flags);
    uint64_t flags = upload(no_flags, c->images * (int64_t)sizeof *no_flags);
    free(no_flags);

    layer.params = (ConvParams){.in = layer.in.device.data,
                                .weights = layer.weights.device.data,
                                .bias = layer.bias.device.data,
                                .out = layer.out.device,
                                .residual = layer.residual.device,
                                .flags = flags,
                                .y = device_window_axis(&c->y, c->height, height),
                                .x = device_window_axis(&c->x, c->width, width),
                                .rows = (int32_t)(c->images * height * width),
                                .rows_per_position = (int32_t)(height * width),
                                .in_channels = (int32_t)channels,
                                .out_channels = c->outputs,
                                .activation = activations[variant % COUNT_OF(activations)]};
    return layer;
}

static void release(Layer *layer) {
    free_uploads();
    free(layer->in.host);
    free(layer->weights.host);
    free(layer->bias.host);
    free(layer->residual.host);
    free(layer->out.host);
}

static void multiply_in_plain_loops(const Layer *layer) {
    const Case *c = layer->shape;
    const ConvParams *params = &layer->params;
    View out = channels_last(layer->out.host, c->images, c->outputs, params->y.out, params->x.out);
    View in = channels_last(layer->in.host, c->images, params->in_channels, c->height, c->width);
    View weights = channels_last(layer->weights.host, c->outputs, params->in_channels, c->y.size, c->x.size);
    plain_conv(&(Window){c->y, c->x}, &out, &in, &weights);
}

static float expected_at(const Layer *layer, int64_t index) {
    float sum = layer->out.host[index] + layer->bias.host[index % layer->shape->outputs];
    if (layer->residual.host)
        sum += layer->residual.host[index];
    return activation_apply(&layer->params.activation, sum);
}

/* Returns whether the image overflows FP16, after which its numbers are void. */
static bool compare_image(const Layer *layer, const void *got, int64_t image) {
    const Case *c = layer->shape;
    bool is_half = layer->out.device.storage == STORAGE_F16;
    int64_t count = (int64_t)layer->params.rows_per_position * c->outputs;
    for (int64_t i = image * count; i < (image + 1) * count; i++) {
        float expected = expected_at(layer, i);
        if (is_half && fabsf(expected) > HALF_MAX)
            return true;
        float value = is_half ? half_to_float(((const uint16_t *)got)[i]) : ((const float *)got)[i];
        float sum_error = 1e-4F * fmaxf(1, c->scale);
        float store_error = is_half ? 5e-4F * fabsf(expected) : 0;
        cr_assert(fabsf(value - expected) <= sum_error + store_error,
                  "%s, %d of %dx%d, %d->%d: [%d] is %g, not %g", layer->name, c->images, c->height, c->width,
                  layer->params.in_channels, c->outputs, (int)i, value, expected);
    }
    return false;
}

/* Returns how many positions were flagged. */
static int check(KernelId kernel, const Case *c, int variant) {
    Layer layer = prepare(kernel, c, variant);
    int64_t out_bytes = (int64_t)layer.params.rows * c->outputs * storage_bytes(layer.out.device.storage);
    void *got = calloc((size_t)out_bytes, 1);
    RedoFlag *flags = calloc((size_t)c->images, sizeof *flags);
    MUST(context_launch_conv(context, kernel, &layer.params, stream, error));
    download(got, layer.out.device.data, out_bytes);
    download(flags, layer.params.flags, c->images * (int64_t)sizeof *flags);

    multiply_in_plain_loops(&layer);
    int flagged = 0;
    for (int image = 0; image < c->images; image++) {
        bool overflows = compare_image(&layer, got, image);
        cr_assert_eq(flags[image], overflows, "%s flags position %d wrongly", layer.name, image);
        if (overflows)
            flagged++;
    }
    release(&layer);
    free(flags);
    free(got);
    return flagged;
}

static void for_each_tile(void (*test)(KernelId kernel)) {
    const char *only = getenv("ONLY_TILE");
    int tested = 0;
    for (KernelId kernel = 0; cuda_kernels[kernel].rows > 0; kernel++) {
        if (only && strcmp(only, cuda_kernels[kernel].name) != 0)
            continue;
        test(kernel);
        tested++;
    }
    cr_assert(tested > 0, "ONLY_TILE names no tile");
}

static const WindowAxis same_3 = {3, 1, 1, 1, 1};

static void straddle_tile(KernelId kernel) {
    const KernelInfo *tile = &cuda_kernels[kernel];
    int rows[] = {1, tile->rows - 1, tile->rows, tile->rows + 1, 2 * tile->rows + 5};
    int columns[] = {1, 7, tile->columns - 8, tile->columns, tile->columns + 1, tile->columns + 8};
    static const int chunks[] = {1, 3, 4, 9, 16, 33, 130};
    int pairs = COUNT_OF(rows) * COUNT_OF(columns);
    for (int i = 0; i < pairs; i++) {
        Case product = {.images = rows[i % COUNT_OF(rows)],
                        .height = 1,
                        .width = 1,
                        .chunks = chunks[i % COUNT_OF(chunks)],
                        .outputs = columns[i % COUNT_OF(columns)],
                        .y = WINDOW_AXIS_POINT,
                        .x = WINDOW_AXIS_POINT};
        check(kernel, &product, (int)kernel * pairs + i + i / COUNT_OF(columns));
    }
}

Test(gpu_conv, products_that_straddle_each_tile) {
    for_each_tile(straddle_tile);
}

static void try_boards(KernelId kernel) {
    for (int side = 1; side <= 25; side++) {
        Case board = {.images = 1 + 20 / side / side,
                      .height = side,
                      .width = side == 6 ? 7 : side,
                      .chunks = 1 + side % 3,
                      .outputs = side % 2 ? 5 : 16,
                      .y = same_3,
                      .x = same_3};
        check(kernel, &board, side + (int)kernel);
    }
}

Test(gpu_conv, boards_from_1x1_to_25x25) {
    for_each_tile(try_boards);
}

static void try_windows(KernelId kernel) {
    static const WindowAxis axes[] = {{5, 1, 1, 2, 2}, {3, 2, 1, 0, 1}, {3, 1, 2, 2, 2},
                                      {8, 4, 1, 0, 0}, {2, 1, 1, 3, 0}, {1, 2, 1, 0, 0}};
    for (int i = 0; i < 2 * COUNT_OF(axes); i++)
        check(kernel, &(Case){2, 9, 12, 1 + i % 5, 8 + i, axes[i / 2], axes[(i * 5 + 1) % COUNT_OF(axes)], 0},
              i + (int)kernel);
}

Test(gpu_conv, strides_dilations_and_uneven_padding) {
    for_each_tile(try_windows);
}

static void overflow(KernelId kernel) {
    enum { IMAGES = 40, LINEAR_INTO_FP16 = 3 };
    for (int outputs = 7; outputs <= 8; outputs++) {
        int flagged =
            check(kernel, &(Case){IMAGES, 2, 2, 4, outputs, same_3, same_3, 30000}, LINEAR_INTO_FP16);
        cr_assert(flagged > 0 && flagged < IMAGES, "%d positions overflowed, which tests nothing", flagged);
    }
}

Test(gpu_conv, an_overflow_flags_only_its_own_position) {
    for_each_tile(overflow);
}

/* Deep enough for every stage of shared memory to be used again. Whole chunks of outputs are stored in
 * another way than the rest. */
static void reuse_stages(KernelId kernel) {
    check(kernel, &(Case){2, 6, 7, 16, 24, same_3, same_3, 0}, 1);
    check(kernel, &(Case){1, 3, 3, 16, 7, same_3, same_3, 0}, 2);
}

Test(gpu_conv_brief, ragged_blocks_that_reuse_their_stages) {
    for_each_tile(reuse_stages);
}
