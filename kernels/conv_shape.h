/* The sizes of a convolution over one image. A dense layer is the convolution of a 1x1 image. */
#pragma once

#include "kernels/window.h"

#include <stdbool.h>

typedef struct {
    int64_t height, width, channels;
} ImageShape;

typedef struct {
    ImageShape in, out;
    int64_t groups;
    Window window;
} ConvShape;

/* The inputs behind one output. */
static inline int64_t conv_depth(const ConvShape *shape) {
    return shape->window.y.size * shape->window.x.size * (shape->in.channels / shape->groups);
}

static inline int64_t conv_weight_count(const ConvShape *shape) {
    return shape->out.channels * conv_depth(shape);
}

/* By the definition, whatever method computes it. */
static inline int64_t conv_multiply_adds(const ConvShape *shape) {
    return shape->out.height * shape->out.width * shape->out.channels * conv_depth(shape);
}

static inline bool conv_is_depthwise(const ConvShape *shape) {
    return shape->groups > 1 && shape->groups == shape->in.channels && shape->groups == shape->out.channels;
}

static inline bool window_axis_is_plain(const WindowAxis *axis, int64_t size) {
    return axis->size == size && axis->stride == 1 && axis->dilation == 1 && axis->pad_before <= size / 2 &&
           axis->pad_after <= size / 2;
}

static inline bool conv_is_3x3(const ConvShape *shape) {
    return shape->groups == 1 && window_axis_is_plain(&shape->window.y, 3) &&
           window_axis_is_plain(&shape->window.x, 3);
}

static inline bool conv_is_pointwise(const ConvShape *shape) {
    return window_axis_is_plain(&shape->window.y, 1) && window_axis_is_plain(&shape->window.x, 1);
}
