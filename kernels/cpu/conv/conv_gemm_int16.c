/* Dense layers, and convolutions with one group, in 16-bit integers. A block of rows is gathered,
 * rounded, and multiplied by each panel. The weights are followed by the balance. See int16_matrix.h. */
#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/int16_matrix.h"

#include <string.h>

/* Few enough rows to stay in cache while every panel passes over them. */
enum { BLOCK_ROWS = 66 };

static Panels panels_for(const Conv *conv) {
    return int16_panels(conv->isa, conv_depth(&conv->shape), conv->shape.out.channels);
}

static int64_t weight_floats(const Conv *conv) {
    Panels panels = panels_for(conv);
    return panels_floats(&panels) + int16_balance_floats(conv_depth(&conv->shape));
}

static void pack(const Conv *conv, const float *weights, float *packed) {
    const ConvShape *shape = &conv->shape;
    Panels panels = panels_for(conv);
    int64_t depth = conv_depth(shape);
    int64_t inputs = shape->in.channels;
    int64_t taps = depth / inputs;
    float *balance = packed + panels_floats(&panels);
    int16_find_balance(weights, panels.columns, inputs, taps, balance);
    for (int64_t tap = 1; tap < taps; tap++)
        memcpy(balance + tap * inputs, balance, (size_t)inputs * sizeof(float));

    for (int64_t column = 0; column < panels.columns; column++, weights += depth) {
        float in_row_order[INT16_MAX_DEPTH];
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t k = 0; k < inputs; k++)
                in_row_order[tap * inputs + k] = weights[k * taps + tap];
        int16_pack_column(&panels, column, in_row_order, depth, balance, packed);
    }
}

static int64_t rounded_floats(const Conv *conv) {
    return round_up(BLOCK_ROWS * int16_row_floats(conv->isa, conv_depth(&conv->shape)), WIDEST_PANEL);
}

static int64_t scratch_floats(const Conv *conv, int64_t images) {
    (void)images;
    return rounded_floats(conv) + im2col_floats(&conv->shape, BLOCK_ROWS);
}

typedef struct {
    const Conv *conv;
    const ConvCall *call;
    Panels panels;
    int64_t rows, blocks;
} Product;

/* Into the start of `scratch`. */
static void round_rows(const Product *product, int64_t first, int64_t count, float *scratch) {
    const Conv *conv = product->conv;
    int64_t depth = conv_depth(&conv->shape);
    Im2colRows in =
        im2col_rows(&conv->shape, product->call->in, 0, first, count, scratch + rounded_floats(conv));
    conv->isa->quantise_rows(&(QuantiseRows){.in = in.data,
                                             .in_stride = in.stride,
                                             .rows = count,
                                             .depth = depth,
                                             .balance = conv->weights + panels_floats(&product->panels),
                                             .out = scratch,
                                             .out_stride = int16_row_floats(conv->isa, depth)});
}

/* Multiplies one block of rows by the panels [begin, end). */
static void multiply_block(const Product *product, int64_t block, int64_t begin, int64_t end, int worker) {
    const Conv *conv = product->conv;
    const ConvCall *call = product->call;
    const Panels *panels = &product->panels;
    float *scratch = call->scratch + worker * call->scratch_stride;
    int64_t first_row = product->rows * block / product->blocks;
    GemmPanel panel = {.in = scratch,
                       .in_stride = int16_row_floats(conv->isa, conv_depth(&conv->shape)),
                       .rows = product->rows * (block + 1) / product->blocks - first_row,
                       .depth = int16_words(conv_depth(&conv->shape)),
                       .out_stride = panels->columns};
    round_rows(product, first_row, panel.rows, scratch);

    for (int64_t index = begin; index < end; index++) {
        int64_t column = index * panels->width;
        int64_t offset = first_row * panels->columns + column;
        Epilogue epilogue = conv_epilogue(conv, call, offset, column);
        panel.epilogue = &epilogue;
        panel.weights = conv->weights + column * panels->depth;
        panel.out = call->out + offset;
        panel.columns = min_i64(panels->width, panels->columns - column);
        panel.upcoming_floats = index + 1 < end ? panels->width * panels->depth : 0;
        panel.upcoming = panel.weights + panel.upcoming_floats;
        conv->isa->gemm_panel_int16(&panel);
    }
}

/* An item is one panel, for one block of rows. */
static void multiply(void *context, int64_t begin, int64_t end, int worker) {
    const Product *product = context;
    int64_t count = product->panels.count;
    for (int64_t block = begin / count; block * count < end; block++)
        multiply_block(product, block, max_i64(begin - block * count, 0), min_i64(end - block * count, count),
                       worker);
}

static void run(const Conv *conv, const ConvCall *call) {
    const ConvShape *shape = &conv->shape;
    Product product = {conv, call, panels_for(conv),
                       .rows = call->images * shape->out.height * shape->out.width};
    product.blocks = divide_up(product.rows, BLOCK_ROWS);
    /* A few rows take as long as several, since loading the weights is then the cost. */
    int64_t cost = max_i64(product.rows / product.blocks, 4) * product.panels.depth * product.panels.width;
    pool_share(call->pool, call->worker, product.blocks * product.panels.count, cost, multiply, &product);
}

const ConvMethod conv_gemm_int16 = {.name = "gemm-int16",
                                    .products = PRODUCTS_INT16,
                                    .weight_floats = weight_floats,
                                    .pack = pack,
                                    .scratch_floats = scratch_floats,
                                    .run = run};
