/* The kernels behind conv_amx.c, which multiply tiles of BF16 numbers and sum in FP32.
 *
 * A tile is 16 rows of 16 words, and lies in an array of floats. A word is the numbers of two successive
 * channels. An input tile is [row][word], and a weight tile [word][output channel].
 *
 * With two parts, a number is the sum of its nearest BF16 and the nearest to what that leaves. The three
 * products that are not of two remainders then keep 16 bits, and not 8. */
#pragma once

#include "kernels/cpu/isa.h"

enum {
    AMX_TILE_SIDE = 16,
    AMX_TILE_FLOATS = AMX_TILE_SIDE * AMX_TILE_SIDE,
    AMX_DEPTH = 2 * AMX_TILE_SIDE, /* the channels of one tile's row */
    AMX_BLOCK_TILES = 2,           /* each way. Four sums and four operands fill the eight registers */
    AMX_COLUMNS = AMX_BLOCK_TILES * AMX_TILE_SIDE,
    AMX_MAX_TAPS = 64,
    AMX_NO_OUTPUT = -1,
};

/* Rounded rows, as [slice of AMX_DEPTH channels][part][row][word]. */
typedef struct {
    float *words;
    int64_t channels, rows;
    int parts;
} AmxInput;

/* Successive rows of the input. */
typedef struct {
    int64_t first_row;
    uint64_t taps; /* at least those that meet the board in any row */
} AmxRowTile;

/* Where one row's sums go. */
typedef struct {
    int32_t cell; /* or AMX_NO_OUTPUT */
    int32_t row;  /* in the input's order */
} AmxOutput;

/* One layer on some images. It is done in blocks: a pair of row tiles times AMX_COLUMNS output channels. */
typedef struct {
    AmxInput in;
    const AmxRowTile *tiles;
    int64_t pairs;
    const AmxOutput *outputs; /* for each row of each tile */
    int tap_count;
    int64_t tap_rows[AMX_MAX_TAPS]; /* how far each tap's input lies after the tile's first row */
    const float *weights;           /* [AMX_COLUMNS outputs][slice][tap][part][2 tiles] */
    const float *next_weights;      /* of the next layer, if it is alike. They are fetched, but never read */
    int64_t columns;
    Epilogue epilogue;
    float *out; /* may be NULL, if there is a `rounded_out` */
    /* Unless its words are NULL, the output also goes here, rounded. It then has only whole blocks. */
    AmxInput rounded_out;
} AmxProduct;

struct AmxKernels {
    /* Rounds `count` dense rows into every `row_step`th row from `first_row`. */
    void (*round_rows)(const float *from, int64_t count, const AmxInput *to, int64_t first_row,
                       int64_t row_step);
    /* Does the blocks [begin, end), which are numbered through all the pairs of one set of columns first. */
    void (*multiply)(const AmxProduct *product, int64_t begin, int64_t end);
};
