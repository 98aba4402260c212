#include "kernels/cpu/conv/im2col.h"

#include "base/integers.h"

#include <string.h>

/* Copies the taps of one row of the window. `line` is the image's row, at the group's channels. */
static void copy_taps(const ConvShape *shape, const float *line, int64_t x, float *to) {
    const WindowAxis *axis = &shape->window.x;
    int64_t channels = shape->in.channels / shape->groups;
    bool adjacent = shape->groups == 1 && axis->dilation == 1;
    for (int64_t tap = 0; tap < axis->size;) {
        int64_t source = window_source(axis, x, tap);
        int64_t taps = 1;
        if (source < 0 || source >= shape->in.width) {
            memset(to + tap * channels, 0, (size_t)channels * sizeof(float));
        } else {
            taps = adjacent ? min_i64(axis->size - tap, shape->in.width - source) : 1;
            memcpy(to + tap * channels, line + source * shape->in.channels,
                   (size_t)(taps * channels) * sizeof(float));
        }
        tap += taps;
    }
}

Im2colRows im2col_rows(const ConvShape *shape, const float *in, int64_t group, int64_t first, int64_t count,
                       float *scratch) {
    int64_t channels = shape->in.channels / shape->groups;
    in += group * channels;
    if (conv_is_pointwise(shape))
        return (Im2colRows){in + first * shape->in.channels, shape->in.channels};
    int64_t span = shape->window.x.size * channels;
    float *to = scratch;
    for (int64_t cell = first; cell < first + count; cell++) {
        int64_t x = cell % shape->out.width;
        int64_t y = cell / shape->out.width % shape->out.height;
        int64_t image = cell / shape->out.width / shape->out.height;
        for (int64_t tap = 0; tap < shape->window.y.size; tap++, to += span) {
            int64_t source = window_source(&shape->window.y, y, tap);
            if (source < 0 || source >= shape->in.height)
                memset(to, 0, (size_t)span * sizeof(float));
            else
                copy_taps(shape,
                          in + (image * shape->in.height + source) * shape->in.width * shape->in.channels, x,
                          to);
        }
    }
    return (Im2colRows){scratch, conv_depth(shape)};
}

int64_t im2col_floats(const ConvShape *shape, int64_t count) {
    return conv_is_pointwise(shape) ? 0 : count * conv_depth(shape);
}

int64_t im2col_weight_index(const ConvShape *shape, int64_t k) {
    int64_t channels = shape->in.channels / shape->groups;
    return k % channels * shape->window.y.size * shape->window.x.size + k / channels;
}
