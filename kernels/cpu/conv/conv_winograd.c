/* 3x3 convolutions by Winograd's method, in three phases: transform every tile of the input into
 * points, multiply each plane of points by its own weight matrix, and transform back through the
 * epilogue. A plane holds one point of every tile, as [tile][padded channels], and a line is the
 * planes of one point down. In 16-bit integers, the points are rounded on their way into the planes. */
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/conv/winograd_weights.h"
#include "kernels/cpu/int16_matrix.h"
#include "kernels/cpu/winograd_points.h"

enum {
    CACHE_LINE_FLOATS = 16,
    CHUNK_TILES = 48,    /* more at once would share the weights no better, and spill from the cache */
    TRANSFORM_COST = 12, /* of one point of one channel, in multiply-adds */
};

static bool is_int16(const Conv *conv) {
    return conv->method->products == PRODUCTS_INT16;
}

static int64_t weight_floats(const Conv *conv) {
    int64_t balance = is_int16(conv) ? int16_balance_floats(conv->shape.in.channels) : 0;
    return winograd_matrices_floats(conv) + balance;
}

/* For one point of one tile, as the product reads it. */
static int64_t input_row_floats(const Conv *conv) {
    int64_t channels = conv->shape.in.channels;
    return is_int16(conv) ? int16_row_floats(conv->isa, channels) : round_up(channels, conv->isa->lanes);
}

/* Each worker's scratch begins with room for one tile's points, before they are rounded. */
static int64_t staging_floats(const Conv *conv) {
    if (!is_int16(conv))
        return 0;
    return round_up(winograd_staging_floats(conv->isa, conv->shape.in.channels), CACHE_LINE_FLOATS);
}

/* Tiles are numbered by kind. In this order, those that use any one point lie together. */
enum { TALL_NARROW, TALL_WIDE, SHORT_WIDE, SHORT_NARROW, TILE_KINDS };

/* Some rows of the board and some output channels, for all the images of a call. */
typedef struct {
    const Conv *conv;
    ConvCall call;
    WinogradSchedule schedule;
    Panels panels;
    int stored_across;
    const float *balance;
    int64_t first_y, first_column, columns;
    WinogradTiling tiling;
    int64_t kind_starts[TILE_KINDS + 1];
    int64_t plane_floats, line_floats;
    float *points, *products;
} Part;

static WinogradSchedule schedule_for(const Conv *conv, int64_t images, int64_t parts) {
    return conv->schedules.best[min_i64(images, WINOGRAD_SCHEDULED_IMAGES) - 1][parts - 1];
}

static void tile_rows(Part *part, int64_t first_y, int64_t end_y) {
    const ConvShape *shape = &part->conv->shape;
    AxisTiling y = winograd_tile_axis(end_y - first_y, part->schedule.tile_height);
    AxisTiling x = winograd_tile_axis(shape->out.width, part->schedule.tile_width);
    part->first_y = first_y;
    part->tiling = (WinogradTiling){y, x};
    int64_t counts[TILE_KINDS] = {y.full * (x.count - x.full), y.full * x.full, (y.count - y.full) * x.full,
                                  (y.count - y.full) * (x.count - x.full)};
    for (int kind = 0; kind < TILE_KINDS; kind++)
        part->kind_starts[kind + 1] = part->kind_starts[kind] + part->call.images * counts[kind];
    int64_t row =
        max_i64(input_row_floats(part->conv), round_up(shape->out.channels, part->conv->isa->lanes));
    /* An odd number of cache lines, so that a tile's points fall into different cache sets. */
    part->plane_floats =
        (divide_up(part->kind_starts[TILE_KINDS] * row, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
    part->line_floats = (x.size + 2) * part->plane_floats;
}

static int64_t all_lines_floats(const Part *part) {
    return (part->tiling.y.size + 2) * part->line_floats;
}

static int64_t chunk_images(const Conv *conv) {
    return divide_up(CHUNK_TILES, conv_rows_per_image(conv));
}

/* A band has no more tiles than the whole board, though they may be taller. */
static int64_t scratch_floats(const Conv *conv, int64_t images) {
    int64_t most = 0;
    for (int64_t count = 1; count <= min_i64(images, chunk_images(conv)); count++)
        for (int64_t parts = 1; parts <= WINOGRAD_MAX_PARTS; parts++) {
            Part part = {.conv = conv, .call.images = count, .schedule = schedule_for(conv, count, parts)};
            tile_rows(&part, 0, conv->shape.out.height);
            most = max_i64(most, (part.schedule.tile_height + 2) * part.line_floats * 2);
        }
    return staging_floats(conv) + most;
}

static int64_t cell_offset(const ImageShape *shape, int64_t image, int64_t y, int64_t x) {
    return ((image * shape->height + y) * shape->width + x) * shape->channels;
}

/* Gets the output cell at the tile's top left. */
typedef void TileVisitor(const Part *part, WinogradTile *tile, int64_t image, int64_t y, int64_t x,
                         int worker);

/* One side of the product: an image, and the planes that its channels have. */
typedef struct {
    const ImageShape *shape;
    int64_t channels, at_once;
    float *planes;
    int64_t row_floats;
} Side;

static int64_t images_at_once(const Part *part, int64_t channels) {
    int lanes = part->conv->isa->lanes;
    return channels <= lanes ? WINOGRAD_BLOCK_FLOATS / lanes : 1;
}

static Side input_side(const Part *part) {
    const ImageShape *in = &part->conv->shape.in;
    int64_t at_once = is_int16(part->conv) ? 1 : images_at_once(part, in->channels);
    return (Side){in, in->channels, at_once, part->points, input_row_floats(part->conv)};
}

static Side output_side(const Part *part) {
    return (Side){&part->conv->shape.out, part->columns, images_at_once(part, part->columns), part->products,
                  round_up(part->columns, part->conv->isa->lanes)};
}

/* An item is one row of tiles, of as many images as a transform takes at once. */
static int64_t transform_items(const Part *part, Side side) {
    return divide_up(part->call.images, side.at_once) * part->tiling.y.count;
}

static inline void visit_tiles(const Part *part, int64_t begin, int64_t end, Side side, TileVisitor *visit,
                               int worker) {
    const ImageShape *shape = side.shape;
    const AxisTiling *down = &part->tiling.y;
    const AxisTiling *across = &part->tiling.x;
    int64_t row_floats = side.row_floats;
    WinogradTile tile = {.channels = side.channels,
                         .line_stride = part->line_floats,
                         .point_stride = part->plane_floats,
                         .image_row_stride = shape->width * shape->channels,
                         .cell_stride = shape->channels,
                         .image_stride = cell_offset(shape, 1, 0, 0)};
    int64_t at_once = side.at_once;
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / down->count * at_once;
        int64_t row = item % down->count;
        bool tall = row < down->full;
        int64_t earlier =
            tall ? image * down->full + row : (image + 1) * (down->count - down->full) + row - down->count;
        int64_t wide = part->kind_starts[tall ? TALL_WIDE : SHORT_WIDE] + earlier * across->full;
        int64_t narrow =
            part->kind_starts[tall ? TALL_NARROW : SHORT_NARROW] + earlier * (across->count - across->full);
        int64_t y = part->first_y + row * (down->size - 1) + min_i64(row, down->full);
        int64_t like_rows = tall ? down->full : down->count - down->full;
        tile.height = down->size - !tall;
        tile.images = min_i64(at_once, part->call.images - image);
        for (int64_t column = 0, x = 0; column < across->count; column++, x += tile.width) {
            bool is_wide = column < across->full;
            tile.width = across->size - !is_wide;
            tile.points = side.planes + (is_wide ? wide++ : narrow++) * row_floats;
            tile.image_point_stride =
                like_rows * (is_wide ? across->full : across->count - across->full) * row_floats;
            visit(part, &tile, image, y, x, worker);
        }
    }
}

static float *worker_scratch(const Part *part, int worker) {
    return part->call.scratch + worker * part->call.scratch_stride;
}

static void transform_input(const Part *part, WinogradTile *tile, int64_t image, int64_t y, int64_t x,
                            int worker) {
    const ConvShape *shape = &part->conv->shape;
    y -= shape->window.y.pad_before;
    x -= shape->window.x.pad_before;
    tile->top = y < 0;
    tile->left = x < 0;
    tile->bottom = y + tile->height + 2 > shape->in.height;
    tile->right = x + tile->width + 2 > shape->in.width;
    const float *in = part->call.in + cell_offset(&shape->in, image, y + tile->top, x + tile->left);
    if (is_int16(part->conv))
        part->conv->isa->winograd_input_int16(tile, in, part->balance, worker_scratch(part, worker));
    else
        part->conv->isa->winograd_input(tile, in);
}

static void transform_inputs(void *context, int64_t begin, int64_t end, int worker) {
    const Part *part = context;
    visit_tiles(part, begin, end, input_side(part), transform_input, worker);
}

static void transform_output(const Part *part, WinogradTile *tile, int64_t image, int64_t y, int64_t x,
                             int worker) {
    (void)worker;
    int64_t offset = cell_offset(&part->conv->shape.out, image, y, x) + part->first_column;
    Epilogue epilogue = conv_epilogue(part->conv, &part->call, offset, part->first_column);
    if (is_int16(part->conv))
        part->conv->isa->winograd_output_int16(tile, &epilogue, part->call.out + offset);
    else
        part->conv->isa->winograd_output(tile, &epilogue, part->call.out + offset);
}

static void transform_outputs(void *context, int64_t begin, int64_t end, int worker) {
    const Part *part = context;
    visit_tiles(part, begin, end, output_side(part), transform_output, worker);
}

/* One panel's weights for one plane. `column` counts from the part's first. */
static const float *panel_weights(const Part *part, int64_t line, int64_t column, int64_t j) {
    return part->conv->weights + (line * part->stored_across + j) * panels_floats(&part->panels) +
           (part->first_column + column) * part->panels.depth;
}

/* Fills in all that a plane's panels have in common. */
static void aim_at_plane(const Part *part, int64_t line, int64_t j, GemmPanel *panel) {
    bool wide_only = j == part->tiling.x.size + 1;
    bool tall_only = line == part->tiling.y.size + 1;
    int64_t first = part->kind_starts[wide_only ? TALL_WIDE : TALL_NARROW];
    int64_t plane = line * part->line_floats + j * part->plane_floats;
    panel->rows = part->kind_starts[tall_only ? SHORT_WIDE : wide_only ? SHORT_NARROW : TILE_KINDS] - first;
    panel->in = part->points + plane + first * panel->in_stride;
    panel->out = part->products + plane + first * panel->out_stride;
}

static GemmPanel blank_panel(const Part *part) {
    const Conv *conv = part->conv;
    int64_t channels = conv->shape.in.channels;
    return (GemmPanel){.in_stride = input_row_floats(conv),
                       .out_stride = round_up(part->columns, conv->isa->lanes),
                       .depth = is_int16(conv) ? int16_words(channels) : channels};
}

/* An item is a plane, whose points stay in the first cache while the panels pass. */
static void multiply_planes(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Part *part = context;
    int64_t width = part->panels.width;
    int across = part->tiling.x.size + 2;
    GemmPanel panel = blank_panel(part);
    panel.upcoming_floats = part->panels.depth * width;
    const Isa *isa = part->conv->isa;
    void (*multiply_panel)(const GemmPanel *) =
        is_int16(part->conv) ? isa->gemm_panel_int16 : isa->gemm_panel;
    int64_t line = begin / across;
    int64_t j = begin % across;
    panel.upcoming = panel_weights(part, line, 0, j);
    for (int64_t plane = begin; plane < end; plane++) {
        aim_at_plane(part, line, j, &panel);
        for (int64_t column = 0; column < part->columns; column += width) {
            bool is_last = column + width >= part->columns;
            if (is_last && plane + 1 < end && ++j == across) {
                j = 0;
                line++;
            }
            panel.weights = panel.upcoming;
            panel.upcoming = panel_weights(part, line, is_last ? 0 : column + width, j);
            panel.columns = min_i64(width, part->columns - column);
            multiply_panel(&panel);
            panel.out += panel.columns;
        }
    }
}

/* An item is one panel of a line, whose source weights stay in cache while the planes pass. */
static void multiply_deriving(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Part *part = context;
    int64_t width = part->panels.width;
    int64_t panels = divide_up(part->columns, width);
    int across = part->tiling.x.size + 2;
    GemmPanel panel = blank_panel(part);
    panel.source_stride = panels_floats(&part->panels);
    for (int64_t item = begin; item < end; item++) {
        int64_t line = item / panels;
        int64_t column = item % panels * width;
        int64_t next = min_i64(item + 1, end - 1);
        const float *upcoming = panel_weights(part, next / panels, next % panels * width, 0);
        panel.columns = min_i64(width, part->columns - column);
        for (int j = 0; j < across; j++) {
            bool is_source = j < WINOGRAD_SOURCE_PLANES;
            aim_at_plane(part, line, j, &panel);
            panel.out += column;
            panel.weights = panel_weights(part, line, column, is_source ? j : 0);
            panel.derived_point = is_source ? 0 : winograd_point(PRODUCTS_FP32, j);
            /* Two planes share the fetch of each source, where the line has that many. */
            bool halves = j + WINOGRAD_SOURCE_PLANES < across || !is_source;
            panel.upcoming_floats = j < 2 * WINOGRAD_SOURCE_PLANES ? panel.depth * width >> halves : 0;
            panel.upcoming = upcoming + j % WINOGRAD_SOURCE_PLANES * panel.source_stride +
                             (is_source ? 0 : panel.upcoming_floats);
            part->conv->isa->gemm_panel(&panel);
        }
    }
}

static PoolWork multiplier(const Part *part) {
    return part->schedule.derives ? multiply_deriving : multiply_planes;
}

static int64_t multiply_items(const Part *part) {
    return part->schedule.derives ? (part->tiling.y.size + 2) * divide_up(part->columns, part->panels.width)
                                  : tiling_planes(&part->tiling);
}

typedef struct {
    Part whole;
    int64_t parts;
} Split;

/* All three phases, in the worker's own scratch. Products overwrite the points that were last used,
 * which halves the cache that they need. */
static void run_part(Part *part, int worker) {
    part->products = worker_scratch(part, worker) + staging_floats(part->conv);
    part->points = part->products + (part->schedule.derives ? part->line_floats : part->plane_floats);
    transform_inputs(part, 0, transform_items(part, input_side(part)), worker);
    multiplier(part)(part, 0, multiply_items(part), worker);
    transform_outputs(part, 0, transform_items(part, output_side(part)), worker);
}

static void run_bands(void *context, int64_t begin, int64_t end, int worker) {
    const Split *split = context;
    Part part = split->whole;
    int64_t height = part.conv->shape.out.height;
    for (int64_t band = begin; band < end; band++) {
        tile_rows(&part, height * band / split->parts, height * (band + 1) / split->parts);
        run_part(&part, worker);
    }
}

static void run_channels(void *context, int64_t begin, int64_t end, int worker) {
    const Split *split = context;
    Part part = split->whole;
    const Panels *panels = &part.panels;
    tile_rows(&part, 0, part.conv->shape.out.height);
    part.first_column = panels->count * begin / split->parts * panels->width;
    part.columns =
        min_i64(panels->count * end / split->parts * panels->width, panels->columns) - part.first_column;
    run_part(&part, worker);
}

/* Each phase in turn, on all the threads. */
static void share_phases(Part *part) {
    const ConvCall *call = &part->call;
    const Panels *panels = &part->panels;
    tile_rows(part, 0, part->conv->shape.out.height);
    part->products = worker_scratch(part, call->worker) + staging_floats(part->conv);
    part->points = part->products + all_lines_floats(part);
    int64_t row_cost = part->tiling.x.count * tiling_planes(&part->tiling) * TRANSFORM_COST;
    int64_t cost = part->kind_starts[TILE_KINDS] * tiling_planes(&part->tiling) * panels_floats(panels);
    pool_share(call->pool, call->worker, transform_items(part, input_side(part)),
               row_cost * part->conv->shape.in.channels, transform_inputs, part);
    pool_share(call->pool, call->worker, multiply_items(part), cost / multiply_items(part), multiplier(part),
               part);
    pool_share(call->pool, call->worker, transform_items(part, output_side(part)), row_cost * panels->columns,
               transform_outputs, part);
}

/* A few threads do better to repeat some work than to pass points between their caches. */
static void run_chunk(const Conv *conv, const ConvCall *call) {
    Split split = {
        .whole = {.conv = conv,
                  .call = *call,
                  .schedule =
                      schedule_for(conv, call->images, call->team > WINOGRAD_MAX_PARTS ? 1 : call->team),
                  .panels = winograd_panels(conv),
                  .balance = conv->weights + winograd_matrices_floats(conv),
                  .stored_across = winograd_tile_axis(conv->shape.out.width, conv->max_tile).size + 2,
                  .columns = conv->shape.out.channels}};
    bool in_bands = split.whole.schedule.in_bands;
    split.parts = in_bands ? call->team : pool_team(call->pool);
    int64_t cost = call->images * conv_multiply_adds(&conv->shape) / 2;
    if (in_bands || split.parts <= min_i64(split.whole.panels.count, WINOGRAD_MAX_PARTS))
        pool_share(call->pool, call->worker, split.parts, cost / split.parts,
                   in_bands ? run_bands : run_channels, &split);
    else
        share_phases(&split.whole);
}

static void run(const Conv *conv, const ConvCall *call) {
    int64_t chunks = divide_up(call->images, chunk_images(conv));
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        int64_t first = call->images * chunk / chunks;
        int64_t offset = cell_offset(&conv->shape.out, first, 0, 0);
        ConvCall some = *call;
        some.images = call->images * (chunk + 1) / chunks - first;
        some.in += cell_offset(&conv->shape.in, first, 0, 0);
        some.residual = call->residual ? call->residual + offset : NULL;
        some.out += offset;
        run_chunk(conv, &some);
    }
}

const ConvMethod conv_winograd = {.name = "winograd",
                                  .is_winograd = true,
                                  .weight_floats = weight_floats,
                                  .pack = winograd_pack_fp32,
                                  .scratch_floats = scratch_floats,
                                  .run = run};

const ConvMethod conv_winograd_int16 = {.name = "winograd-int16",
                                        .products = PRODUCTS_INT16,
                                        .is_winograd = true,
                                        .weight_floats = weight_floats,
                                        .pack = winograd_pack_int16,
                                        .scratch_floats = scratch_floats,
                                        .run = run};
