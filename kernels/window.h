/* The geometry of convolutions and pooling. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t size, stride, dilation, pad_before, pad_after;
} WindowAxis;

typedef struct {
    WindowAxis y, x;
} Window;

#define WINDOW_AXIS_POINT ((WindowAxis){.size = 1, .stride = 1, .dilation = 1})

/* The input index under `tap` of the window for output index `out`. It may lie in the padding. */
static inline int64_t window_source(const WindowAxis *axis, int64_t out, int64_t tap) {
    return out * axis->stride + tap * axis->dilation - axis->pad_before;
}

typedef struct {
    int64_t first, count;
} Taps;

/* The taps of the window for output index `out` that fall on the input indices [begin, end). */
static inline Taps window_taps(const WindowAxis *axis, int64_t out, int64_t begin, int64_t end) {
    int64_t start = window_source(axis, out, 0);
    int64_t first = start >= begin ? 0 : (begin - start + axis->dilation - 1) / axis->dilation;
    bool reaches_end = window_source(axis, out, axis->size - 1) >= end;
    int64_t after = reaches_end ? (end - start + axis->dilation - 1) / axis->dilation : axis->size;
    return (Taps){first, after > first ? after - first : 0};
}
