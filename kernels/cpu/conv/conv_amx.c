/* Dense layers and direct convolutions on AMX, in one BF16 product or three. See amx.h.
 *
 * A layer without a window is a single line of cells. Threads that share a layer each round their own rows,
 * which costs less than passing them between caches. */
#include "base/integers.h"
#include "kernels/cpu/conv/amx_rows.h"
#include "kernels/cpu/conv/conv.h"

#include <string.h>

enum {
    CHUNK_ROWS = 256,        /* of a layer without a window */
    MOST_CHUNK_CELLS = 8192, /* of all the images, which bounds the scratch */
    MULTIPLY_SAVING = 8,     /* how much quicker than a vector's multiply-adds, roughly */
    WEIGHT_LOAD_ROWS = 64,   /* take as long to multiply as their weights take to load */
};

static int64_t window_span(const WindowAxis *axis) {
    return (axis->size - 1) * axis->dilation;
}

static bool takes_axis(const WindowAxis *axis, int64_t length) {
    int64_t span = window_span(axis);
    return axis->stride == 1 && axis->pad_before <= span && axis->pad_after <= span && span <= 2 * length;
}

bool conv_amx_takes(const ConvShape *shape) {
    return shape->groups == 1 && shape->window.y.size * shape->window.x.size <= AMX_MAX_TAPS &&
           takes_axis(&shape->window.y, shape->in.height) && takes_axis(&shape->window.x, shape->in.width);
}

static int parts_of(const Conv *conv) {
    return conv->method->products == PRODUCTS_BF16X3 ? 2 : 1;
}

static int tap_count(const ConvShape *shape) {
    return (int)(shape->window.y.size * shape->window.x.size);
}

static int64_t slice_count(const ConvShape *shape) {
    return divide_up(shape->in.channels, AMX_DEPTH);
}

/* The weights of AMX_COLUMNS output channels. */
static int64_t block_floats(const Conv *conv) {
    return slice_count(&conv->shape) * tap_count(&conv->shape) * parts_of(conv) * AMX_BLOCK_TILES *
           AMX_TILE_FLOATS;
}

static int64_t weight_floats(const Conv *conv) {
    return divide_up(conv->shape.out.channels, AMX_COLUMNS) * block_floats(conv);
}

/* One output channel's weights for one slice and tap, which are `stride` apart. They are rounded as a row of
 * the input is, and each word goes to another row of the tile. */
static void pack_words(const Conv *conv, const float *weights, int64_t count, int64_t stride, float *column) {
    float row[AMX_DEPTH];
    for (int64_t k = 0; k < count; k++)
        row[k] = weights[k * stride];
    float words[2 * AMX_TILE_SIDE];
    conv->isa->amx->round_rows(row, 1, &(AmxInput){words, count, 1, parts_of(conv)}, 0, 1);
    for (int64_t part = 0; part < parts_of(conv); part++)
        for (int64_t word = 0; word < AMX_TILE_SIDE; word++)
            memcpy(column + part * AMX_BLOCK_TILES * AMX_TILE_FLOATS + word * AMX_TILE_SIDE,
                   words + part * AMX_TILE_SIDE + word, sizeof(float));
}

static void pack(const Conv *conv, const float *weights, float *packed) {
    int64_t inputs = conv->shape.in.channels;
    int64_t taps = tap_count(&conv->shape);
    for (int64_t output = 0; output < conv->shape.out.channels; output++, weights += inputs * taps) {
        int64_t tile = output % AMX_COLUMNS / AMX_TILE_SIDE;
        float *column = packed + output / AMX_COLUMNS * block_floats(conv) + tile * AMX_TILE_FLOATS +
                        output % AMX_TILE_SIDE;
        for (int64_t k = 0; k < inputs; k += AMX_DEPTH)
            for (int64_t tap = 0; tap < taps; tap++) {
                pack_words(conv, weights + k * taps + tap, min_i64(AMX_DEPTH, inputs - k), taps, column);
                column += (int64_t)parts_of(conv) * AMX_BLOCK_TILES * AMX_TILE_FLOATS;
            }
    }
}

/* The first of `left` images, or cells of a layer without a window, that are done at once. */
static AmxImages next_chunk(const Conv *conv, int64_t left) {
    const ConvShape *shape = &conv->shape;
    if (conv_is_pointwise(shape)) {
        int64_t cells = min_i64(left, CHUNK_ROWS);
        ConvShape line = {{1, cells, shape->in.channels}, {1, cells, shape->out.channels}, 1, shape->window};
        return (AmxImages){line, 1, parts_of(conv)};
    }
    int64_t most = clamp_i64(MOST_CHUNK_CELLS / (shape->in.height * shape->in.width), 1, AMX_TILE_SIDE);
    return (AmxImages){*shape, min_i64(left, most), parts_of(conv)};
}

static int64_t scratch_floats(const Conv *conv, int64_t images) {
    AmxImages largest = next_chunk(conv, conv_is_pointwise(&conv->shape) ? CHUNK_ROWS : images);
    return amx_rows_scratch_floats(&largest);
}

static int64_t cell_count(const AmxImages *images, const ImageShape *image) {
    return images->images * image->height * image->width;
}

typedef struct {
    const Conv *conv;
    const ConvCall *call;
    AmxImages images;
    int64_t first_in, first_out; /* in cells, through all the call's images */
    int64_t shares;
} Chunk;

/* In bands, each thread reads all the weights. Split by columns, each reads all the input, most of it from
 * other cores, which is slower. */
static bool splits_in_bands(const AmxImages *images) {
    const ConvShape *shape = &images->shape;
    int64_t input_bytes = cell_count(images, &shape->in) * shape->in.channels * (int64_t)sizeof(float);
    int64_t weight_bytes = conv_weight_count(shape) * images->parts * (int64_t)sizeof(uint16_t);
    return 2 * input_bytes >= weight_bytes;
}

static void run_shares(void *context, int64_t begin, int64_t end, int worker) {
    const Chunk *chunk = context;
    const ConvCall *call = chunk->call;
    const ConvShape *shape = &chunk->images.shape;
    const AmxKernels *amx = chunk->conv->isa->amx;
    bool in_bands = splits_in_bands(&chunk->images);
    int64_t cells = amx_rows_cell_count(shape);
    int64_t first_cell = in_bands ? cells * begin / chunk->shares : 0;
    int64_t end_cell = in_bands ? cells * end / chunk->shares : cells;
    AmxProduct product =
        amx_rows_prepare(amx, &chunk->images, call->in + chunk->first_in * shape->in.channels, first_cell,
                         end_cell, call->scratch + worker * call->scratch_stride);
    if (product.pairs == 0)
        return;

    int64_t out_offset = chunk->first_out * shape->out.channels;
    product.weights = chunk->conv->weights;
    product.next_weights = chunk->conv->weights + conv_packed_floats(chunk->conv);
    product.epilogue = conv_epilogue(chunk->conv, call, out_offset, 0);
    product.out = call->out + out_offset;
    int64_t blocks = product.pairs * divide_up(shape->out.channels, AMX_COLUMNS);
    if (in_bands)
        amx->multiply(&product, 0, blocks);
    else
        amx->multiply(&product, blocks * begin / chunk->shares, blocks * end / chunk->shares);
}

static void run(const Conv *conv, const ConvCall *call) {
    int64_t image_cells = conv->shape.in.height * conv->shape.in.width;
    int64_t all_cells = call->images * image_cells;
    Chunk chunk = {.conv = conv, .call = call};
    while (chunk.first_in < all_cells) {
        int64_t cells_left = all_cells - chunk.first_in;
        chunk.images = next_chunk(conv, conv_is_pointwise(&conv->shape) ? cells_left : cells_left / image_cells);
        chunk.shares = pool_team(call->pool);
        int64_t out_cells = cell_count(&chunk.images, &chunk.images.shape.out);
        int64_t multiply_adds =
            conv_weight_count(&conv->shape) * parts_of(conv) * max_i64(out_cells, WEIGHT_LOAD_ROWS);
        pool_share(call->pool, call->worker, chunk.shares, multiply_adds / MULTIPLY_SAVING / chunk.shares,
                   run_shares, &chunk);

        chunk.first_in += cell_count(&chunk.images, &chunk.images.shape.in);
        chunk.first_out += out_cells;
    }
}

const ConvMethod conv_amx_bf16 = {.name = "amx-bf16",
                                  .products = PRODUCTS_BF16,
                                  .weight_floats = weight_floats,
                                  .pack = pack,
                                  .scratch_floats = scratch_floats,
                                  .run = run};

const ConvMethod conv_amx_bf16x3 = {.name = "amx-bf16x3",
                                    .products = PRODUCTS_BF16X3,
                                    .weight_floats = weight_floats,
                                    .pack = pack,
                                    .scratch_floats = scratch_floats,
                                    .run = run};
