/* The kernels of kernels/cpu/amx.h. A block of 2x2 tiles loads four operands for four products, which the
 * second cache can just supply. The tile unit works beside the vector units, so between its steps the block
 * before is finished and the next weights are fetched. The reference is plain_conv. */
#pragma once

#include "base/integers.h"
#include "kernels/cpu/simd/activate.h"
#include "kernels/cpu/simd/amx_tiles.h"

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

enum {
    BLOCK_ROWS = AMX_BLOCK_TILES * AMX_TILE_SIDE,
    WEIGHT_PAIR_FLOATS = AMX_BLOCK_TILES * AMX_TILE_FLOATS,
    PREFETCH_FLOATS = 2 * LANES,
};

INLINE Vec vec_load_or_zero(const float *row, int64_t first, int64_t count) {
    return first < count ? vec_load_up_to(row + first, count - first) : vec_splat(0);
}

INLINE void store_parts(float *words, int parts, int64_t part_floats, Vec first, Vec second) {
    Vec nearest = vec_round_to_bf16(first, second);
    vec_store(words, nearest);
    if (parts == 2)
        vec_store(words + part_floats,
                  vec_round_to_bf16(first - vec_widen_bf16(nearest, 0), second - vec_widen_bf16(nearest, 1)));
}

static void amx_round_rows(const float *from, int64_t count, const AmxInput *to, int64_t first_row,
                           int64_t row_step) {
    int64_t channels = to->channels;
    int parts = to->parts;
    int64_t part_floats = to->rows * AMX_TILE_SIDE;
    float *row_words = to->words + first_row * AMX_TILE_SIDE;
    for (int64_t row = 0; row < count; row++, from += channels) {
        float *words = row_words + row * row_step * AMX_TILE_SIDE;
        int64_t k = 0;
        for (; k + AMX_DEPTH <= channels; k += AMX_DEPTH, words += parts * part_floats)
            store_parts(words, parts, part_floats, vec_load(from + k), vec_load(from + k + LANES));
        if (k < channels)
            store_parts(words, parts, part_floats, vec_load_or_zero(from, k, channels),
                        vec_load_or_zero(from, k + LANES, channels));
    }
}

/* A block whose sums have left the tiles, and are on their way to the output. */
typedef struct {
    const Vec *sums; /* the next row's left half; its right half is BLOCK_ROWS on */
    const AmxOutput *output, *end_output;
    int64_t out_stride, part_floats;
    Vec bias[AMX_BLOCK_TILES];
    Clamp clamp;
    const Activation *second_pass; /* or NULL */
    const float *residual;
    float *out, *rounded_out; /* either may be NULL */
} Finishing;

INLINE void finish_output(const Finishing *block, int parts, AmxOutput output, int64_t columns) {
    int64_t offset = output.cell * block->out_stride;
    Vec left = block->sums[0] + block->bias[0];
    Vec right = block->sums[BLOCK_ROWS] + block->bias[1];
    if (block->residual) {
        left += vec_load_or_zero(block->residual + offset, 0, columns);
        right += vec_load_or_zero(block->residual + offset, LANES, columns);
    }
    left = vec_clamp(block->clamp, left);
    right = vec_clamp(block->clamp, right);
    if (__builtin_expect(block->second_pass != NULL, 0)) {
        Vec row[AMX_BLOCK_TILES] = {left, right};
        activate_rows(block->second_pass, (float *)row, 1, AMX_COLUMNS, 0);
        left = row[0];
        right = row[1];
    }

    if (block->out) {
        vec_store_up_to(block->out + offset, left, columns);
        if (columns > LANES)
            vec_store_up_to(block->out + offset + LANES, right, columns - LANES);
    }
    if (block->rounded_out)
        store_parts(block->rounded_out + (int64_t)output.row * AMX_TILE_SIDE, parts, block->part_floats, left,
                    right);
}

INLINE void finish_row(Finishing *block, int parts, int64_t columns) {
    if (block->output->cell != AMX_NO_OUTPUT)
        finish_output(block, parts, *block->output, columns);
    block->output++;
    block->sums++;
}

INLINE void finish_rest(Finishing *block, int parts, int64_t columns) {
    while (block->output != block->end_output)
        finish_row(block, parts, columns);
}

INLINE Finishing start_finishing(const AmxProduct *product, int64_t pair, int64_t column, Vec *sums) {
    TILE_STORE(UPPER_LEFT, sums);
    TILE_STORE(LOWER_LEFT, sums + AMX_TILE_SIDE);
    TILE_STORE(UPPER_RIGHT, sums + BLOCK_ROWS);
    TILE_STORE(LOWER_RIGHT, sums + BLOCK_ROWS + AMX_TILE_SIDE);
    const Epilogue *epilogue = &product->epilogue;
    const AmxInput *rounded = &product->rounded_out;
    int64_t part_floats = rounded->rows * AMX_TILE_SIDE;
    return (Finishing){
        .sums = sums,
        .output = product->outputs + pair * BLOCK_ROWS,
        .end_output = product->outputs + (pair + 1) * BLOCK_ROWS,
        .out_stride = product->columns,
        .part_floats = part_floats,
        .bias = {vec_load(epilogue->bias + column), vec_load(epilogue->bias + column + LANES)},
        .clamp = clamp_of(&epilogue->activation),
        .second_pass = needs_second_pass(&epilogue->activation) ? &epilogue->activation : NULL,
        .residual = epilogue->residual ? epilogue->residual + column : NULL,
        .out = product->out ? product->out + column : NULL,
        .rounded_out =
            rounded->words ? rounded->words + column / AMX_DEPTH * rounded->parts * part_floats : NULL,
    };
}

/* What is done between the tile unit's steps. */
typedef struct {
    Finishing previous;
    const float *upcoming; /* weights to fetch */
    int64_t floats_each_step;
} SideWork;

INLINE void do_some_side_work(SideWork *work, int parts) {
    const float *end = work->upcoming + work->floats_each_step;
    for (; work->upcoming < end; work->upcoming += PREFETCH_FLOATS) {
        __builtin_prefetch(work->upcoming, 0, 2);
        __builtin_prefetch(work->upcoming + LANES, 0, 2);
    }
    if (work->previous.output != work->previous.end_output) {
        finish_row(&work->previous, parts, AMX_COLUMNS);
        finish_row(&work->previous, parts, AMX_COLUMNS);
    }
}

/* For one slice of channels. */
typedef struct {
    const float *upper, *lower, *weights;
} TileSources;

typedef enum { UPPER = 1, LOWER = 2, BOTH = UPPER | LOWER } Halves;
typedef enum { NEW_ROWS = 1, NEW_WEIGHTS = 2, ALL_NEW = NEW_ROWS | NEW_WEIGHTS } Loads;

/* Tiles are not renamed, so they are loaded in the order in which the step before was done with them. */
INLINE void multiply_tiles(TileSources at, Halves halves, Loads loads) {
    if (loads & NEW_WEIGHTS)
        TILE_STREAM(LEFT_WEIGHTS, at.weights);
    if (loads & NEW_ROWS && halves & UPPER)
        TILE_LOAD(UPPER_ROWS, at.upper);
    if (loads & NEW_ROWS && halves & LOWER)
        TILE_LOAD(LOWER_ROWS, at.lower);
    if (loads & NEW_WEIGHTS)
        TILE_STREAM(RIGHT_WEIGHTS, at.weights + AMX_TILE_FLOATS);

    if (halves & UPPER)
        TILE_MULTIPLY(UPPER_LEFT, UPPER_ROWS, LEFT_WEIGHTS);
    if (halves & LOWER)
        TILE_MULTIPLY(LOWER_LEFT, LOWER_ROWS, LEFT_WEIGHTS);
    if (halves & UPPER)
        TILE_MULTIPLY(UPPER_RIGHT, UPPER_ROWS, RIGHT_WEIGHTS);
    if (halves & LOWER)
        TILE_MULTIPLY(LOWER_RIGHT, LOWER_ROWS, RIGHT_WEIGHTS);
}

/* Each product keeps one operand of the product before it. */
INLINE void multiply_two_parts(TileSources at, Halves halves, int64_t part_floats) {
    multiply_tiles((TileSources){at.upper, at.lower, at.weights + WEIGHT_PAIR_FLOATS}, halves, ALL_NEW);
    multiply_tiles(at, halves, NEW_WEIGHTS);
    multiply_tiles((TileSources){at.upper + part_floats, at.lower + part_floats, NULL}, halves, NEW_ROWS);
}

/* A tile load takes dozens of micro-operations, which leaves no time to decide anything within a step. So
 * the taps of both tiles, and those of each alone, have loops of their own. */
INLINE void multiply_taps(const AmxProduct *product, int parts, TileSources slice, Halves halves,
                          uint64_t taps, SideWork *work) {
    for (; taps != 0; taps &= taps - 1) {
        int64_t tap = __builtin_ctzll(taps);
        int64_t offset = product->tap_rows[tap] * AMX_TILE_SIDE;
        TileSources at = {slice.upper + offset, slice.lower + offset,
                          slice.weights + tap * parts * WEIGHT_PAIR_FLOATS};
        if (parts == 2)
            multiply_two_parts(at, halves, product->in.rows * AMX_TILE_SIDE);
        else
            multiply_tiles(at, halves, ALL_NEW);
        do_some_side_work(work, parts);
    }
}

INLINE void multiply_block(const AmxProduct *product, int parts, int64_t pair, const float *weights,
                           SideWork *work) {
    AmxRowTile upper = product->tiles[pair * AMX_BLOCK_TILES];
    AmxRowTile lower = product->tiles[pair * AMX_BLOCK_TILES + 1];
    int64_t slice_floats = parts * product->in.rows * AMX_TILE_SIDE;
    int64_t slice_weights = (int64_t)product->tap_count * parts * WEIGHT_PAIR_FLOATS;
    TileSources slice = {product->in.words + upper.first_row * AMX_TILE_SIDE,
                         product->in.words + lower.first_row * AMX_TILE_SIDE, weights};
    TILE_ZERO(UPPER_LEFT);
    TILE_ZERO(LOWER_LEFT);
    TILE_ZERO(UPPER_RIGHT);
    TILE_ZERO(LOWER_RIGHT);
    for (int64_t left = product->in.channels; left > 0; left -= AMX_DEPTH) {
        multiply_taps(product, parts, slice, BOTH, upper.taps & lower.taps, work);
        multiply_taps(product, parts, slice, UPPER, upper.taps & ~lower.taps, work);
        multiply_taps(product, parts, slice, LOWER, lower.taps & ~upper.taps, work);
        slice.upper += slice_floats;
        slice.lower += slice_floats;
        slice.weights += slice_weights;
    }
}

SPECIALISED void multiply_blocks(const AmxProduct *product, int parts, int64_t begin, int64_t end) {
    int64_t step_floats = (int64_t)parts * WEIGHT_PAIR_FLOATS;
    int64_t block_floats = divide_up(product->in.channels, AMX_DEPTH) * product->tap_count * step_floats;
    int64_t share = divide_up(step_floats, product->pairs);
    SideWork work = {.floats_each_step = round_up(share, PREFETCH_FLOATS)};
    Vec sums[AMX_BLOCK_TILES * BLOCK_ROWS];
    for (int64_t block = begin; block < end; block++) {
        int64_t pair = block % product->pairs;
        int64_t column = block / product->pairs * AMX_COLUMNS;
        const float *weights = product->weights + block / product->pairs * block_floats;
        bool is_last_column = block / product->pairs == (end - 1) / product->pairs;
        const float *next = is_last_column ? product->next_weights + begin / product->pairs * block_floats
                                           : weights + block_floats;
        work.upcoming = next + block_floats * pair / product->pairs;
        multiply_block(product, parts, pair, weights, &work);

        finish_rest(&work.previous, parts, AMX_COLUMNS);
        work.previous = start_finishing(product, pair, column, sums);
        if (product->columns - column < AMX_COLUMNS)
            finish_rest(&work.previous, parts, product->columns - column);
    }
    finish_rest(&work.previous, parts, AMX_COLUMNS);
}

static void amx_multiply(const AmxProduct *product, int64_t begin, int64_t end) {
    tiles_configure();
    if (product->in.parts == 2)
        multiply_blocks(product, 2, begin, end);
    else
        multiply_blocks(product, 1, begin, end);
    tiles_release(); /* which spares the system saving them */
}

static const AmxKernels amx_kernels = {amx_round_rows, amx_multiply};
