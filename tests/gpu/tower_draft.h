/* Builds a tower of seeded weights, and computes each of its values in plain loops as it goes. */
#pragma once

#include "model/backends/cuda/program/tower.h"

enum { DRAFT_MAX_VALUES = 24, DRAFT_MAX_ARRAYS = 96 };

typedef enum {
    NUMBERS_WHOLE, /* small, so that every sum is exact in any order */
    NUMBERS_REAL,
} NumberKind;

/* [positions][cells][channels]. */
typedef struct {
    float *numbers;
    int channels;
} DraftValue;

/* The caller fills the first part, and the tower's board, width and positions. */
typedef struct {
    Tower tower;
    NumberKind kind;
    uint64_t seed;

    DraftValue values[DRAFT_MAX_VALUES];
    float *arrays[DRAFT_MAX_ARRAYS];
    int value_count, array_count;
    uint64_t overflows; /* a bit for each position that FP16 cannot hold */
} Draft;

void draft_clear(Draft *draft);
int64_t draft_cells(const Draft *draft);

/* Seeded numbers that FP16 holds, which the caller may change before it uses them. It adds no part. */
int draft_input(Draft *draft, int channels);

typedef struct {
    int in, residual;
    Activation activation;
} DraftOperands;

/* Each returns its value. */
int draft_conv(Draft *draft, DraftOperands operands, int outputs, int radius);
int draft_affine(Draft *draft, DraftOperands operands);
int draft_squeeze_excite(Draft *draft, DraftOperands operands, TowerGates gates);

/* `tensor` holds the value `term`. The first multiplies by its first channel, and the second adds its first
 * cell. */
int draft_masked(Draft *draft, DraftOperands operands, int term, TowerTransfer tensor);
int draft_biased(Draft *draft, DraftOperands operands, int term, TowerTransfer tensor);
