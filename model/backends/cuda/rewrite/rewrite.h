/* A copy of a plan in which groups of steps have become single fused steps, for one GPU program.
 *
 * A fused step stands where the last of its group stood, and the others become empty, so steps and buffers
 * keep their numbers. The group need not be consecutive, because the arena is laid out afresh. The inputs
 * keep their places in it. */
#pragma once

#include "kernels/cuda/attention_params.h"
#include "kernels/cuda/norm_params.h"
#include "model/plan/plan.h"

typedef enum {
    FUSED_NOT,       /* the plan's own step */
    FUSED_EMPTY,     /* a later step does its work */
    FUSED_ATTENTION, /* its operands are at the ATTENTION_ indices, with keys as [key width][keys] */
    FUSED_PRODUCTS,  /* its operands are those of the two_products kernel */
    FUSED_NORM,      /* its operands are at the NORM_ indices */
} FusedKind;

enum { NORM_OUT, NORM_IN, NORM_RESIDUAL, NORM_GAINS, NORM_SHIFTS };
enum { FUSED_OPERANDS = ATTENTION_MATRICES };

typedef struct {
    FusedKind kind;
    Operand operands[FUSED_OPERANDS];  /* the first is the output */
    Shape shapes[FUSED_OPERANDS];      /* what each is broadcast to */
    bool prefers_half[FUSED_OPERANDS]; /* it should be stored in FP16 */
    Operand sum;                       /* a norm's second output, if other steps read that */
    union {
        ScoreRule scores;
        MapOp products;
        struct {
            NormRule rule;
            int64_t length;
        } norm;
    };
} Fused;

enum { NO_STEP = -1 };

typedef struct {
    int reads;  /* a result counts as one */
    int writes; /* a concatenation has several */
    int reader; /* the last, or NO_STEP */
    int writer; /* likewise */
} BufferUse;

typedef struct {
    Plan plan;
    Fused *fused;    /* for each step. Where one is fused, the plan's has no primitive and no inputs */
    BufferUse *uses; /* for each buffer */
    float **arrays;  /* for each step, the weights that were made for it, or NULL */
    int changes;
} Rewrite;

/* What it starts from must outlive it. Each returns NULL without memory. */
Rewrite *rewrite_create(const Plan *plan);
Rewrite *rewrite_copy(const Rewrite *original);
void rewrite_destroy(Rewrite *rewrite);

/* Each makes every change that it can. They fail only without memory. */
bool rewrite_attention(Rewrite *rewrite);
bool rewrite_norms(Rewrite *rewrite);

/* After each change. */
void rewrite_count_uses(Rewrite *rewrite);

/* After the last. */
bool rewrite_place_buffers(Rewrite *rewrite, Error *error);

/* Those of a step of either sort. Some may be absent. */
const Operand *rewrite_inputs(const Rewrite *rewrite, int step, int *count);
