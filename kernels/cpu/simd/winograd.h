/* Winograd's input and output transforms for 3x3 kernels, on tiles of 1 to 6 cells each way.
 *
 * Each transform is two passes through a block on the stack, with channels innermost. For 16-bit integers,
 * only the input's is different, and is in winograd_int16.h. The reference for the whole is plain_conv. */
#pragma once

#include "base/integers.h"
#include "kernels/cpu/simd/activate.h"
#include "kernels/cpu/simd/winograd_lines.h"

enum { BLOCK_CHANNELS = WINOGRAD_BLOCK_FLOATS, BLOCK_VECTORS = BLOCK_CHANNELS / LANES };

typedef Vec Block[WINOGRAD_MAX_POINTS][WINOGRAD_MAX_POINTS][BLOCK_VECTORS];

#define FOR_SIZE(size, function, ...)                                                                        \
    switch (size) {                                                                                          \
    case 1: function(1, __VA_ARGS__); break;                                                                 \
    case 2: function(2, __VA_ARGS__); break;                                                                 \
    case 3: function(3, __VA_ARGS__); break;                                                                 \
    case 4: function(4, __VA_ARGS__); break;                                                                 \
    case 5: function(5, __VA_ARGS__); break;                                                                 \
    default: function(6, __VA_ARGS__);                                                                       \
    }

/* Two blocks share the channels evenly, so that the second is not a sliver. */
INLINE int64_t block_channels(int64_t channels) {
    return channels > BLOCK_CHANNELS && channels / 2 < BLOCK_CHANNELS
               ? round_up(divide_up(channels, 2), LANES)
               : BLOCK_CHANNELS;
}

/* The vectors of a block's cell: successive channels, or successive images if there are several. */
typedef struct {
    int64_t whole, count, left; /* those after the whole ones have `left` floats */
    int64_t cell_step, point_step, bias_step;
} Vectors;

INLINE Vectors vectors_of(const WinogradTile *tile, int64_t channels) {
    if (tile->images == 1)
        return (Vectors){channels / LANES, divide_up(channels, LANES), channels % LANES, LANES, LANES, LANES};
    return (Vectors){channels / LANES * tile->images,
                     tile->images,
                     channels % LANES,
                     tile->image_stride,
                     tile->image_point_stride,
                     0};
}

static const float zero_cell[BLOCK_CHANNELS];

/* One column of cells, from its second. The first and last may be padding, so they stand apart. */
typedef struct {
    const float *first, *second, *last;
    int64_t stride;
} CellColumn;

INLINE void forward_column(int size, CellColumn cells, int64_t left, Block block, int j, int64_t v) {
    Vec d[WINOGRAD_MAX_POINTS];
    Vec points[WINOGRAD_MAX_POINTS];
    UNROLLED
    for (int i = 0; i < size + 2; i++) {
        const float *cell = i == 0          ? cells.first
                            : i == size + 1 ? cells.last
                                            : cells.second + (i - 1) * cells.stride;
        d[i] = vec_load_up_to(cell, left);
    }
    forward(PRODUCTS_FP32, size, d, points);
    UNROLLED
    for (int i = 0; i < size + 2; i++)
        block[i][j][v] = points[i];
}

SPECIALISED void forward_columns(int size, const WinogradTile *tile, const float *in, Vectors vectors,
                                 Block block) {
    int64_t stride = tile->image_row_stride;
    int64_t cell_stride = tile->cell_stride;
    bool top = tile->top;
    bool bottom = tile->bottom;
    int64_t step = vectors.cell_step;
    for (int j = tile->left, end = tile->width + 2 - tile->right; j < end; j++, in += cell_stride) {
        const float *second = top ? in : in + stride;
        CellColumn cells = {top ? zero_cell : in, second, bottom ? zero_cell : second + size * stride,
                            stride};
        for (int64_t v = 0; v < vectors.count; v++) {
            if (v < vectors.whole)
                forward_column(size, cells, LANES, block, j, v);
            else
                forward_column(size, cells, vectors.left, block, j, v);
            cells.first += top ? 0 : step;
            cells.second += step;
            cells.last += bottom ? 0 : step;
        }
    }
}

SPECIALISED void forward_rows(int size, const WinogradTile *tile, float *line, Vectors vectors, Block block) {
    int64_t line_stride = tile->line_stride;
    int64_t stride = tile->point_stride;
    bool left = tile->left;
    bool right = tile->right;
    for (int i = 0, lines = tile->height + 2; i < lines; i++, line += line_stride) {
        const float *first = left ? zero_cell : (const float *)block[i][0];
        const float *last = right ? zero_cell : (const float *)block[i][size + 1];
        for (int64_t v = 0; v < vectors.count; v++) {
            Vec d[WINOGRAD_MAX_POINTS];
            Vec points[WINOGRAD_MAX_POINTS];
            UNROLLED
            for (int j = 0; j < size + 2; j++)
                d[j] = j == 0          ? vec_load(first + v * LANES)
                       : j == size + 1 ? vec_load(last + v * LANES)
                                       : block[i][j][v];
            forward(PRODUCTS_FP32, size, d, points);
            UNROLLED
            for (int j = 0; j < size + 2; j++)
                vec_store(line + j * stride + v * vectors.point_step, points[j]);
        }
    }
}

static void winograd_input_f32(const WinogradTile *tile, const float *in) {
    Block block;
    int64_t step = block_channels(tile->channels);
    for (int64_t first = 0; first < tile->channels; first += step) {
        Vectors vectors = vectors_of(tile, min_i64(step, tile->channels - first));
        FOR_SIZE(tile->height, forward_columns, tile, in + first, vectors, block)
        FOR_SIZE(tile->width, forward_rows, tile, tile->points + first, vectors, block)
    }
}

SPECIALISED void backward_rows(int size, Products products, const WinogradTile *tile, const float *line,
                               Vectors vectors, Block block) {
    int64_t line_stride = tile->line_stride;
    int64_t stride = tile->point_stride;
    for (int i = 0, lines = tile->height + 2; i < lines; i++, line += line_stride)
        for (int64_t v = 0; v < vectors.count; v++) {
            Vec points[WINOGRAD_MAX_POINTS];
            Vec y[WINOGRAD_MAX_TILE];
            UNROLLED
            for (int j = 0; j < size + 2; j++)
                points[j] = vec_load(line + j * stride + v * vectors.point_step);
            backward(products, size, points, -vec_splat(0),
                     y); /* adding -0 changes nothing, so it is dropped */
            UNROLLED
            for (int x = 0; x < size; x++)
                block[i][x][v] = y[x];
        }
}

/* Where one column of finished cells goes, from the block's first channel. */
typedef struct {
    float *out;
    const float *bias, *residual;
    int64_t stride;
    Clamp clamp;
} Destination;

INLINE void backward_column(int size, Products products, Destination to, int64_t at, int64_t left,
                            Block block, int x, int64_t v) {
    Vec points[WINOGRAD_MAX_POINTS];
    Vec y[WINOGRAD_MAX_TILE];
    UNROLLED
    for (int i = 0; i < size + 2; i++)
        points[i] = block[i][x][v];
    backward(products, size, points, vec_load(to.bias), y);
    if (to.residual) {
        UNROLLED
        for (int k = 0; k < size; k++)
            y[k] += vec_load_up_to(to.residual + at + k * to.stride, left);
    }
    UNROLLED
    for (int k = 0; k < size; k++)
        vec_store_up_to(to.out + at + k * to.stride, vec_clamp(to.clamp, y[k]), left);
}

SPECIALISED void backward_columns(int size, Products products, const WinogradTile *tile, Destination first,
                                  Vectors vectors, Block block) {
    int64_t cell_stride = tile->cell_stride;
    for (int x = 0, width = tile->width; x < width; x++) {
        Destination to = first;
        for (int64_t v = 0, at = x * cell_stride; v < vectors.count; v++) {
            if (v < vectors.whole)
                backward_column(size, products, to, at, LANES, block, x, v);
            else
                backward_column(size, products, to, at, vectors.left, block, x, v);
            at += vectors.cell_step;
            to.bias += vectors.bias_step;
        }
    }
}

INLINE void winograd_output(Products products, const WinogradTile *tile, const Epilogue *epilogue,
                            float *out) {
    Block block;
    int64_t step = block_channels(tile->channels);
    for (int64_t first = 0; first < tile->channels; first += step) {
        Vectors vectors = vectors_of(tile, min_i64(step, tile->channels - first));
        Destination to = {out + first, epilogue->bias + first,
                          epilogue->residual ? epilogue->residual + first : NULL, tile->image_row_stride,
                          clamp_of(&epilogue->activation)};
        FOR_SIZE(tile->width, backward_rows, products, tile, tile->points + first, vectors, block)
        FOR_SIZE(tile->height, backward_columns, products, tile, to, vectors, block)
    }
    for (int64_t image = 0; needs_second_pass(&epilogue->activation) && image < tile->images; image++)
        for (int y = 0; y < tile->height; y++)
            activate_rows(&epilogue->activation,
                          out + image * tile->image_stride + y * tile->image_row_stride, tile->width,
                          tile->channels, tile->cell_stride);
}

static void winograd_output_f32(const WinogradTile *tile, const Epilogue *epilogue, float *out) {
    winograd_output(PRODUCTS_FP32, tile, epilogue, out);
}
