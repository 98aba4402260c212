/* Convolutions in which each channel has a kernel of its own. Weights are [tap][padded channels]. */
#include "base/integers.h"
#include "kernels/cpu/conv/conv.h"

static int64_t padded_channels(const Conv *conv) {
    return round_up(conv->shape.out.channels, conv->isa->lanes);
}

static int64_t weight_floats(const Conv *conv) {
    return conv_depth(&conv->shape) * padded_channels(conv);
}

static void pack(const Conv *conv, const float *weights, float *packed) {
    int64_t taps = conv_depth(&conv->shape);
    for (int64_t channel = 0; channel < conv->shape.out.channels; channel++)
        for (int64_t tap = 0; tap < taps; tap++)
            packed[tap * padded_channels(conv) + channel] = weights[channel * taps + tap];
}

/* An item is one row of one output image. */
static void convolve_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Conv *conv = ((const ConvJob *)context)->conv;
    const ConvCall *call = ((const ConvJob *)context)->call;
    const ConvShape *shape = &conv->shape;
    const Window *window = &shape->window;
    int64_t channels = shape->out.channels;
    WindowCell cell = {.channels = channels,
                       .in_stride_y = window->y.dilation * shape->in.width * channels,
                       .in_stride_x = window->x.dilation * channels,
                       .weight_stride_y = window->x.size * padded_channels(conv),
                       .weight_stride_x = padded_channels(conv)};
    for (int64_t row = begin; row < end; row++) {
        Taps down = window_taps(&window->y, row % shape->out.height, 0, shape->in.height);
        int64_t y = row / shape->out.height * shape->in.height +
                    window_source(&window->y, row % shape->out.height, down.first);
        for (int64_t x = 0; x < shape->out.width; x++) {
            Taps across = window_taps(&window->x, x, 0, shape->in.width);
            cell.taps_y = down.count;
            cell.taps_x = across.count;
            if (down.count > 0 && across.count > 0) {
                cell.in =
                    call->in + (y * shape->in.width + window_source(&window->x, x, across.first)) * channels;
                cell.weights =
                    conv->weights + down.first * cell.weight_stride_y + across.first * cell.weight_stride_x;
            }
            int64_t offset = (row * shape->out.width + x) * channels;
            Epilogue epilogue = conv_epilogue(conv, call, offset, 0);
            cell.out = call->out + offset;
            conv->isa->depthwise_cell(&cell, &epilogue);
        }
    }
}

static void run(const Conv *conv, const ConvCall *call) {
    int64_t height = conv->shape.out.height;
    pool_share(call->pool, call->worker, call->images * height, conv_multiply_adds(&conv->shape) / height,
               convolve_rows, &(ConvJob){conv, call});
}

const ConvMethod conv_depthwise = {.name = "depthwise",
                                   .weight_floats = weight_floats,
                                   .pack = pack,
                                   .scratch_floats = conv_no_scratch,
                                   .run = run};
