/* Finds attention: a product of queries and keys, then scales, biases and a mask in any order that gives
 * the ScoreRule of attention_params.h, a softmax, and a product with values. */
#include "base/integers.h"
#include "model/backends/cuda/rewrite/matching.h"
#include "model/plan/layout.h"

#include <math.h>

enum { MAX_SCORE_STEPS = 6, MAX_SKIPPED_STEPS = 3 };

typedef struct {
    const Rewrite *rewrite;
    const Step *product; /* of the queries and the keys */
    const Step *last;    /* the latest to have changed the scores */
    Group group;
    int bias_count;
} Match;

static int64_t rows_of(const Operand *matrices) {
    return matrices->view.shape.dims[matrices->view.shape.rank - 2];
}

static int64_t columns_of(const Operand *matrices) {
    return matrices->view.shape.dims[matrices->view.shape.rank - 1];
}

/* Steps may group the heads differently, but in row-major order each has the same number throughout. */
static bool lies_as_scores(const Match *match, const Operand *operand) {
    const Operand *first = &match->product->out;
    return operand->start == 0 && operand->view.shape.rank >= 2 &&
           layout_is_packed(&operand->view, &ORDER_ROW_MAJOR) &&
           shape_count(&operand->view.shape) == shape_count(&first->view.shape) &&
           rows_of(operand) == rows_of(first) && columns_of(operand) == columns_of(first);
}

static bool is_the_scores(const Match *match, const Operand *operand) {
    return operand->buffer == match->last->out.buffer && lies_as_scores(match, operand);
}

static bool has_mask(const Match *match) {
    return !is_absent(&match->group.fused.operands[ATTENTION_MASK]);
}

static void scale_scores(Match *match, float factor) {
    ScoreRule *rule = &match->group.fused.scores;
    rule->scale *= factor;
    rule->fill *= factor;
    for (int i = 0; i < match->bias_count; i++)
        rule->bias_scales[i] *= factor;
}

/* The kernel masks last, which is the same only if no bias can change the fill. */
static bool add_bias(Match *match, const Step *step, const Operand *bias, float factor) {
    Fused *fused = &match->group.fused;
    if (match->bias_count == ATTENTION_BIASES || (has_mask(match) && fused->scores.fill != -INFINITY))
        return false;
    int index = ATTENTION_BIAS + match->bias_count;
    group_set_operand(&match->group, index, bias, &step->out.view.shape);
    fused->prefers_half[index] = is_from_half_layer(match->rewrite, bias);
    fused->scores.bias_scales[match->bias_count] = factor;
    match->bias_count++;
    return true;
}

static bool take_affine(Match *match, const Step *step) {
    const Operand *terms[] = {&step->in[AFFINE_X], &step->in[AFFINE_SHIFT], &step->in[AFFINE_RESIDUAL]};
    float factors[] = {1, 1, 1};
    const Operand *scale = &step->in[AFFINE_SCALE];
    if (step->op.activation.kind != ACTIVATION_NONE)
        return false;
    if (is_scalar(scale)) {
        factors[0] = scalar_of(scale);
    } else if (!is_absent(scale)) {
        if (!is_scalar(terms[0]))
            return false;
        factors[0] = scalar_of(terms[0]);
        terms[0] = scale;
    }

    int own = 0;
    while (own < COUNT_OF(terms) && !is_the_scores(match, terms[own]))
        own++;
    if (own == COUNT_OF(terms))
        return false;
    scale_scores(match, factors[own]);
    for (int i = 0; i < COUNT_OF(terms); i++) {
        if (i == own || is_absent(terms[i]))
            continue;
        if (!add_bias(match, step, terms[i], factors[i]))
            return false;
    }
    return true;
}

static bool take_division(Match *match, const Step *step) {
    if (!is_the_scores(match, &step->in[0]) || !is_scalar(&step->in[1]))
        return false;
    scale_scores(match, 1 / scalar_of(&step->in[1]));
    return true;
}

static bool take_mask(Match *match, const Step *select) {
    bool fills_zeros = is_the_scores(match, &select->in[1]);
    const Operand *kept = &select->in[fills_zeros ? 1 : 2];
    const Operand *fill = &select->in[fills_zeros ? 2 : 1];
    if (has_mask(match) || !is_the_scores(match, kept) || !is_scalar(fill))
        return false;
    group_set_operand(&match->group, ATTENTION_MASK, &select->in[0], &select->out.view.shape);
    match->group.fused.scores.fills_zeros = fills_zeros;
    match->group.fused.scores.fill = scalar_of(fill);
    return true;
}

static bool take_score_step(Match *match, const Step *step) {
    if (is_primitive(step, PRIMITIVE_AFFINE))
        return take_affine(match, step);
    if (is_map(step, MAP_DIV))
        return take_division(match, step);
    if (is_map(step, MAP_SELECT))
        return take_mask(match, step);
    return false;
}

static void advance_to(Match *match, const Step *step) {
    group_add(&match->group, step);
    match->last = step;
}

static bool take_steps_to_softmax(Match *match) {
    for (int taken = 0; taken <= MAX_SCORE_STEPS; taken++) {
        const Step *step = only_reader_of(match->rewrite, match->last);
        if (!step || !lies_as_scores(match, &step->out))
            return false;
        if (is_primitive(step, PRIMITIVE_LINE)) {
            if (step->op.line != LINE_SOFTMAX || step->op.axis != -1 || !is_the_scores(match, &step->in[0]))
                return false;
            advance_to(match, step);
            return true;
        }
        if (!take_score_step(match, step))
            return false;
        advance_to(match, step);
    }
    return false;
}

static bool is_integer_zero(const Operand *operand) {
    const View *view = &operand->view;
    return view->data && view->element == ELEMENT_I64 && shape_count(&view->shape) == 1 &&
           *(const int64_t *)view->data == 0;
}

static bool zeroes_some_scores(const Match *match, const Step *select) {
    return is_scalar(&select->in[1]) && scalar_of(&select->in[1]) == 0 &&
           is_the_scores(match, &select->in[2]) && lies_as_scores(match, &select->out);
}

/* PyTorch follows the softmax of a masked attention with where(isnan(weights), 0, weights). */
static void take_nan_guard(Match *match) {
    const Rewrite *rewrite = match->rewrite;
    const BufferUse *use = &rewrite->uses[match->last->out.buffer];
    if (use->reads != 3 || use->reader == NO_STEP)
        return;
    const Step *select = &rewrite->plan.steps[use->reader];
    if (!is_map(select, MAP_SELECT) || !zeroes_some_scores(match, select) ||
        !lies_as_scores(match, &select->in[0]))
        return;
    const Step *negation = private_writer_of(rewrite, &select->in[0]);
    if (!is_map(negation, MAP_EQUAL) || !is_integer_zero(&negation->in[1]) ||
        !lies_as_scores(match, &negation->in[0]) || !lies_as_scores(match, &negation->out))
        return;
    const Step *test = private_writer_of(rewrite, &negation->in[0]);
    if (!is_map(test, MAP_EQUAL) || !is_the_scores(match, &test->in[0]) ||
        !is_the_scores(match, &test->in[1]) || !lies_as_scores(match, &test->out))
        return;

    group_add(&match->group, test);
    group_add(&match->group, negation);
    advance_to(match, select);
    match->group.fused.scores.allows_hidden_rows = true;
}

/* ONNX's Attention follows it with where(the query sees no key, 0, weights). */
static void take_mutes(Match *match) {
    const Step *select = only_reader_of(match->rewrite, match->last);
    if (!is_map(select, MAP_SELECT) || !zeroes_some_scores(match, select))
        return;
    View mutes = view_broadcast(&select->in[0].view, &select->out.view.shape);
    if (columns_of(&select->out) > 1 && mutes.strides[mutes.shape.rank - 1] != 0)
        return;
    group_set_operand(&match->group, ATTENTION_MUTES, &select->in[0], &select->out.view.shape);
    advance_to(match, select);
}

/* If a copy, or for `*scale` a product with a constant, makes the operand only for us, this moves the
 * operand to that step's input. */
static bool skip_step_before(Match *match, Operand *operand, float *scale) {
    const Step *step = private_writer_of(match->rewrite, operand);
    bool scales = scale && is_bare_product(step) && is_scalar(&step->in[AFFINE_SCALE]);
    if (!scales && !is_primitive(step, PRIMITIVE_COPY))
        return false;
    Operand source = step->in[0];
    if (source.buffer == NO_BUFFER)
        return false;
    source.view = view_broadcast(&source.view, &step->out.view.shape);
    if (!move_view(operand, &step->out, &source))
        return false;

    if (scales)
        *scale *= scalar_of(&step->in[AFFINE_SCALE]);
    group_add(&match->group, step);
    return true;
}

/* `operand` is one of the matrices that `product` takes. */
static void take_matrices(Match *match, int index, const Step *product, Operand operand) {
    float *scale = index == ATTENTION_VALUES ? NULL : &match->group.fused.scores.scale;
    for (int i = 0; i < MAX_SKIPPED_STEPS; i++)
        if (!skip_step_before(match, &operand, scale))
            break;

    Shape shape = product->out.view.shape;
    shape.dims[shape.rank - 2] = rows_of(&operand);
    shape.dims[shape.rank - 1] = columns_of(&operand);
    group_set_operand(&match->group, index, &operand, &shape);
    match->group.fused.prefers_half[index] = true;
}

static bool suits_kernel(const Step *product, int64_t width) {
    return product->out.view.element == ELEMENT_F32 && shape_count(&product->out.view.shape) > 0 &&
           width >= 1 && width <= ATTENTION_MAX_WIDTH;
}

static bool take_mixing(Match *match) {
    const Step *mixing = only_reader_of(match->rewrite, match->last);
    if (!is_primitive(mixing, PRIMITIVE_MATMUL) || !is_the_scores(match, &mixing->in[0]) ||
        !suits_kernel(mixing, columns_of(&mixing->out)))
        return false;
    /* The values may not bring more heads. */
    if (shape_count(&mixing->out.view.shape) / columns_of(&mixing->out) !=
        shape_count(&mixing->in[0].view.shape) / columns_of(&mixing->in[0]))
        return false;

    group_add(&match->group, mixing);
    take_matrices(match, ATTENTION_VALUES, mixing, mixing->in[1]);
    Operand out = mixing->out;
    group_skip_copy(match->rewrite, &match->group, mixing, &out);
    group_set_operand(&match->group, ATTENTION_OUT, &out, &out.view.shape);
    return true;
}

static bool find_attention(Match *match) {
    const Step *product = match->product;
    if (!is_primitive(product, PRIMITIVE_MATMUL) || !suits_kernel(product, columns_of(&product->in[0])))
        return false;
    group_start(&match->group, FUSED_ATTENTION);
    match->group.fused.scores.scale = 1;
    advance_to(match, product);
    if (!take_steps_to_softmax(match))
        return false;
    take_nan_guard(match);
    take_mutes(match);
    if (!take_mixing(match))
        return false;
    take_matrices(match, ATTENTION_QUERIES, product, product->in[0]);
    take_matrices(match, ATTENTION_KEYS, product, product->in[1]);
    return true;
}

bool rewrite_attention(Rewrite *rewrite) {
    for (int i = 0; i < rewrite->plan.step_count; i++) {
        Match match = {.rewrite = rewrite, .product = &rewrite->plan.steps[i]};
        if (!find_attention(&match))
            continue;
        rewrite_fuse(rewrite, &match.group);
        fuse_rotations(rewrite, match.group.fused.operands[ATTENTION_QUERIES].buffer);
        fuse_rotations(rewrite, match.group.fused.operands[ATTENTION_KEYS].buffer);
        if (!join_projections(rewrite, group_end(rewrite, &match.group)))
            return false;
    }
    return true;
}
