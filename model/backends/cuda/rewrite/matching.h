/* What the searches for groups of steps share. */
#pragma once

#include "model/backends/cuda/rewrite/rewrite.h"

enum { GROUP_MAX_STEPS = 24 };

/* Steps that are to become one. Nothing changes until rewrite_fuse. */
typedef struct {
    Fused fused;
    int count;
    const Step *steps[GROUP_MAX_STEPS];
} Group;

/* With every operand absent. */
void group_start(Group *group, FusedKind kind);
void group_add(Group *group, const Step *step);
void group_set_operand(Group *group, int index, const Operand *operand, const Shape *shape);

/* The number of its last step. */
int group_end(const Rewrite *rewrite, const Group *group);

void rewrite_fuse(Rewrite *rewrite, const Group *group);
void rewrite_empty_step(Rewrite *rewrite, int step);

/* The step that makes the whole of the operand's buffer, or NULL. */
const Step *writer_of(const Rewrite *rewrite, const Operand *operand);

/* The same, but NULL if anything else reads it too. */
const Step *private_writer_of(const Rewrite *rewrite, const Operand *operand);

/* The step that reads this one's output, if there is just one read of it, or NULL. */
const Step *only_reader_of(const Rewrite *rewrite, const Step *step);

/* These accept NULL. */
bool is_primitive(const Step *step, Primitive primitive);
bool is_map(const Step *step, MapOp op);
/* Whether it is an affine step of just x * scale. */
bool is_bare_product(const Step *step);

static inline bool is_absent(const Operand *operand) {
    return operand->buffer == NO_BUFFER && !operand->view.data;
}

/* Whether it is one constant float. */
bool is_scalar(const Operand *operand);

static inline float scalar_of(const Operand *operand) {
    return *(const float *)operand->view.data;
}

/* Whether they are the same elements in the same shape. */
bool is_same_view(const Operand *a, const Operand *b);

/* `from` and `to` have one shape, and `from` covers a whole buffer. This moves `operand`, a view of that
 * buffer, to the matching elements of `to`. It fails, changing nothing, if strides cannot express them. */
bool move_view(Operand *operand, const Operand *from, const Operand *to);

/* If a copy is all that reads `out`, the output of `last`, this adds the copy to the group, and moves `out`
 * to where it goes. */
void group_skip_copy(const Rewrite *rewrite, Group *group, const Step *last, Operand *out);

/* Whether an FP16 layer makes it, so that storing it in FP16 is only one more such rounding. */
bool is_from_half_layer(const Rewrite *rewrite, const Operand *operand);

/* In rotations.c: fuses each a * b + c * d that is written to that buffer. */
void fuse_rotations(Rewrite *rewrite, int buffer);

/* In projections.c: makes one layer of those that give a fused attention its queries, keys and values.
 * It fails only without memory. */
bool join_projections(Rewrite *rewrite, int attention);
