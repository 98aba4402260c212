#include "kernels/cpu/conv/conv.h"

#include "base/integers.h"
#include "kernels/cpu/amx.h"
#include "kernels/cpu/int16_matrix.h"

#include <string.h>

enum {
    WIDEST_LANES = 16,
    /* With fewer channels the transforms cost more than the multiplies that they save. */
    WINOGRAD_MIN_CHANNELS = 8,
    NARROW_MIN_DEPTH = 12, /* for each output, to repay adding up its lanes */
    /* To repay rounding each input, and scaling each sum. */
    INT16_MIN_WINOGRAD_CHANNELS = 17,
    INT16_MIN_DEPTH = 32,
    INT16_MIN_COLUMNS = 32,
    AMX_MIN_DEPTH = 16,
    AMX_MIN_COLUMNS = 16,
};

static const ConvMethod *fp32_method(const Isa *isa, const ConvShape *shape, int max_tile) {
    if (conv_is_depthwise(shape))
        return &conv_depthwise;
    if (max_tile > 0 && conv_is_3x3(shape) && shape->in.channels >= WINOGRAD_MIN_CHANNELS)
        return &conv_winograd;
    bool is_narrow =
        shape->out.channels <= isa->lanes / 2 && shape->in.channels >= NARROW_MIN_DEPTH * shape->out.channels;
    return is_narrow && shape->groups == 1 && conv_is_pointwise(shape) ? &conv_narrow : &conv_gemm;
}

static const ConvMethod *int16_method(const ConvShape *shape, const ConvMethod *fp32) {
    if (shape->groups > 1 || shape->out.channels < INT16_MIN_COLUMNS)
        return fp32;
    int64_t depth = conv_depth(shape);
    if (fp32 == &conv_gemm && depth >= INT16_MIN_DEPTH && depth <= INT16_MAX_DEPTH)
        return &conv_gemm_int16;
    int64_t inputs = shape->in.channels;
    if (fp32 == &conv_winograd && inputs >= INT16_MIN_WINOGRAD_CHANNELS &&
        inputs <= WINOGRAD_INT16_MAX_CHANNELS)
        return &conv_winograd_int16;
    return fp32;
}

/* Channels are padded to whole blocks. One product is so quick that it gains even if they are mostly zeros.
 */
static bool amx_gains(const ConvShape *shape, Products products) {
    int64_t inputs = shape->in.channels;
    int64_t outputs = shape->out.channels;
    double filled = (double)inputs / (double)round_up(inputs, AMX_DEPTH) * (double)outputs /
                    (double)round_up(outputs, AMX_COLUMNS);
    double least_filled = products == PRODUCTS_BF16 ? 0.125 : 0.5;
    return conv_depth(shape) >= AMX_MIN_DEPTH && outputs >= AMX_MIN_COLUMNS && filled >= least_filled;
}

const ConvMethod *conv_choose_method(const Isa *isa, const ConvShape *shape, int max_tile,
                                     Products products) {
    const ConvMethod *fp32 = fp32_method(isa, shape, max_tile);
    if (products == PRODUCTS_INT16)
        return int16_method(shape, fp32);
    if (products == PRODUCTS_FP32 || !isa->amx || !conv_amx_takes(shape) || !amx_gains(shape, products))
        return fp32;
    return products == PRODUCTS_BF16 ? &conv_amx_bf16 : &conv_amx_bf16x3;
}

int64_t conv_rows_per_image(const Conv *conv) {
    if (!conv->method->is_winograd)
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
    if (conv->method->is_winograd)
        conv->schedules = winograd_schedule(conv->isa, &conv->shape, conv->max_tile, conv->method->products,
                                            conv->weight_cost);
    conv->bias = packed;
    conv->weights = packed + bias_floats(conv);
}

int64_t conv_no_scratch(const Conv *conv, int64_t images) {
    (void)conv;
    (void)images;
    return 0;
}

Epilogue conv_epilogue(const Conv *conv, const ConvCall *call, int64_t offset, int64_t channel) {
    return (Epilogue){conv->bias + channel, call->residual ? call->residual + offset : NULL,
                      conv->activation};
}
