/* Joins the layers that make queries, keys and values from one input. Their outputs become ranges of
 * columns in the first one's buffer. */
#include "model/backends/cuda/rewrite/matching.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PARTS = ATTENTION_VALUES - ATTENTION_QUERIES + 1 };

typedef struct {
    int count;
    int steps[MAX_PARTS]; /* in the plan's order */
    int64_t rows, columns;
} Parts;

static const Step *part_of(const Rewrite *rewrite, const Parts *parts, int index) {
    return &rewrite->plan.steps[parts->steps[index]];
}

static int64_t rows_of(const Step *layer) {
    return layer->images * layer->conv.out.height * layer->conv.out.width;
}

static bool is_projection(const Step *step) {
    return step && step_suits_fp16(step) && conv_is_pointwise(&step->conv) &&
           step->op.activation.kind == ACTIVATION_NONE && is_absent(&step->in[AFFINE_RESIDUAL]);
}

/* It may be behind a rotation. */
static const Step *projection_behind(const Rewrite *rewrite, const Operand *matrices) {
    if (matrices->buffer == NO_BUFFER || rewrite->uses[matrices->buffer].writer == NO_STEP)
        return NULL;
    const Fused *writer = &rewrite->fused[rewrite->uses[matrices->buffer].writer];
    const Step *step = writer_of(rewrite, writer->kind == FUSED_PRODUCTS ? &writer->operands[1] : matrices);
    return is_projection(step) ? step : NULL;
}

static void add_part(const Rewrite *rewrite, Parts *parts, const Step *layer) {
    int step = (int)(layer - rewrite->plan.steps);
    for (int i = 0; i < parts->count; i++) {
        const Step *other = part_of(rewrite, parts, i);
        if (other == layer || other->in[AFFINE_X].buffer != layer->in[AFFINE_X].buffer ||
            rows_of(other) != rows_of(layer))
            return;
    }

    int place = parts->count;
    for (; place > 0 && parts->steps[place - 1] > step; place--)
        parts->steps[place] = parts->steps[place - 1];
    parts->steps[place] = step;
    parts->count++;
    parts->rows = rows_of(layer);
    parts->columns += layer->conv.out.channels;
}

static Operand matrix_in(int buffer, int64_t rows, int64_t columns, int64_t row_stride, int64_t start) {
    return (Operand){{NULL, ELEMENT_F32, {2, {rows, columns}}, {row_stride, 1}}, buffer, start};
}

/* Moves every fused step's views of the parts to the joined buffer, in `fused`, which is for the steps
 * from `first` to `last`. It fails if one cannot move, or if anything else reads a part. */
static bool move_readers(const Rewrite *rewrite, const Parts *parts, Fused *fused, int first, int last) {
    int joined = part_of(rewrite, parts, 0)->out.buffer;
    int64_t column = 0;
    for (int part = 0; part < parts->count; part++) {
        const Step *layer = part_of(rewrite, parts, part);
        int64_t width = layer->conv.out.channels;
        Operand from = matrix_in(layer->out.buffer, parts->rows, width, width, 0);
        Operand to = matrix_in(joined, parts->rows, width, parts->columns, column);
        column += width;

        int moved = 0;
        for (Fused *reader = fused; reader <= fused + (last - first); reader++)
            for (int i = 1; i < FUSED_OPERANDS; i++) {
                bool takes_any_strides = reader->kind == FUSED_ATTENTION || reader->kind == FUSED_PRODUCTS;
                if (!takes_any_strides || reader->operands[i].buffer != from.buffer)
                    continue;
                if (!move_view(&reader->operands[i], &from, &to))
                    return false;
                moved++;
            }
        if (moved != rewrite->uses[from.buffer].reads)
            return false;
    }
    return true;
}

/* The weights, and then the biases. */
static float *join_weights(const Rewrite *rewrite, const Parts *parts) {
    size_t depth = (size_t)part_of(rewrite, parts, 0)->conv.in.channels;
    float *weights = calloc((size_t)parts->columns * (depth + 1), sizeof(float));
    if (!weights)
        return NULL;
    float *biases = weights + (size_t)parts->columns * depth;
    size_t column = 0;
    for (int i = 0; i < parts->count; i++) {
        const Step *layer = part_of(rewrite, parts, i);
        size_t width = (size_t)layer->conv.out.channels;
        memcpy(weights + column * depth, layer->in[AFFINE_SCALE].view.data, width * depth * sizeof(float));
        if (!is_absent(&layer->in[AFFINE_SHIFT]))
            memcpy(biases + column, layer->in[AFFINE_SHIFT].view.data, width * sizeof(float));
        column += width;
    }
    return weights;
}

static bool join_layers(Rewrite *rewrite, const Parts *parts) {
    float *weights = join_weights(rewrite, parts);
    if (!weights)
        return false;
    Step *joined = &rewrite->plan.steps[parts->steps[0]];
    free(rewrite->arrays[parts->steps[0]]);
    rewrite->arrays[parts->steps[0]] = weights;
    for (int i = 1; i < parts->count; i++) {
        joined->needed_by |= part_of(rewrite, parts, i)->needed_by;
        joined->multiply_adds += part_of(rewrite, parts, i)->multiply_adds;
        rewrite_empty_step(rewrite, parts->steps[i]);
    }

    int64_t depth = joined->conv.in.channels;
    joined->in[AFFINE_SCALE].view = view_dense(weights, ELEMENT_F32, &(Shape){2, {parts->columns, depth}});
    joined->in[AFFINE_SHIFT].view =
        view_dense(weights + parts->columns * depth, ELEMENT_F32, &(Shape){1, {parts->columns}});
    joined->conv.out.channels = parts->columns;
    joined->out = matrix_in(joined->out.buffer, parts->rows, parts->columns, parts->columns, 0);
    rewrite->plan.buffers[joined->out.buffer].bytes = parts->rows * parts->columns * (int64_t)sizeof(float);
    return true;
}

bool join_projections(Rewrite *rewrite, int attention) {
    /* The keys go first, since the queries are what may come from another input. */
    static const int order[MAX_PARTS] = {ATTENTION_KEYS, ATTENTION_VALUES, ATTENTION_QUERIES};
    Parts parts = {0};
    for (int i = 0; i < MAX_PARTS; i++) {
        const Step *layer = projection_behind(rewrite, &rewrite->fused[attention].operands[order[i]]);
        if (layer)
            add_part(rewrite, &parts, layer);
    }
    if (parts.count < 2)
        return true;

    int first = parts.steps[0];
    size_t bytes = (size_t)(attention - first + 1) * sizeof(Fused);
    Fused *moved = malloc(bytes);
    if (!moved)
        return false;
    memcpy(moved, &rewrite->fused[first], bytes);
    bool can_join = move_readers(rewrite, &parts, moved, first, attention);
    if (can_join)
        memcpy(&rewrite->fused[first], moved, bytes);
    free(moved);
    if (!can_join)
        return true;

    if (!join_layers(rewrite, &parts))
        return false;
    rewrite_count_uses(rewrite);
    return true;
}
