/* Dense layers, and convolutions of any shape, on our matrix product.
 *
 * The product reads each window where it lies, through a table of offsets that follows the weights.
 * An image with padding is first copied inside a border of zeros. */
#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/panels.h"

#include <string.h>

/* Few enough rows to stay in cache while every panel passes over them. */
enum { BLOCK_ROWS = 48 };
enum { MOST_PLANES = 8 };

static Panels group_panels(const Conv *conv) {
    return panels_of(conv->isa, conv_depth(&conv->shape), conv->shape.out.channels / conv->shape.groups);
}

static ImageShape bordered_image(const ConvShape *shape) {
    return (ImageShape){shape->in.height + shape->window.y.pad_before + shape->window.y.pad_after,
                        shape->in.width + shape->window.x.pad_before + shape->window.x.pad_after,
                        shape->in.channels};
}

static int64_t image_floats(const ImageShape *image) {
    return image->height * image->width * image->channels;
}

/* Padding far larger than the image is left to im2col, which needs no room for it. */
static bool gathers(const ConvShape *shape) {
    ImageShape bordered = bordered_image(shape);
    return !conv_is_pointwise(shape) &&
           bordered.height * bordered.width <= 3 * shape->in.height * shape->in.width + 64 &&
           image_floats(&bordered) <= INT32_MAX;
}

static bool needs_border(const ConvShape *shape) {
    ImageShape bordered = bordered_image(shape);
    return bordered.height != shape->in.height || bordered.width != shape->in.width;
}

/* Many planes would compete for the same cache sets. */
bool conv_planar_takes(const ConvShape *shape) {
    return gathers(shape) && !needs_border(shape) && shape->in.channels <= MOST_PLANES;
}

static int64_t cell_stride(const Conv *conv) {
    return conv->method == &conv_planar ? 1 : conv->shape.in.channels;
}

static int64_t channel_stride(const Conv *conv) {
    return conv->method == &conv_planar ? conv->shape.in.height * conv->shape.in.width : 1;
}

static int64_t weight_floats(const Conv *conv) {
    Panels panels = group_panels(conv);
    return conv->shape.groups * panels_floats(&panels) + (gathers(&conv->shape) ? panels.depth : 0);
}

static void list_depth_offsets(const Conv *conv, int32_t *offsets) {
    const ConvShape *shape = &conv->shape;
    int64_t width = bordered_image(shape).width;
    for (int64_t y = 0; y < shape->window.y.size; y++)
        for (int64_t x = 0; x < shape->window.x.size; x++) {
            int64_t cell = y * shape->window.y.dilation * width + x * shape->window.x.dilation;
            for (int64_t channel = 0; channel < shape->in.channels / shape->groups; channel++)
                *offsets++ = (int32_t)(cell * cell_stride(conv) + channel * channel_stride(conv));
        }
}

static void pack(const Conv *conv, const float *weights, float *packed) {
    Panels panels = group_panels(conv);
    for (int64_t group = 0; group < conv->shape.groups; group++) {
        for (int64_t k = 0; k < panels.depth; k++) {
            const float *source = weights + im2col_weight_index(&conv->shape, k);
            for (int64_t column = 0; column < panels.columns; column++)
                packed[panels_index(&panels, k, column)] = source[column * panels.depth];
        }
        weights += panels.columns * panels.depth;
        packed += panels_floats(&panels);
    }
    if (gathers(&conv->shape))
        list_depth_offsets(conv, (int32_t *)(void *)packed);
}

static int64_t scratch_floats(const Conv *conv, int64_t images) {
    if (!gathers(&conv->shape))
        return im2col_floats(&conv->shape, BLOCK_ROWS);
    ImageShape bordered = bordered_image(&conv->shape);
    return needs_border(&conv->shape) ? images * image_floats(&bordered) : 0;
}

static void copy_inside_border(const ConvShape *shape, const float *in, int64_t images, float *to) {
    ImageShape bordered = bordered_image(shape);
    int64_t row_floats = shape->in.width * shape->in.channels;
    memset(to, 0, (size_t)(images * image_floats(&bordered)) * sizeof(float));
    for (int64_t image = 0; image < images; image++)
        for (int64_t y = 0; y < shape->in.height; y++, in += row_floats) {
            int64_t row = image * bordered.height + shape->window.y.pad_before + y;
            memcpy(to + (row * bordered.width + shape->window.x.pad_before) * bordered.channels, in,
                   (size_t)row_floats * sizeof(float));
        }
}

/* Where the windows of `count` output cells start, from cell `first` of all the images. */
static void list_row_offsets(const Conv *conv, int64_t first, int64_t count, int64_t *offsets) {
    const ConvShape *shape = &conv->shape;
    ImageShape in = bordered_image(shape);
    int64_t stride = cell_stride(conv);
    for (int64_t cell = first; cell < first + count;) {
        int64_t row = cell / shape->out.width;
        int64_t start = row / shape->out.height * image_floats(&in) +
                        row % shape->out.height * shape->window.y.stride * in.width * stride;
        for (int64_t x = cell % shape->out.width; x < shape->out.width && cell < first + count; x++, cell++)
            *offsets++ = start + x * shape->window.x.stride * stride;
    }
}

typedef struct {
    const Conv *conv;
    ConvCall call;
    Panels panels;
    const int32_t *depth_offsets; /* NULL if it does not gather */
    int64_t rows, blocks;
} Product;

/* Multiplies one block of rows by the panels [begin, end) of one group. */
static void multiply_block(const Product *product, int64_t block, int64_t group, int64_t begin, int64_t end,
                           int worker) {
    const Conv *conv = product->conv;
    const ConvCall *call = &product->call;
    const Panels *panels = &product->panels;
    int64_t first_row = product->rows * block / product->blocks;
    int64_t row_offsets[BLOCK_ROWS];
    GemmPanel panel = {.rows = product->rows * (block + 1) / product->blocks - first_row,
                       .depth = panels->depth,
                       .out_stride = conv->shape.out.channels,
                       .row_offsets = row_offsets,
                       .depth_offsets = product->depth_offsets};
    if (product->depth_offsets) {
        list_row_offsets(conv, first_row, panel.rows, row_offsets);
        panel.in = call->in + group * (conv->shape.in.channels / conv->shape.groups) * channel_stride(conv);
    } else {
        Im2colRows in = im2col_rows(&conv->shape, call->in, group, first_row, panel.rows,
                                    call->scratch + worker * call->scratch_stride);
        panel.in = in.data;
        panel.in_stride = in.stride;
    }
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index * panels->width;
        int64_t channel = group * panels->columns + column;
        int64_t offset = first_row * conv->shape.out.channels + channel;
        Epilogue epilogue = conv_epilogue(conv, call, offset, channel);
        panel.epilogue = &epilogue;
        panel.weights = conv->weights + group * panels_floats(panels) + column * panels->depth;
        panel.out = call->out + offset;
        panel.columns = min_i64(panels->width, panels->columns - column);
        panel.upcoming_floats = index + 1 < end ? panels->width * panels->depth : 0;
        panel.upcoming = panel.weights + panel.upcoming_floats;
        conv->isa->gemm_panel(&panel);
    }
}

/* An item is one panel of one group, for one block of rows. */
static void multiply(void *context, int64_t begin, int64_t end, int worker) {
    const Product *product = context;
    int64_t count = product->panels.count;
    int64_t groups = product->conv->shape.groups;
    for (int64_t unit = begin / count; unit * count < end; unit++)
        multiply_block(product, unit / groups, unit % groups, max_i64(begin - unit * count, 0),
                       min_i64(end - unit * count, count), worker);
}

static void run(const Conv *conv, const ConvCall *call) {
    const ConvShape *shape = &conv->shape;
    Product product = {conv, *call, group_panels(conv),
                       .rows = call->images * shape->out.height * shape->out.width};
    product.blocks = divide_up(product.rows, BLOCK_ROWS);
    if (gathers(shape))
        product.depth_offsets =
            (const int32_t *)(const void *)(conv->weights + shape->groups * panels_floats(&product.panels));
    if (product.depth_offsets && needs_border(shape)) {
        float *bordered = call->scratch + call->worker * call->scratch_stride;
        copy_inside_border(shape, call->in, call->images, bordered);
        product.call.in = bordered;
    }
    /* A few rows take as long as several, since loading the weights is then the cost. */
    int64_t cost = max_i64(product.rows / product.blocks, 4) * product.panels.depth * product.panels.width;
    pool_share(call->pool, call->worker, product.blocks * shape->groups * product.panels.count, cost,
               multiply, &product);
}

const ConvMethod conv_gemm = {.name = "gemm",
                              .weight_floats = weight_floats,
                              .pack = pack,
                              .scratch_floats = scratch_floats,
                              .run = run};
const ConvMethod conv_planar = {.name = "planar",
                                .weight_floats = weight_floats,
                                .pack = pack,
                                .scratch_floats = scratch_floats,
                                .run = run};
