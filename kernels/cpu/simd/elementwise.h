/* Elementwise kernels: one pass along contiguous columns. Their references are plain_affine and plain_map. */
#pragma once

#include "kernels/cpu/simd/activate.h"

/* A row of an operand. One that repeats a number stays on a vector of it, so that loops need no branch. */
typedef struct {
    const float *data;
    int64_t column_mask;
} Term;

INLINE Term term_of(const Sheet *sheet, int64_t row, float absent, Vec *repeated) {
    if (sheet->data && sheet->column_stride)
        return (Term){sheet_row_f32(sheet, row), -1};
    *repeated = vec_splat(sheet->data ? *sheet_row_f32(sheet, row) : absent);
    return (Term){(const float *)repeated, 0};
}

INLINE Vec term_at(Term term, int64_t column, int64_t left) {
    return vec_load_up_to(term.data + (column & term.column_mask), left);
}

INLINE void affine_vector(float *out, const Term *terms, Clamp clamp, int64_t i, int64_t left) {
    Vec sum = term_at(terms[AFFINE_X], i, left) * term_at(terms[AFFINE_SCALE], i, left) +
              term_at(terms[AFFINE_SHIFT], i, left) + term_at(terms[AFFINE_RESIDUAL], i, left);
    vec_store_up_to(out + i, vec_clamp(clamp, sum), left);
}

INLINE void affine_rows(Sheet out, Term *terms, const int64_t *strides, Clamp clamp, int64_t rows,
                        int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        int64_t i = 0;
        for (; i + LANES <= columns; i += LANES)
            affine_vector(sheet_row_f32(&out, row), terms, clamp, i, LANES);
        if (i < columns)
            affine_vector(sheet_row_f32(&out, row), terms, clamp, i, columns - i);
        UNROLLED
        for (int term = 0; term < AFFINE_OPERANDS; term++)
            ADVANCE(terms[term].data, strides[term]);
    }
}

static void affine_f32(const Activation *activation, const Walk *walk) {
    int64_t columns = walk->columns;
    Clamp clamp = clamp_of(activation);
    int64_t strides[AFFINE_OPERANDS];
    int64_t alike = walk->rows; /* rows that repeat the same numbers */
    UNROLLED
    for (int i = 0; i < AFFINE_OPERANDS; i++) {
        const Sheet *sheet = &walk->sheets[1 + i];
        strides[i] = sheet->column_stride ? sheet->row_stride : 0;
        alike = sheet->row_stride == strides[i] ? alike : 1;
    }
    Sheet out = walk->sheets[0];
    for (int64_t row = 0; row < walk->rows; row += alike) {
        Vec repeated[AFFINE_OPERANDS];
        Term terms[AFFINE_OPERANDS];
        UNROLLED
        for (int i = 0; i < AFFINE_OPERANDS; i++)
            terms[i] = term_of(&walk->sheets[1 + i], row, i == AFFINE_SCALE ? 1.0F : 0.0F, &repeated[i]);
        Sheet some = {sheet_row_f32(&out, row), out.row_stride, 1};
        if (columns == LANES) /* the loop along a row would cost more than the row */
            affine_rows(some, terms, strides, clamp, alike, LANES);
        else
            affine_rows(some, terms, strides, clamp, alike, columns);
    }
    activate_rows(activation, out.data, walk->rows, columns, out.row_stride);
}

INLINE void map_rows(MapOp op, const Walk *walk) {
    int64_t columns = walk->columns;
    Vec repeated[2];
    for (int64_t row = 0; row < walk->rows; row++) {
        float *out = sheet_row_f32(&walk->sheets[0], row);
        Term first = term_of(&walk->sheets[1], row, 0, &repeated[0]);
        Term second = op < MAP_ADD ? first : term_of(&walk->sheets[2], row, 0, &repeated[1]);
        for (int64_t i = 0; i < columns; i += LANES) {
            Vec a = term_at(first, i, columns - i);
            Vec b = term_at(second, i, columns - i);
            Vec result = op == MAP_SUB   ? a - b
                         : op == MAP_DIV ? a / b
                         : op == MAP_EXP ? vec_exp_unbounded(a)
                                         : vec_erf(a);
            vec_store_up_to(out + i, result, columns - i);
        }
    }
}

static void map_f32(MapOp op, const Walk *walk) {
    switch (op) {
    case MAP_SUB: map_rows(MAP_SUB, walk); break;
    case MAP_DIV: map_rows(MAP_DIV, walk); break;
    case MAP_EXP: map_rows(MAP_EXP, walk); break;
    default: map_rows(MAP_ERF, walk);
    }
}
