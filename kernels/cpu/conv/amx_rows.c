/* The scratch holds the rounded rows, then the tiles, then their outputs. */
#include "kernels/cpu/conv/amx_rows.h"

#include "base/integers.h"

#include <string.h>

/* With the border. */
static int64_t line_cells_of(const ConvShape *shape) {
    return shape->in.width + max_i64(shape->window.x.pad_before, shape->window.x.pad_after);
}

int64_t amx_rows_cell_count(const ConvShape *shape) {
    return (shape->out.height - 1) * line_cells_of(shape) + shape->out.width;
}

/* How many cells after its output a tap's input lies. */
static int64_t tap_cells(const ConvShape *shape, int64_t y, int64_t x) {
    return y * shape->window.y.dilation * line_cells_of(shape) + x * shape->window.x.dilation;
}

static int64_t last_tap_cells(const ConvShape *shape) {
    return tap_cells(shape, shape->window.y.size - 1, shape->window.x.size - 1);
}

/* A tile may start at the last output. What its other rows read does not matter. */
static int64_t row_count(const AmxImages *images) {
    int64_t cells = amx_rows_cell_count(&images->shape) + last_tap_cells(&images->shape);
    return cells * images->images + AMX_TILE_SIDE - 1;
}

static int64_t plane_count(const AmxImages *images) {
    return divide_up(images->shape.in.channels, AMX_DEPTH) * images->parts;
}

static int64_t rounded_floats(const AmxImages *images) {
    return plane_count(images) * row_count(images) * AMX_TILE_SIDE;
}

static int64_t most_tiles(const AmxImages *images) {
    int64_t out_rows = amx_rows_cell_count(&images->shape) * images->images;
    return round_up(divide_up(out_rows, AMX_TILE_SIDE), AMX_BLOCK_TILES);
}

int64_t amx_rows_scratch_floats(const AmxImages *images) {
    int64_t tile_bytes = sizeof(AmxRowTile) + AMX_TILE_SIDE * sizeof(AmxOutput);
    int64_t tile_floats = most_tiles(images) * tile_bytes / (int64_t)sizeof(float);
    return rounded_floats(images) + round_up(tile_floats, AMX_TILE_SIDE);
}

bool amx_rows_line_up(const AmxImages *writer, const AmxImages *reader) {
    const ImageShape *out = &writer->shape.out;
    const ImageShape *in = &reader->shape.in;
    if (out->height != in->height || out->width != in->width || out->channels != in->channels)
        return false;
    return writer->images == reader->images && out->channels % AMX_COLUMNS == 0 &&
           line_cells_of(&writer->shape) == line_cells_of(&reader->shape);
}

static int64_t first_cell_of_line(const ConvShape *shape, int64_t y) {
    return (y + shape->window.y.pad_before) * line_cells_of(shape) + shape->window.x.pad_before;
}

AmxInput amx_rows_as_output(const AmxImages *reader, float *scratch) {
    int64_t first_row = first_cell_of_line(&reader->shape, 0) * reader->images;
    return (AmxInput){scratch + first_row * AMX_TILE_SIDE, reader->shape.in.channels, row_count(reader),
                      reader->parts};
}

static void clear_cells(const AmxImages *images, const AmxInput *to, int64_t first, int64_t end) {
    size_t bytes = (size_t)((end - first) * images->images) * AMX_TILE_SIDE * sizeof(float);
    for (int64_t plane = 0; bytes > 0 && plane < plane_count(images); plane++)
        memset(to->words + (plane * to->rows + first * images->images) * AMX_TILE_SIDE, 0, bytes);
}

static void round_cells(const AmxKernels *amx, const AmxImages *images, const float *from, const AmxInput *to,
                        int64_t first_cell, int64_t end_cell) {
    const ImageShape *in = &images->shape.in;
    int64_t written = first_cell;
    for (int64_t y = 0; y < in->height; y++) {
        int64_t line_start = first_cell_of_line(&images->shape, y);
        int64_t first = max_i64(line_start, first_cell);
        int64_t end = min_i64(line_start + in->width, end_cell);
        if (first >= end)
            continue;

        clear_cells(images, to, written, first);
        for (int64_t image = 0; from && image < images->images; image++) {
            int64_t cell = (image * in->height + y) * in->width + first - line_start;
            amx->round_rows(from + cell * in->channels, end - first, to, first * images->images + image,
                            images->images);
        }
        written = end;
    }
    clear_cells(images, to, written, end_cell);
}

/* Of an output. */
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

/* Goes through the rows of some cells. */
typedef struct {
    const AmxImages *images;
    int64_t line_cells, end_cell;
    Place at;
} Cursor;

static int64_t cell_of(const Cursor *cursor) {
    return cursor->at.y * cursor->line_cells + cursor->at.x;
}

static bool has_more(const Cursor *cursor) {
    return cell_of(cursor) < cursor->end_cell;
}

static bool is_on_border(const Cursor *cursor) {
    return cursor->at.x >= cursor->images->shape.out.width;
}

static void skip_border(Cursor *cursor) {
    if (is_on_border(cursor))
        cursor->at = (Place){cursor->at.y + 1, 0, 0};
}

/* By no more than the cell has left. */
static void advance(Cursor *cursor, int64_t rows) {
    Place *at = &cursor->at;
    at->image += rows;
    if (at->image == cursor->images->images)
        *at = (Place){at->y, at->x + 1, 0};
    if (at->x == cursor->line_cells)
        *at = (Place){at->y + 1, 0, 0};
}

/* Describes the tile that starts at the cursor, and moves that to the first output after it. */
static AmxRowTile take_tile(Cursor *cursor, AmxOutput *outputs) {
    const ConvShape *shape = &cursor->images->shape;
    int64_t images = cursor->images->images;
    int64_t image_cells = shape->out.height * shape->out.width;
    for (int row = 0; row < AMX_TILE_SIDE; row++)
        outputs[row].cell = AMX_NO_OUTPUT;
    if (!has_more(cursor))
        return (AmxRowTile){0};

    int64_t first_row = cell_of(cursor) * images + cursor->at.image;
    Place first = cursor->at;
    Place last = first;
    for (int64_t row = 0; row < AMX_TILE_SIDE && has_more(cursor);) {
        int64_t rows = min_i64(images - cursor->at.image, AMX_TILE_SIDE - row);
        if (!is_on_border(cursor)) {
            last = cursor->at;
            int64_t cell = last.image * image_cells + last.y * shape->out.width + last.x;
            for (int64_t i = row; i < row + rows; i++, cell += image_cells)
                outputs[i] = (AmxOutput){(int32_t)cell, (int32_t)(first_row + i)};
        }
        advance(cursor, rows);
        row += rows;
    }
    skip_border(cursor);
    return (AmxRowTile){first_row, taps_on_board(shape, first, last)};
}

static void cut_into_tiles(const AmxImages *images, int64_t first_cell, int64_t end_cell,
                           AmxProduct *product) {
    AmxRowTile *tiles = (AmxRowTile *)(product->in.words + rounded_floats(images));
    AmxOutput *outputs = (AmxOutput *)(tiles + most_tiles(images));
    int64_t line_cells = line_cells_of(&images->shape);
    Cursor cursor = {images, line_cells, end_cell, {first_cell / line_cells, first_cell % line_cells, 0}};
    skip_border(&cursor);
    int64_t count = 0;
    for (; has_more(&cursor) || count % AMX_BLOCK_TILES != 0; count++)
        tiles[count] = take_tile(&cursor, outputs + count * AMX_TILE_SIDE);

    product->tiles = tiles;
    product->outputs = outputs;
    product->pairs = count / AMX_BLOCK_TILES;
}

AmxProduct amx_rows_prepare(const AmxKernels *amx, const AmxImages *images, const float *in,
                            int64_t first_cell, int64_t end_cell, float *scratch) {
    const ConvShape *shape = &images->shape;
    AmxProduct product = {.in = {scratch, shape->in.channels, row_count(images), images->parts},
                          .columns = shape->out.channels};
    for (int64_t y = 0; y < shape->window.y.size; y++)
        for (int64_t x = 0; x < shape->window.x.size; x++)
            product.tap_rows[product.tap_count++] = tap_cells(shape, y, x) * images->images;

    round_cells(amx, images, in, &product.in, first_cell, end_cell + last_tap_cells(shape));
    cut_into_tiles(images, first_cell, end_cell, &product);
    return product;
}
