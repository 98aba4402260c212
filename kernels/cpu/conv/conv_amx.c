/* Dense layers and direct convolutions on AMX, in one BF16 product or three. See amx.h.
 *
 * Up to 16 images are rounded into rows in the order [y][x][image], inside a border of zeros that the end
 * of each line of the board shares with the start of the next. So a tap is one offset for all rows. With 16
 * images a tile is one cell, and taps off the board are skipped whole. With one, only the border is wasted.
 * A layer without a window is a single line of cells. */
#include "base/integers.h"
#include "kernels/cpu/amx.h"
#include "kernels/cpu/conv/conv.h"

#include <string.h>

enum {
    CHUNK_ROWS = 256,        /* of a layer without a window */
    MOST_CHUNK_CELLS = 8192, /* of all the images, which bounds the scratch */
    MULTIPLY_SAVING = 8,     /* how much quicker than a vector's multiply-adds, roughly */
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

/* Some images, in the scratch of the thread that rounded them. That holds the rounded rows, then the tiles,
 * then the cells of their outputs. */
typedef struct {
    const Conv *conv;
    ConvCall call;
    ConvShape shape;
    int64_t line_cells; /* with the border */
    int64_t most_tiles; /* in whole pairs */
    AmxProduct product;
} Chunk;

static void lay_out(Chunk *chunk) {
    const ConvShape *shape = &chunk->shape;
    const Window *window = &shape->window;
    AmxProduct *product = &chunk->product;
    int64_t images = chunk->call.images;
    chunk->line_cells = shape->in.width + max_i64(window->x.pad_before, window->x.pad_after);
    for (int64_t y = 0; y < window->y.size; y++)
        for (int64_t x = 0; x < window->x.size; x++)
            product->tap_rows[product->tap_count++] =
                (y * window->y.dilation * chunk->line_cells + x * window->x.dilation) * images;

    int64_t out_rows = ((shape->out.height - 1) * chunk->line_cells + shape->out.width) * images;
    chunk->most_tiles = round_up(divide_up(out_rows, AMX_TILE_SIDE), AMX_BLOCK_TILES);
    /* The last tile may start at the last output. */
    product->in = (AmxInput){.channels = shape->in.channels,
                             .rows = out_rows + AMX_TILE_SIDE - 1 + product->tap_rows[product->tap_count - 1],
                             .parts = parts_of(chunk->conv)};
}

static int64_t rounded_floats(const Chunk *chunk) {
    const AmxInput *in = &chunk->product.in;
    return slice_count(&chunk->shape) * in->parts * in->rows * AMX_TILE_SIDE;
}

static ConvShape line_of_cells(const ConvShape *shape, int64_t cells) {
    return (ConvShape){{1, cells, shape->in.channels}, {1, cells, shape->out.channels}, 1, shape->window};
}

static int64_t chunk_images(const ConvShape *shape) {
    return clamp_i64(MOST_CHUNK_CELLS / (shape->in.height * shape->in.width), 1, AMX_TILE_SIDE);
}

static int64_t scratch_floats(const Conv *conv, int64_t images) {
    Chunk chunk = {
        .conv = conv, .call.images = min_i64(images, chunk_images(&conv->shape)), .shape = conv->shape};
    if (conv_is_pointwise(&conv->shape)) {
        chunk.shape = line_of_cells(&conv->shape, CHUNK_ROWS);
        chunk.call.images = 1;
    }
    lay_out(&chunk);
    int64_t tile_bytes = sizeof(AmxRowTile) + AMX_TILE_SIDE * sizeof(int32_t);
    return rounded_floats(&chunk) + chunk.most_tiles * tile_bytes / (int64_t)sizeof(float);
}

static void clear_rows(const Chunk *chunk, int64_t first, int64_t end) {
    const AmxInput *in = &chunk->product.in;
    for (int64_t part = 0; part < slice_count(&chunk->shape) * in->parts; part++)
        memset(in->words + (part * in->rows + first) * AMX_TILE_SIDE, 0,
               (size_t)(end - first) * AMX_TILE_SIDE * sizeof(float));
}

static void round_input(const Chunk *chunk) {
    const ImageShape *in = &chunk->shape.in;
    const Window *window = &chunk->shape.window;
    int64_t images = chunk->call.images;
    int64_t written = 0;
    for (int64_t y = 0; y < in->height; y++) {
        int64_t first_row = ((y + window->y.pad_before) * chunk->line_cells + window->x.pad_before) * images;
        clear_rows(chunk, written, first_row);
        for (int64_t image = 0; image < images; image++) {
            const float *line = chunk->call.in + (image * in->height + y) * in->width * in->channels;
            chunk->conv->isa->amx->round_rows(line, in->width, &chunk->product.in, first_row + image, images);
        }
        written = first_row + in->width * images;
    }
    clear_rows(chunk, written, chunk->product.in.rows);
}

/* An output's place. */
typedef struct {
    int64_t y, x, image;
} Place;

static bool meets_board(const WindowAxis *axis, int64_t length, int64_t first, int64_t last, int64_t tap) {
    return window_source(axis, last, tap) >= 0 && window_source(axis, first, tap) < length;
}

static uint64_t taps_on_board(const ConvShape *shape, Place first, Place last) {
    const Window *window = &shape->window;
    uint64_t across = 0;
    for (int64_t tap = 0; tap < window->x.size; tap++)
        if (first.y < last.y || meets_board(&window->x, shape->in.width, first.x, last.x, tap))
            across |= UINT64_C(1) << tap;
    uint64_t taps = 0;
    for (int64_t tap = 0; tap < window->y.size; tap++)
        if (meets_board(&window->y, shape->in.height, first.y, last.y, tap))
            taps |= across << (tap * window->x.size);
    return taps;
}

/* Describes the tile that starts at `next`, and moves that to the first output after it. */
static AmxRowTile take_tile(const Chunk *chunk, Place *next, int32_t *out_cells) {
    const ImageShape out = chunk->shape.out;
    int64_t images = chunk->call.images;
    Place first = *next;
    Place last = first;
    Place at = first;
    for (int row = 0; row < AMX_TILE_SIDE; row++) {
        out_cells[row] = AMX_NO_OUTPUT;
        if (at.x < out.width && at.y < out.height) {
            out_cells[row] = (int32_t)((at.image * out.height + at.y) * out.width + at.x);
            last = at;
        }

        at.image++;
        if (at.image == images)
            at = (Place){at.y, at.x + 1, 0};
        if (at.x == chunk->line_cells)
            at = (Place){at.y + 1, 0, 0};
    }
    *next = at.x < out.width ? at : (Place){at.y + 1, 0, 0};
    return (AmxRowTile){(first.y * chunk->line_cells + first.x) * images + first.image,
                        first.y < out.height ? taps_on_board(&chunk->shape, first, last) : 0};
}

static void cut_into_tiles(Chunk *chunk) {
    AmxProduct *product = &chunk->product;
    AmxRowTile *tiles = (AmxRowTile *)(product->in.words + rounded_floats(chunk));
    int32_t *out_cells = (int32_t *)(tiles + chunk->most_tiles);
    int64_t count = 0;
    for (Place next = {0}; next.y < chunk->shape.out.height || count % AMX_BLOCK_TILES != 0; count++)
        tiles[count] = take_tile(chunk, &next, out_cells + count * AMX_TILE_SIDE);
    product->tiles = tiles;
    product->out_cells = out_cells;
    product->pairs = count / AMX_BLOCK_TILES;
}

static void multiply(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Chunk *chunk = context;
    chunk->conv->isa->amx->multiply(&chunk->product, begin, end);
}

/* `first_in` and `first_out` count cells through all the call's images. */
static void run_chunk(Chunk *chunk, int64_t first_in, int64_t first_out) {
    ConvCall *call = &chunk->call;
    AmxProduct *product = &chunk->product;
    int64_t outputs = chunk->shape.out.channels;
    lay_out(chunk);
    call->in += first_in * chunk->shape.in.channels;
    product->in.words = call->scratch + call->worker * call->scratch_stride;
    product->weights = chunk->conv->weights;
    product->columns = outputs;
    product->epilogue = conv_epilogue(chunk->conv, call, first_out * outputs, 0);
    product->out = call->out + first_out * outputs;
    round_input(chunk);
    cut_into_tiles(chunk);

    int64_t blocks = product->pairs * divide_up(outputs, AMX_COLUMNS);
    int64_t block_cost = block_floats(chunk->conv) * 2 * AMX_BLOCK_TILES * AMX_TILE_SIDE / MULTIPLY_SAVING;
    pool_share(call->pool, call->worker, blocks, block_cost, multiply, chunk);
}

static void run(const Conv *conv, const ConvCall *call) {
    const ConvShape *shape = &conv->shape;
    int64_t in_cells = shape->in.height * shape->in.width;
    if (conv_is_pointwise(shape)) {
        int64_t rows = call->images * in_cells;
        for (int64_t first = 0; first < rows; first += CHUNK_ROWS) {
            Chunk chunk = {.conv = conv,
                           .call = *call,
                           .shape = line_of_cells(shape, min_i64(CHUNK_ROWS, rows - first))};
            chunk.call.images = 1;
            run_chunk(&chunk, first, first);
        }
        return;
    }
    for (int64_t first = 0; first < call->images; first += chunk_images(shape)) {
        Chunk chunk = {.conv = conv, .call = *call, .shape = *shape};
        chunk.call.images = min_i64(chunk_images(shape), call->images - first);
        run_chunk(&chunk, first * in_cells, first * shape->out.height * shape->out.width);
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
