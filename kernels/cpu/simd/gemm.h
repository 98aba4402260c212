/* The matrix product behind dense layers and every convolution but the depthwise one.
 *
 * A register tile holds up to TILE_ROWS by TILE_VECTORS sums. Each step broadcasts one input of
 * each row against one row of the panel, so inputs need no packing. One body serves every smaller
 * tile and every form of GemmPanel, in FP32 or on pairs of 16-bit integers.
 * `out` may not overlap `in`. The reference is plain_matmul. */
#pragma once

#include "base/integers.h"
#include "kernels/cpu/simd/activate.h"
#include "kernels/cpu/simd/pairs.h"

enum {
    GEMM_STEPS = 4,    /* in one turn of the loop */
    GEMM_MIN_SUMS = 8, /* in flight, to hide the latency of a multiply-add */
    LINE_BYTES = 64,
};

typedef enum { FORM_PLAIN, FORM_GATHERED, FORM_DERIVED, FORM_INT16, FORM_VNNI } GemmForm;

INLINE bool is_integer(GemmForm form) {
    return form == FORM_INT16 || form == FORM_VNNI;
}

typedef Vec Sums[TILE_ROWS][TILE_VECTORS];

/* One tile's share of what is upcoming. Spreading it over every turn keeps memory busy throughout. */
typedef struct {
    uintptr_t at;
    uint32_t turn_bytes;
} Prefetch;

/* A tile that has the panel to itself fetches as much as it reads, and most others a quarter. */
INLINE void prefetch_turn(Prefetch *prefetch, int vectors) {
    uint32_t most = (uint32_t)(sizeof(Vec) * GEMM_STEPS) * (uint32_t)vectors;
#pragma GCC unroll 16
    for (uint32_t offset = 0; offset < most; offset += LINE_BYTES) {
        if (offset == round_up(most / 4, LINE_BYTES) && prefetch->turn_bytes <= offset)
            break;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the weights */
        __builtin_prefetch((const void *)(prefetch->at + offset), 0, 2);
    }
    prefetch->at += prefetch->turn_bytes;
}

typedef struct {
    const float *in[TILE_ROWS];
    const int32_t *depth_offsets;
    const float *weights;
    int64_t source_stride;
    Vec at_zero, at_infinity; /* the factors of those two panels in a derived weight */
} Operands;

INLINE Vec load_weights(GemmForm form, const Operands *from) {
    const float *at = from->weights;
    if (form == FORM_DERIVED)
        return vec_load(at + 2 * from->source_stride) + from->at_zero * vec_load(at) +
               from->at_infinity * vec_load(at + from->source_stride);
    return is_integer(form) ? vec_load_pairs(at) : vec_load(at);
}

INLINE Vec multiply_add(GemmForm form, int vectors, Vec sum, Vec input, Vec weight) {
    if (form == FORM_INT16)
        return vec_add_pair_products(sum, input, weight);
    if (form == FORM_VNNI)
        return vec_add_pair_products_vnni(sum, input, weight);
    return vectors > 1 ? vec_accumulate(sum, input, weight) : sum + input * weight;
}

INLINE void gemm_step(GemmForm form, int rows, int vectors, Operands *from, int64_t k, Sums sums) {
    Vec weight[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++, from->weights += LANES)
        weight[v] = load_weights(form, from);
    int64_t offset = form == FORM_GATHERED ? from->depth_offsets[k] : k;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const float *at = from->in[row] + offset;
        Vec input = is_integer(form) ? vec_splat_word(at) : vec_splat(*at);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[row][v] = multiply_add(form, vectors, sums[row][v], input, weight[v]);
    }
}

#define EACH_SUM                                                                                             \
    UNROLLED                                                                                                 \
    for (int64_t row = 0; row < rows; row++)                                                                 \
        UNROLLED                                                                                             \
    for (int64_t v = 0; v < vectors; v++)

/* For a panel that ends inside a vector. Takes the sums through memory, so that all tiles share it. */
__attribute__((noinline)) static void finish_ragged_tile(const GemmPanel *panel, int64_t start, int rows,
                                                         Sums sums) {
    const Epilogue *epilogue = panel->epilogue;
    Clamp clamp = clamp_of(&epilogue->activation);
    int64_t columns = panel->columns;
    for (int row = 0; row < rows; row++, start += panel->out_stride)
        for (int64_t i = 0; i < columns; i += LANES) {
            Vec sum = sums[row][i / LANES] + vec_load(epilogue->bias + i);
            if (epilogue->residual)
                sum += vec_load_up_to(epilogue->residual + start + i, columns - i);
            vec_store_up_to(panel->out + start + i, vec_clamp(clamp, sum), columns - i);
        }
}

INLINE void finish_tile(GemmForm form, int rows, int vectors, const GemmPanel *panel, int64_t first_row,
                        Sums sums) {
    const Epilogue *epilogue = panel->epilogue;
    int64_t stride = panel->out_stride;
    int64_t start = first_row * stride;
    if (form == FORM_DERIVED) {
        EACH_SUM sums[row][v] *= panel->derived_point;
    } else if (epilogue && panel->columns % LANES != 0) {
        Sums staged;
        EACH_SUM staged[row][v] = sums[row][v];
        finish_ragged_tile(panel, start, rows, staged);
        return;
    } else if (epilogue) {
        EACH_SUM sums[row][v] += vec_load(epilogue->bias + v * LANES);
        if (epilogue->residual) {
            const float *residual = epilogue->residual + start;
            UNROLLED
            for (int row = 0; row < rows; row++) {
                UNROLLED
                for (int64_t v = 0; v < vectors; v++)
                    sums[row][v] += vec_load(residual + v * LANES);
                ADVANCE(residual, row + 1 < rows ? stride : 0);
            }
        }
        if (epilogue->activation.kind == ACTIVATION_CLAMP) {
            Clamp clamp = clamp_of(&epilogue->activation);
            EACH_SUM sums[row][v] = vec_clamp(clamp, sums[row][v]);
        }
    }
    float *out = panel->out + start;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            vec_store(out + v * LANES, sums[row][v]);
        ADVANCE(out, row + 1 < rows ? stride : 0);
    }
}

/* The scales follow the last word of each row, and of each column. */
INLINE void scale_integer_sums(int rows, int vectors, const Operands *from, int64_t depth, Sums sums) {
    EACH_SUM sums[row][v] =
        vec_words_to_floats(sums[row][v]) * vec_load(from->weights + v * LANES) * from->in[row][depth];
}

/* A small tile deals its steps out to several chains of sums. */
INLINE void sum_tile(GemmForm form, int rows, int vectors, Operands from, int64_t depth, Prefetch *prefetch,
                     Sums sums[GEMM_STEPS]) {
    bool waits_on_loads = form == FORM_DERIVED || vectors == 1;
    int chains = rows * vectors >= GEMM_MIN_SUMS - 2 * waits_on_loads ? 1
                 : rows * vectors > 2                                 ? 2
                                                                      : GEMM_STEPS;
    UNROLLED
    for (int chain = 0; chain < chains; chain++) {
        EACH_SUM sums[chain][row][v] = vec_splat(0);
    }
    int64_t k = 0;
    for (int64_t whole = depth & -GEMM_STEPS; k < whole; k += GEMM_STEPS) {
        prefetch_turn(prefetch, vectors);
        UNROLLED
        for (int step = 0; step < GEMM_STEPS; step++)
            gemm_step(form, rows, vectors, &from, k + step, sums[step % chains]);
    }
    UNROLLED
    for (int chain = 1; chain < chains; chain++) {
        EACH_SUM sums[0][row][v] = is_integer(form) ? vec_add_words(sums[0][row][v], sums[chain][row][v])
                                                    : sums[0][row][v] + sums[chain][row][v];
    }
#pragma GCC unroll 1
    for (; __builtin_expect(k < depth, 0); k++)
        gemm_step(form, rows, vectors, &from, k, sums[0]);
    if (is_integer(form))
        scale_integer_sums(rows, vectors, &from, depth, sums[0]);
}

SPECIALISED uintptr_t gemm_tiles(GemmForm form, int rows, int vectors, const GemmPanel *panel, int64_t first,
                                 int64_t end, Prefetch prefetch) {
    Operands from = {.depth_offsets = panel->depth_offsets,
                     .weights = panel->weights,
                     .source_stride = panel->source_stride};
    if (form == FORM_DERIVED) { /* w(p) = p * (w(1) + (1 / p - 1) * w(0) + (p - 1) * w(infinity)) */
        from.at_zero = vec_splat(1 / panel->derived_point - 1);
        from.at_infinity = vec_splat(panel->derived_point - 1);
    }
    for (; first < end; first += rows) {
        UNROLLED
        for (int row = 0; row < rows; row++)
            from.in[row] = form == FORM_GATHERED ? panel->in + panel->row_offsets[first + row]
                           : row == 0            ? panel->in + first * panel->in_stride
                                                 : from.in[row - 1] + panel->in_stride;
        Sums sums[GEMM_STEPS];
        sum_tile(form, rows, vectors, from, panel->depth, &prefetch, sums);
        finish_tile(form, rows, vectors, panel, first, sums[0]);
    }
    return prefetch.at;
}

/* Does the rows [first, end) in tiles of one size, and returns how far it has prefetched. */
typedef uintptr_t GemmKernel(const GemmPanel *panel, int64_t first, int64_t end, Prefetch prefetch);

#define TILE_NAME(form, rows, vectors) gemm_##form##_##rows##x##vectors
#define DEFINE_TILE(form, rows, vectors)                                                                     \
    static uintptr_t TILE_NAME(form, rows, vectors)(const GemmPanel *panel, int64_t first, int64_t end,      \
                                                    Prefetch prefetch) {                                     \
        return gemm_tiles(FORM_##form, rows, vectors, panel, first, end, prefetch);                          \
    }
#define LIST_TILE(form, rows, vectors) [FORM_##form][(vectors)-1][(rows)-1] = TILE_NAME(form, rows, vectors),

#if TILE_ROWS == 6
#define EACH_HEIGHT(X, form, v)                                                                              \
    X(form, 1, v) X(form, 2, v) X(form, 3, v) X(form, 4, v) X(form, 5, v) X(form, 6, v)
#elif TILE_ROWS == 4
#define EACH_HEIGHT(X, form, v) X(form, 1, v) X(form, 2, v) X(form, 3, v) X(form, 4, v)
#endif
#if TILE_VECTORS == 4
#define EACH_SIZE(X, form)                                                                                   \
    EACH_HEIGHT(X, form, 1) EACH_HEIGHT(X, form, 2) EACH_HEIGHT(X, form, 3) EACH_HEIGHT(X, form, 4)
#elif TILE_VECTORS == 2
#define EACH_SIZE(X, form) EACH_HEIGHT(X, form, 1) EACH_HEIGHT(X, form, 2)
#endif
#if defined(ISA_VNNI_SYMBOL)
#define EACH_INTEGER_TILE(X) EACH_SIZE(X, INT16) EACH_SIZE(X, VNNI)
#else
#define EACH_INTEGER_TILE(X) EACH_SIZE(X, INT16)
#endif
#define EACH_TILE(X) EACH_SIZE(X, PLAIN) EACH_SIZE(X, GATHERED) EACH_SIZE(X, DERIVED) EACH_INTEGER_TILE(X)

EACH_TILE(DEFINE_TILE)

static GemmKernel *const gemm_kernels[][TILE_VECTORS][TILE_ROWS] = {EACH_TILE(LIST_TILE)};

/* Rows are dealt evenly over the tiles, since a thin last tile would wait on its loads. */
INLINE void gemm_panel(GemmForm form, const GemmPanel *panel) {
    GemmKernel *const *by_height = gemm_kernels[form][(uint64_t)(panel->columns - 1) / LANES];
    uint32_t rows = (uint32_t)panel->rows;
    uint32_t tiles = (rows + TILE_ROWS - 1) / TILE_ROWS;
    uint32_t fewest = rows / tiles;
    uint32_t in_taller = rows % tiles * (fewest + 1);
    uint64_t turns = (uint64_t)panel->depth / GEMM_STEPS * tiles;
    Prefetch prefetch = {(uintptr_t)panel->upcoming,
                         (uint32_t)panel->upcoming_floats * 4 / ((uint32_t)turns + !turns)};
    if (in_taller)
        prefetch.at = by_height[fewest](panel, 0, in_taller, prefetch);
    by_height[fewest - 1](panel, in_taller, rows, prefetch);
    if (panel->epilogue && needs_second_pass(&panel->epilogue->activation))
        activate_rows(&panel->epilogue->activation, panel->out, panel->rows, panel->columns,
                      panel->out_stride);
}

static void gemm_panel_f32(const GemmPanel *panel) {
    GemmForm form = FORM_PLAIN;
    if (panel->depth_offsets)
        form = FORM_GATHERED;
    else if (panel->derived_point != 0)
        form = FORM_DERIVED;
    gemm_panel(form, panel);
}

static void gemm_panel_int16(const GemmPanel *panel) {
    gemm_panel(FORM_INT16, panel);
}

#if defined(ISA_VNNI_SYMBOL)
static void gemm_panel_vnni(const GemmPanel *panel) {
    gemm_panel(FORM_VNNI, panel);
}
#endif
