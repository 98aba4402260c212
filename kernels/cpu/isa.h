/* The vector kernels of one instruction set.
 *
 * Their bodies, in simd/, are written once over the vector width. Each simd/isa_*.c sets the width and
 * the register tile, includes the bodies, and is compiled with its own instruction set enabled.
 * Arithmetic is FP32 unless named otherwise. No pointer need be aligned, and no kernel touches memory past
 * the sizes given, except in buffers described as padded: those have rows of whole vectors. */
#pragma once

#include "kernels/activation.h"
#include "kernels/plain/plain.h"
#include "kernels/walk.h"

/* What a layer's inputs and weights are rounded to before they are multiplied. Sums are 32 bits wide. */
typedef enum { PRODUCTS_FP32, PRODUCTS_INT16, PRODUCTS_BF16, PRODUCTS_BF16X3, PRODUCTS_COUNT } Products;

static inline const char *products_name(Products products) {
    static const char *const names[PRODUCTS_COUNT] = {"fp32", "int16", "bf16", "bf16x3"};
    return names[products];
}

static inline int products_weight_bytes(Products products) {
    return products == PRODUCTS_INT16 || products == PRODUCTS_BF16 ? 2 : 4;
}

/* Applied to a sum before it is stored: activation(sum + bias + residual). */
typedef struct {
    const float *bias;     /* one for each column, padded */
    const float *residual; /* laid out like the output, or NULL */
    Activation activation;
} Epilogue;

/* out[rows][columns] = in[rows][depth] times one panel of packed weights, [depth][padded columns]. */
typedef struct {
    const float *in, *weights;
    float *out;
    int64_t in_stride, out_stride;
    int64_t rows, depth, columns;
    const Epilogue *epilogue; /* NULL stores the bare sums, and `out` is then padded */

    /* If set, in[row][k] is at `in + row_offsets[row] + depth_offsets[k]`. */
    const int64_t *row_offsets;
    const int32_t *depth_offsets;

    /* If not 0, three panels, `source_stride` apart, hold a quadratic's values at 0, infinity
     * and 1, and the product takes its value at this point. Needs no offsets and no epilogue. */
    float derived_point;
    int64_t source_stride;

    const float *upcoming; /* fetched into cache meanwhile; never read */
    int64_t upcoming_floats;
} GemmPanel;

/* Rows of floats to round for gemm_panel_int16. See int16_matrix.h. */
typedef struct {
    const float *in;
    int64_t in_stride, rows, depth;
    const float *balance; /* padded, by a vector more */
    float *out;
    int64_t out_stride; /* at least int16_row_floats */
} QuantiseRows;

enum { DOT_COLUMNS = 2 };

enum { WINOGRAD_MAX_TILE = 6, WINOGRAD_MAX_POINTS = WINOGRAD_MAX_TILE + 2, WINOGRAD_BLOCK_FLOATS = 64 };

/* One tile of a channels-last image, and where its transform lives. See winograd_tiling.h. */
typedef struct {
    int height, width; /* in output cells; the tile has two more points each way */
    int64_t channels;
    float *points; /* point (i, j) is the padded row at `points + i * line_stride + j * point_stride` */
    int64_t line_stride, point_stride;
    int64_t image_row_stride, cell_stride; /* a cell may have more channels than are transformed */
    /* Channels that fit one vector leave room for the same tile of more images, up to a block's worth. */
    int64_t images, image_stride, image_point_stride;
    /* For the input transform: 1 where that edge of the tile lies in the zero padding, else 0. */
    int top, bottom, left, right;
} WinogradTile;

/* One output cell of a window that keeps the channels apart. It covers the taps inside the image. */
typedef struct {
    const float *in; /* at the first such tap */
    float *out;
    int64_t channels, taps_y, taps_x, in_stride_y, in_stride_x;
    const float *weights; /* for depthwise_cell: likewise, with padded rows */
    int64_t weight_stride_y, weight_stride_x;
} WindowCell;

typedef struct AmxKernels AmxKernels;

typedef struct {
    const char *name;
    const char *family;    /* the same without its extensions */
    int lanes;             /* floats in a vector */
    int panel_vectors;     /* the widest GemmPanel */
    int tile_rows;         /* that share each load of a weight */
    bool int16_is_quicker; /* than FP32, on every processor that has these instructions */
    void (*gemm_panel)(const GemmPanel *panel);
    /* Its depth is in words, which scales follow. It takes no offsets, and derives nothing. */
    void (*gemm_panel_int16)(const GemmPanel *panel);
    void (*quantise_rows)(const QuantiseRows *rows);
    /* out[rows][columns] = in[rows][depth] times weights[columns, padded to DOT_COLUMNS][padded depth]. */
    void (*dot_products)(float *out, const float *in, const float *weights, int64_t rows, int64_t depth,
                         int64_t columns, const Epilogue *epilogue);
    /* `in` is the first cell of the tile that is not padding. */
    void (*winograd_input)(const WinogradTile *tile, const float *in);
    void (*winograd_output)(const WinogradTile *tile, const Epilogue *epilogue, float *out);
    /* These take one image at a time in, and other points. `staging` is aligned, and has
     * winograd_staging_floats. */
    void (*winograd_input_int16)(const WinogradTile *tile, const float *in, const float *balance,
                                 float *staging);
    void (*winograd_output_int16)(const WinogradTile *tile, const Epilogue *epilogue, float *out);
    void (*depthwise_cell)(const WindowCell *cell, const Epilogue *epilogue);
    /* The sum, minimum or maximum of at least one tap. REDUCE_MEAN divides the sum by `count`. */
    void (*reduce_cell)(const WindowCell *cell, ReduceOp op, int64_t count);
    /* plain_affine on one sheet, output first. Column strides are 1, or 0 for inputs. */
    void (*affine)(const Activation *activation, const Walk *walk);
    void (*map)(MapOp op, const Walk *walk); /* likewise, for MAP_SUB, MAP_DIV, MAP_EXP and MAP_ERF */
    /* plain_line on each row of two sheets, output first, whose column strides are 1. */
    void (*lines)(LineOp op, float epsilon, const Sheet sheets[2], int64_t rows, int64_t length);
    float (*sum)(const float *in, int64_t length);
    const AmxKernels *amx; /* or NULL */
} Isa;

/* The instruction sets that this machine runs, fastest first, and NULL after the last. */
const Isa *isa_available(int index);

/* NULL if this machine does not run it. */
const Isa *isa_named(const char *name);
