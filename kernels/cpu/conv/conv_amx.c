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

/* Some images, in the scratch of the thread that rounded them. */
typedef struct {
    const Conv *conv;
    ConvCall call;
    ConvShape shape;
    int64_t line_cells; /* with the border */
    int64_t tiles;      /* of output rows, the border's among them */
    AmxInput in;
    int64_t tap_rows[AMX_MAX_TAPS];
} Chunk;

static void lay_out(Chunk *chunk) {
    const ConvShape *shape = &chunk->shape;
    const Window *window = &shape->window;
    int64_t images = chunk->call.images;
    chunk->line_cells = shape->in.width + max_i64(window->x.pad_before, window->x.pad_after);
    int tap = 0;
    for (int64_t y = 0; y < window->y.size; y++)
        for (int64_t x = 0; x < window->x.size; x++)
            chunk->tap_rows[tap++] =
                (y * window->y.dilation * chunk->line_cells + x * window->x.dilation) * images;

    int64_t out_cells = (shape->out.height - 1) * chunk->line_cells + shape->out.width;
    chunk->tiles = divide_up(out_cells * images, AMX_TILE_SIDE);
    chunk->in = (AmxInput){.channels = shape->in.channels,
                           .rows = chunk->tiles * AMX_TILE_SIDE + chunk->tap_rows[tap - 1],
                           .parts = parts_of(chunk->conv)};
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
    return slice_count(&conv->shape) * chunk.in.parts * chunk.in.rows * AMX_TILE_SIDE;
}

static void clear_rows(const Chunk *chunk, int64_t first, int64_t end) {
    const AmxInput *in = &chunk->in;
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
            chunk->conv->isa->amx->round_rows(line, in->width, &chunk->in, first_row + image, images);
        }
        written = first_row + in->width * images;
    }
    clear_rows(chunk, written, chunk->in.rows);
}

static uint64_t taps_on_board(const ConvShape *shape, int64_t y, int64_t x) {
    const Window *window = &shape->window;
    uint64_t across = 0;
    for (int64_t tap = 0; tap < window->x.size; tap++) {
        int64_t source = window_source(&window->x, x, tap);
        if (source >= 0 && source < shape->in.width)
            across |= UINT64_C(1) << tap;
    }
    uint64_t taps = 0;
    for (int64_t tap = 0; tap < window->y.size; tap++) {
        int64_t source = window_source(&window->y, y, tap);
        if (source >= 0 && source < shape->in.height)
            taps |= across << (tap * window->x.size);
    }
    return taps;
}

/* Returns false if all its rows are the border's. */
static bool describe_tile(const Chunk *chunk, int64_t index, AmxRowTile *tile) {
    const ImageShape *out = &chunk->shape.out;
    int64_t images = chunk->call.images;
    *tile = (AmxRowTile){.first_row = index * AMX_TILE_SIDE};
    int64_t image = tile->first_row % images;
    int64_t x = tile->first_row / images % chunk->line_cells;
    int64_t y = tile->first_row / images / chunk->line_cells;
    bool has_outputs = false;
    for (int row = 0; row < AMX_TILE_SIDE; row++) {
        tile->out_offsets[row] = AMX_NO_OUTPUT;
        if (x < out->width && y < out->height) {
            has_outputs = true;
            tile->out_offsets[row] = ((image * out->height + y) * out->width + x) * out->channels;
            if (row == 0 || image == 0)
                tile->taps |= taps_on_board(&chunk->shape, y, x);
        }

        image++;
        if (image == images) {
            image = 0;
            x++;
        }
        if (x == chunk->line_cells) {
            x = 0;
            y++;
        }
    }
    return has_outputs;
}

static void multiply_columns(const Chunk *chunk, const AmxRowTile *tiles) {
    const Conv *conv = chunk->conv;
    int64_t outputs = conv->shape.out.channels;
    AmxBlock block = {.in = &chunk->in,
                      .tiles = tiles,
                      .tap_count = tap_count(&conv->shape),
                      .tap_rows = chunk->tap_rows,
                      .weights = conv->weights};
    for (int64_t column = 0; column < outputs; column += AMX_COLUMNS) {
        block.columns = min_i64(AMX_COLUMNS, outputs - column);
        block.epilogue = conv_epilogue(conv, &chunk->call, column, column);
        block.out = chunk->call.out + column;
        conv->isa->amx->multiply(&block);
        block.weights += block_floats(conv);
    }
}

/* An item is two tiles of rows. Those with outputs are paired as they come. */
static void multiply(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Chunk *chunk = context;
    const AmxKernels *amx = chunk->conv->isa->amx;
    AmxRowTile tiles[AMX_BLOCK_TILES];
    int count = 0;
    amx->acquire();
    for (int64_t index = begin * AMX_BLOCK_TILES; index < min_i64(end * AMX_BLOCK_TILES, chunk->tiles);
         index++) {
        if (describe_tile(chunk, index, &tiles[count]))
            count++;
        if (count == AMX_BLOCK_TILES) {
            multiply_columns(chunk, tiles);
            count = 0;
        }
    }
    if (count > 0) {
        (void)describe_tile(chunk, chunk->tiles, &tiles[count]); /* the one past the last is empty */
        multiply_columns(chunk, tiles);
    }
    amx->release();
}

/* `first_in` and `first_out` count cells through all the call's images. */
static void run_chunk(Chunk *chunk, int64_t first_in, int64_t first_out) {
    ConvCall *call = &chunk->call;
    call->in += first_in * chunk->shape.in.channels;
    call->out += first_out * chunk->shape.out.channels;
    if (call->residual)
        call->residual += first_out * chunk->shape.out.channels;
    lay_out(chunk);
    chunk->in.words = call->scratch + call->worker * call->scratch_stride;
    round_input(chunk);

    int64_t cost = conv_weight_count(&chunk->shape) * AMX_BLOCK_TILES * AMX_TILE_SIDE / MULTIPLY_SAVING;
    pool_share(call->pool, call->worker, divide_up(chunk->tiles, AMX_BLOCK_TILES), cost, multiply, chunk);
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
