#include "kernels/cpu/conv.h"

#include "kernels/integers.h"

#include <string.h>

enum {
    WIDEST_LANES = 16,
    /* With fewer channels the transforms cost more than the multiplies that they save. */
    WINOGRAD_MIN_CHANNELS = 8,
};

const ConvMethod *conv_choose_method(const ConvShape *shape, int max_tile) {
    if (conv_is_depthwise(shape))
        return &conv_depthwise;
    if (max_tile > 0 && conv_is_3x3(shape) && shape->in.channels >= WINOGRAD_MIN_CHANNELS)
        return &conv_winograd;
    return &conv_gemm;
}

int64_t conv_rows_per_image(const Conv *conv) {
    if (conv->method != &conv_winograd)
        return conv->shape.out.height * conv->shape.out.width;
    WinogradTiling tiling = winograd_largest_tiling(&conv->shape, conv->max_tile);
    return tiling.y.count * tiling.x.count;
}

static int64_t bias_floats(const Conv *conv) {
    /* A group may start at any channel, and still loads whole vectors. */
    return round_up(conv->shape.out.channels, WIDEST_LANES) + WIDEST_LANES;
}

int64_t conv_packed_floats(const Conv *conv) {
    return bias_floats(conv) + round_up(conv->method->weight_floats(conv), WIDEST_LANES);
}

void conv_pack(Conv *conv, const float *weights, const float *bias, float *packed) {
    if (bias)
        memcpy(packed, bias, (size_t)conv->shape.out.channels * sizeof(float));
    conv->method->pack(conv, weights, packed + bias_floats(conv));
    if (conv->method == &conv_winograd)
        conv->schedules = winograd_schedule(conv->isa, &conv->shape, conv->max_tile, conv->weight_cost);
    conv->bias = packed;
    conv->weights = packed + bias_floats(conv);
}

Epilogue conv_epilogue(const Conv *conv, const ConvCall *call, int64_t offset, int64_t channel) {
    return (Epilogue){conv->bias + channel, call->residual ? call->residual + offset : NULL,
                      conv->activation};
}
