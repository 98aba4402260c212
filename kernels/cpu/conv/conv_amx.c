/* Dense layers and direct convolutions on AMX, in one BF16 product or three. See amx.h.
 *
 * A layer without a window is a single line of cells. Threads that share a layer each round their own rows,
 * which costs less than passing them between caches. A thread that is alone rounds its output straight into
 * the next layer's rows. The digits are the same either way. */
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

static int64_t cells_of(int64_t images, const ImageShape *image) {
    return images * image->height * image->width;
}

/* What is done at once, when so many cells of the input are left. */
static AmxImages next_chunk(const Conv *conv, int64_t cells_left) {
    const ConvShape *shape = &conv->shape;
    if (conv_is_pointwise(shape)) {
        int64_t cells = min_i64(cells_left, CHUNK_ROWS);
        ConvShape line = {{1, cells, shape->in.channels}, {1, cells, shape->out.channels}, 1, shape->window};
        return (AmxImages){line, 1, parts_of(conv)};
    }
    int64_t image_cells = cells_of(1, &shape->in);
    int64_t most = clamp_i64(MOST_CHUNK_CELLS / image_cells, 1, AMX_TILE_SIDE);
    return (AmxImages){*shape, min_i64(cells_left / image_cells, most), parts_of(conv)};
}

/* Half is for the next layer's rows. */
static int64_t scratch_floats(const Conv *conv, int64_t images) {
    AmxImages largest = next_chunk(conv, cells_of(images, &conv->shape.in));
    return 2 * amx_rows_scratch_floats(&largest);
}

typedef struct {
    const Conv *conv;
    const ConvCall *call;
    AmxImages images;
    int64_t shares;
    const float *in;     /* NULL if its rows were relayed */
    int64_t rows_offset; /* in the scratch */
    Epilogue epilogue;
    float *out;
    AmxInput rounded_out;
} Chunk;

/* In bands, each thread reads all the weights. Split by columns, each reads all the input, most of it from
 * other cores, which is slower. */
static bool splits_in_bands(const AmxImages *images) {
    const ConvShape *shape = &images->shape;
    int64_t input_bytes = cells_of(images->images, &shape->in) * shape->in.channels * (int64_t)sizeof(float);
    int64_t weight_bytes = conv_weight_count(shape) * images->parts * (int64_t)sizeof(uint16_t);
    return 2 * input_bytes >= weight_bytes;
}

static void run_shares(void *context, int64_t begin, int64_t end, int worker) {
    const Chunk *chunk = context;
    const Conv *conv = chunk->conv;
    bool in_bands = splits_in_bands(&chunk->images);
    int64_t cells = amx_rows_cell_count(&chunk->images.shape);
    int64_t first_cell = in_bands ? cells * begin / chunk->shares : 0;
    int64_t end_cell = in_bands ? cells * end / chunk->shares : cells;
    float *rows = chunk->call->scratch + worker * chunk->call->scratch_stride + chunk->rows_offset;
    AmxProduct product =
        amx_rows_prepare(conv->isa->amx, &chunk->images, chunk->in, first_cell, end_cell, rows);
    if (product.pairs == 0)
        return;

    product.weights = conv->weights;
    product.next_weights = conv->weights + conv_packed_floats(conv);
    product.epilogue = chunk->epilogue;
    product.out = chunk->out;
    product.rounded_out = chunk->rounded_out;
    int64_t blocks = product.pairs * divide_up(product.columns, AMX_COLUMNS);
    if (in_bands)
        conv->isa->amx->multiply(&product, 0, blocks);
    else
        conv->isa->amx->multiply(&product, blocks * begin / chunk->shares, blocks * end / chunk->shares);
}

/* In a vector's multiply-adds. */
static int64_t cost_of(const AmxImages *images) {
    int64_t rows = max_i64(cells_of(images->images, &images->shape.out), WEIGHT_LOAD_ROWS);
    return conv_weight_count(&images->shape) * images->parts * rows / MULTIPLY_SAVING;
}

static int64_t relayed_offset(const Relay *relay, const AmxImages *images) {
    return relay->is_at_back ? relay->scratch_floats - amx_rows_scratch_floats(images) : 0;
}

static void take_from_relay(Chunk *chunk, Relay *relay) {
    if (relay->relayed_to == chunk->conv) {
        chunk->in = NULL;
        chunk->rows_offset = relayed_offset(relay, &chunk->images);
        chunk->shares = 1; /* the rows are in this thread's scratch alone */
    } else {
        relay->is_at_back = false;
    }
    relay->relayed_to = NULL;
}

static void give_to_relay(Chunk *chunk, Relay *relay) {
    const ConvCall *call = chunk->call;
    const Conv *next = relay->next;
    if (!next || next->method != chunk->conv->method ||
        conv_is_pointwise(&next->shape) != conv_is_pointwise(&chunk->conv->shape))
        return;
    AmxImages reader = next_chunk(next, cells_of(call->images, &next->shape.in));
    if (!amx_rows_line_up(&chunk->images, &reader))
        return;

    relay->relayed_to = next;
    relay->is_at_back = !relay->is_at_back;
    float *scratch = call->scratch + call->worker * call->scratch_stride;
    chunk->rounded_out = amx_rows_as_output(&reader, scratch + relayed_offset(relay, &reader));
    if (relay->is_only_reader)
        chunk->out = NULL;
}

static void run(const Conv *conv, const ConvCall *call) {
    const ConvShape *shape = &conv->shape;
    int64_t all_cells = cells_of(call->images, &shape->in);
    int64_t out_offset = 0;
    for (int64_t done = 0; done < all_cells;) {
        int64_t team = pool_team(call->pool);
        Chunk chunk = {.conv = conv,
                       .call = call,
                       .images = next_chunk(conv, all_cells - done),
                       .shares = team,
                       .in = call->in + done * shape->in.channels,
                       .epilogue = conv_epilogue(conv, call, out_offset, 0),
                       .out = call->out + out_offset};
        int64_t cells = cells_of(chunk.images.images, &chunk.images.shape.in);
        if (call->relay && cells == all_cells) {
            take_from_relay(&chunk, call->relay);
            if (team == 1)
                give_to_relay(&chunk, call->relay);
        }
        pool_share(call->pool, call->worker, chunk.shares, cost_of(&chunk.images) / chunk.shares, run_shares,
                   &chunk);

        done += cells;
        out_offset += cells_of(chunk.images.images, &chunk.images.shape.out) * shape->out.channels;
    }
}

const ConvMethod conv_amx_bf16 = {.name = "amx-bf16",
                                  .products = PRODUCTS_BF16,
                                  .adds_in_place = true,
                                  .weight_floats = weight_floats,
                                  .pack = pack,
                                  .scratch_floats = scratch_floats,
                                  .run = run};

const ConvMethod conv_amx_bf16x3 = {.name = "amx-bf16x3",
                                    .products = PRODUCTS_BF16X3,
                                    .adds_in_place = true,
                                    .weight_floats = weight_floats,
                                    .pack = pack,
                                    .scratch_floats = scratch_floats,
                                    .run = run};
