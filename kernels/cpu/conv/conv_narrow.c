/* Dense layers and 1x1 convolutions with a few outputs, as in a network's heads. A panel would be
 * mostly padding, so these take dot products along the depth. Weights are [output][padded depth]. */
#include "base/integers.h"
#include "kernels/cpu/conv/conv.h"

#include <string.h>

static int64_t padded_depth(const Conv *conv) {
    return round_up(conv->shape.in.channels, conv->isa->lanes);
}

static int64_t weight_floats(const Conv *conv) {
    return round_up(conv->shape.out.channels, DOT_COLUMNS) * padded_depth(conv);
}

static void pack(const Conv *conv, const float *weights, float *packed) {
    int64_t depth = conv->shape.in.channels;
    for (int64_t output = 0; output < conv->shape.out.channels; output++)
        memcpy(packed + output * padded_depth(conv), weights + output * depth, (size_t)depth * sizeof(float));
}

/* An item is one output cell. */
static void multiply(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Conv *conv = ((const ConvJob *)context)->conv;
    const ConvCall *call = ((const ConvJob *)context)->call;
    int64_t depth = conv->shape.in.channels;
    int64_t columns = conv->shape.out.channels;
    Epilogue epilogue = conv_epilogue(conv, call, begin * columns, 0);
    conv->isa->dot_products(call->out + begin * columns, call->in + begin * depth, conv->weights, end - begin,
                            depth, columns, &epilogue);
}

static void run(const Conv *conv, const ConvCall *call) {
    int64_t cells = call->images * conv->shape.out.height * conv->shape.out.width;
    pool_share(call->pool, call->worker, cells, conv_weight_count(&conv->shape), multiply,
               &(ConvJob){conv, call});
}

const ConvMethod conv_narrow = {.name = "narrow",
                                .weight_floats = weight_floats,
                                .pack = pack,
                                .scratch_floats = conv_no_scratch,
                                .run = run};
