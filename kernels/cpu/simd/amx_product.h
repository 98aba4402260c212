/* The kernels of kernels/cpu/amx.h. A block of 2x2 tiles loads four operands for four products. The rows stay
 * in the first cache while the weights stream past. The reference is plain_conv. */
#pragma once

#include "base/integers.h"
#include "kernels/cpu/simd/activate.h"
#include "kernels/cpu/simd/amx_tiles.h"
#include "kernels/cpu/simd/pairs.h"

_Static_assert(LANES == AMX_TILE_SIDE, "a tile's row is one vector");

/* The registers. */
#define UPPER_LEFT 0
#define UPPER_RIGHT 1
#define LOWER_LEFT 2
#define LOWER_RIGHT 3
#define UPPER_ROWS 4
#define LOWER_ROWS 5
#define LEFT_WEIGHTS 6
#define RIGHT_WEIGHTS 7

INLINE Vec vec_nearest_bf16(Vec x) {
    VecWords bits = (VecWords)x;
    VecWords rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    /* Rounding could carry a NaN's bits into its sign. */
    return vec_select(x != x, vec_splat(NAN), (Vec)rounded); /* NOLINT(misc-redundant-expression) */
}

INLINE Vec vec_load_or_zero(const float *row, int64_t first, int64_t count) {
    return first < count ? vec_load_up_to(row + first, count - first) : vec_splat(0);
}

static void amx_round_rows(const float *from, int64_t count, const AmxInput *to, int64_t first_row,
                           int64_t row_step) {
    int64_t channels = to->channels;
    int64_t part_floats = to->rows * AMX_TILE_SIDE;
    for (int64_t row = 0; row < count; row++, from += channels) {
        float *words = to->words + (first_row + row * row_step) * AMX_TILE_SIDE;
        for (int64_t k = 0; k < channels; k += AMX_DEPTH) {
            Vec low = vec_load_or_zero(from, k, channels);
            Vec high = vec_load_or_zero(from, k + LANES, channels);
            for (int part = 0; part < to->parts; part++, words += part_floats) {
                Vec near_low = vec_nearest_bf16(low);
                Vec near_high = vec_nearest_bf16(high);
                vec_store(words, (Vec)((VecWords)near_low >> 16 | (VecWords)near_high));
                low -= near_low;
                high -= near_high;
            }
        }
    }
}

/* Each is NULL if that tile skips the tap. */
typedef struct {
    const float *upper, *lower;
} TapRows;

INLINE void load_weight_tiles(const float *weights) {
    TILE_STREAM(LEFT_WEIGHTS, weights);
    TILE_STREAM(RIGHT_WEIGHTS, weights + AMX_TILE_FLOATS);
}

INLINE void load_row_tiles(TapRows rows, int64_t offset) {
    if (rows.upper)
        TILE_LOAD(UPPER_ROWS, rows.upper + offset);
    if (rows.lower)
        TILE_LOAD(LOWER_ROWS, rows.lower + offset);
}

INLINE void multiply_tiles(TapRows rows) {
    if (rows.upper) {
        TILE_MULTIPLY(UPPER_LEFT, UPPER_ROWS, LEFT_WEIGHTS);
        TILE_MULTIPLY(UPPER_RIGHT, UPPER_ROWS, RIGHT_WEIGHTS);
    }
    if (rows.lower) {
        TILE_MULTIPLY(LOWER_LEFT, LOWER_ROWS, LEFT_WEIGHTS);
        TILE_MULTIPLY(LOWER_RIGHT, LOWER_ROWS, RIGHT_WEIGHTS);
    }
}

/* With two parts, each product keeps one operand of the product before it. */
INLINE void multiply_tap(const AmxInput *in, TapRows rows, const float *weights) {
    load_row_tiles(rows, 0);
    if (in->parts == 2) {
        load_weight_tiles(weights + (int64_t)AMX_BLOCK_TILES * AMX_TILE_FLOATS);
        multiply_tiles(rows);
    }
    load_weight_tiles(weights);
    multiply_tiles(rows);
    if (in->parts == 2) {
        load_row_tiles(rows, in->rows * AMX_TILE_SIDE);
        multiply_tiles(rows);
    }
}

INLINE const float *rows_for_tap(const AmxBlock *block, const float *slice, int tile, int tap) {
    const AmxRowTile *rows = &block->tiles[tile];
    if (!(rows->taps >> tap & 1))
        return NULL;
    return slice + (rows->first_row + block->tap_rows[tap]) * AMX_TILE_SIDE;
}

typedef Vec TileSums[AMX_BLOCK_TILES][AMX_TILE_SIDE];

static void finish_row_tile(const AmxBlock *block, const AmxRowTile *tile, TileSums sums) {
    const Epilogue *epilogue = &block->epilogue;
    Clamp clamp = clamp_of(&epilogue->activation);
    int64_t columns = block->columns;
    for (int row = 0; row < AMX_TILE_SIDE; row++) {
        int64_t offset = tile->out_offsets[row];
        if (offset == AMX_NO_OUTPUT)
            continue;
        for (int64_t i = 0; i < columns; i += LANES) {
            Vec sum = sums[i / LANES][row] + vec_load(epilogue->bias + i);
            if (epilogue->residual)
                sum += vec_load_up_to(epilogue->residual + offset + i, columns - i);
            vec_store_up_to(block->out + offset + i, vec_clamp(clamp, sum), columns - i);
        }
        if (needs_second_pass(&epilogue->activation))
            activate_rows(&epilogue->activation, block->out + offset, 1, columns, 0);
    }
}

static void amx_multiply(const AmxBlock *block) {
    const AmxInput *in = block->in;
    TILE_ZERO(UPPER_LEFT);
    TILE_ZERO(UPPER_RIGHT);
    TILE_ZERO(LOWER_LEFT);
    TILE_ZERO(LOWER_RIGHT);

    const float *slice = in->words;
    const float *weights = block->weights;
    for (int64_t k = 0; k < in->channels; k += AMX_DEPTH) {
        for (int tap = 0; tap < block->tap_count; tap++) {
            TapRows rows = {rows_for_tap(block, slice, 0, tap), rows_for_tap(block, slice, 1, tap)};
            if (rows.upper || rows.lower)
                multiply_tap(in, rows, weights);
            weights += (int64_t)in->parts * AMX_BLOCK_TILES * AMX_TILE_FLOATS;
        }
        slice += in->parts * in->rows * AMX_TILE_SIDE;
    }

    TileSums sums[AMX_BLOCK_TILES];
    TILE_STORE(UPPER_LEFT, sums[0][0]);
    TILE_STORE(UPPER_RIGHT, sums[0][1]);
    TILE_STORE(LOWER_LEFT, sums[1][0]);
    TILE_STORE(LOWER_RIGHT, sums[1][1]);
    for (int tile = 0; tile < AMX_BLOCK_TILES; tile++)
        finish_row_tile(block, &block->tiles[tile], sums[tile]);
}

static const AmxKernels amx_kernels = {amx_round_rows, tiles_configure, tiles_release, amx_multiply};
