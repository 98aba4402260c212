/* Finds layer norms and RMS norms along the axis that is adjacent in memory, with the sum before them
 * and the gains after them. It goes by strides, so the export's axis order does not matter. */
#include "kernels/walk.h"
#include "model/backends/cuda/rewrite/matching.h"

typedef struct {
    const Rewrite *rewrite;
    Group group;
    const Step *last; /* gives the normalised lines */
    int64_t count, length;
} Match;

/* The axes over which `out` and `operand`, stretched to it, are walked together. Returns how many. */
static int axes_with(const Operand *out, const Operand *operand, WalkAxis *axes) {
    View views[] = {out->view, view_broadcast(&operand->view, &out->view.shape)};
    views[0].data = views; /* only a mark that it is present */
    views[1].data = views;
    int rank = walk_merge_axes(views, 2, axes);
    while (rank > 0 && axes[rank - 1].size == 1)
        rank--;
    return rank;
}

/* Whether a step reads the whole of a buffer, in the order in which it writes `count` numbers. */
static bool reads_in_order(const Match *match, const Step *step, const Operand *operand, int64_t count) {
    if (operand->buffer == NO_BUFFER || operand->start != 0 || shape_count(&step->out.view.shape) != count ||
        match->rewrite->plan.buffers[operand->buffer].bytes != count * (int64_t)sizeof(float))
        return false;
    WalkAxis axes[VIEW_MAX_RANK];
    int rank = axes_with(&step->out, operand, axes);
    return rank == 0 || (rank == 1 && axes[0].strides[0] == 1 && axes[0].strides[1] == 1);
}

/* Whether the operand moves by those strides along each line of `lines`, and from one line to the next. */
static bool has_strides(const Match *match, const Operand *lines, const Operand *operand, int64_t along,
                        int64_t between) {
    WalkAxis axes[VIEW_MAX_RANK];
    int rank = axes_with(lines, operand, axes);
    if (rank == 0 || operand->start != 0 || shape_count(&lines->view.shape) != match->count ||
        axes[0].size != match->length || axes[0].strides[0] != 1 || axes[0].strides[1] != along)
        return false;
    return rank == 1 || (rank == 2 && axes[1].strides[0] == match->length && axes[1].strides[1] == between);
}

static bool start_match(Match *match, const Step *first, const Operand *in, int64_t length) {
    match->count = shape_count(&first->out.view.shape);
    match->length = length;
    if (length < 2 || length > NORM_MAX_LENGTH || match->count == 0 ||
        !reads_in_order(match, first, in, match->count))
        return false;
    group_start(&match->group, FUSED_NORM);
    group_add(&match->group, first);
    match->group.fused.operands[NORM_IN] = *in;
    match->group.fused.norm.rule.in_scale = 1;
    match->group.fused.norm.length = length;
    match->last = first;
    return true;
}

static bool take_layer_norm(Match *match, const Step *step) {
    const View *out = &step->out.view;
    int axis = out->shape.rank + step->op.axis;
    if (step->op.line != LINE_NORMALIZE || out->strides[axis] != 1)
        return false;
    if (!start_match(match, step, &step->in[0], out->shape.dims[axis]))
        return false;
    match->group.fused.norm.rule.centres = true;
    match->group.fused.norm.rule.epsilon = step->op.epsilon;
    return true;
}

static void advance_to(Match *match, const Step *step) {
    group_add(&match->group, step);
    match->last = step;
}

/* The next step, if it reads one number for each line from the last, at that slot, and gives one. */
static const Step *next_on_each_line(const Match *match, int slot) {
    const Step *step = only_reader_of(match->rewrite, match->last);
    if (!step || slot >= step->in_count || step->in[slot].buffer != match->last->out.buffer)
        return NULL;
    if (!is_primitive(step, PRIMITIVE_AFFINE) && !is_primitive(step, PRIMITIVE_MAP))
        return NULL;
    return reads_in_order(match, step, &step->in[slot], match->count / match->length) ? step : NULL;
}

static bool take_root_mean_square(Match *match, const Step *square) {
    const Step *mean = only_reader_of(match->rewrite, square);
    if (!is_bare_product(square) || !is_same_view(&square->in[AFFINE_X], &square->in[AFFINE_SCALE]) ||
        !is_primitive(mean, PRIMITIVE_REDUCE) || mean->op.reduce != REDUCE_MEAN ||
        shape_count(&mean->out.view.shape) == 0)
        return false;
    int64_t length = shape_count(&square->out.view.shape) / shape_count(&mean->out.view.shape);
    if (!start_match(match, square, &square->in[AFFINE_X], length))
        return false;
    if (mean->in[0].start != 0 || !has_strides(match, &mean->in[0], &mean->out, 0, 1))
        return false;
    advance_to(match, mean);

    const Step *raised = next_on_each_line(match, AFFINE_X);
    if (!is_primitive(raised, PRIMITIVE_AFFINE) || raised->op.activation.kind != ACTIVATION_NONE ||
        !is_absent(&raised->in[AFFINE_SCALE]) || !is_scalar(&raised->in[AFFINE_SHIFT]) ||
        !is_absent(&raised->in[AFFINE_RESIDUAL]))
        return false;
    match->group.fused.norm.rule.epsilon = scalar_of(&raised->in[AFFINE_SHIFT]);
    advance_to(match, raised);

    const Step *root = next_on_each_line(match, 0);
    if (!is_map(root, MAP_SQRT))
        return false;
    advance_to(match, root);
    return true;
}

/* Whether the step has the norm's input at one slot, and the last step's number for each line at another. */
static bool scales_lines(const Match *match, const Step *step, int lines_slot, int sizes_slot) {
    return step->in[lines_slot].buffer == match->group.fused.operands[NORM_IN].buffer &&
           step->in[sizes_slot].buffer == match->last->out.buffer &&
           reads_in_order(match, step, &step->in[lines_slot], match->count) &&
           has_strides(match, &step->out, &step->in[sizes_slot], 0, 1);
}

/* Exports divide by the root, or multiply by its reciprocal. */
static bool take_rms_norm(Match *match, const Step *square) {
    if (!take_root_mean_square(match, square))
        return false;
    const Step *division = only_reader_of(match->rewrite, match->last);
    if (!is_map(division, MAP_DIV))
        return false;
    if (scales_lines(match, division, 0, 1)) {
        advance_to(match, division);
        return true;
    }

    if (!next_on_each_line(match, 1) || !is_scalar(&division->in[0]) || scalar_of(&division->in[0]) != 1)
        return false;
    advance_to(match, division);
    const Step *product = only_reader_of(match->rewrite, division);
    if (!is_bare_product(product))
        return false;
    if (!scales_lines(match, product, AFFINE_X, AFFINE_SCALE) &&
        !scales_lines(match, product, AFFINE_SCALE, AFFINE_X))
        return false;
    advance_to(match, product);
    return true;
}

static bool is_absent_or_per_channel(const Match *match, const Step *step, const Operand *operand) {
    return is_absent(operand) || (operand->view.data && has_strides(match, &step->out, operand, 1, 0));
}

static void take_gains(Match *match) {
    const Step *step = only_reader_of(match->rewrite, match->last);
    if (!is_primitive(step, PRIMITIVE_AFFINE) || !is_absent(&step->in[AFFINE_RESIDUAL]))
        return;
    bool lines_are_first = step->in[AFFINE_X].buffer == match->last->out.buffer;
    const Operand *lines = &step->in[lines_are_first ? AFFINE_X : AFFINE_SCALE];
    const Operand *gains = &step->in[lines_are_first ? AFFINE_SCALE : AFFINE_X];
    if (lines->buffer != match->last->out.buffer || !reads_in_order(match, step, lines, match->count) ||
        !is_absent_or_per_channel(match, step, gains) ||
        !is_absent_or_per_channel(match, step, &step->in[AFFINE_SHIFT]))
        return;

    Fused *fused = &match->group.fused;
    fused->operands[NORM_GAINS] = *gains;
    fused->operands[NORM_SHIFTS] = step->in[AFFINE_SHIFT];
    fused->norm.rule.activation = step->op.activation;
    advance_to(match, step);
}

/* How often steps from `first` to `last` read the buffer. */
static int count_reads(const Rewrite *rewrite, int buffer, int first, int last) {
    int reads = 0;
    for (int step = first; step <= last; step++) {
        int count = 0;
        const Operand *inputs = rewrite_inputs(rewrite, step, &count);
        for (int i = 0; i < count; i++)
            if (inputs[i].buffer == buffer)
                reads++;
    }
    return reads;
}

/* Most residuals are already in a layer's epilogue. This is for the rest. */
static void take_residual(Match *match) {
    const Rewrite *rewrite = match->rewrite;
    Fused *fused = &match->group.fused;
    const Step *sum = writer_of(rewrite, &fused->operands[NORM_IN]);
    if (!is_primitive(sum, PRIMITIVE_AFFINE) || sum->op.activation.kind != ACTIVATION_NONE)
        return;
    const Operand *scale = &sum->in[AFFINE_SCALE];
    if (!(is_absent(scale) || is_scalar(scale)) || !is_absent(&sum->in[AFFINE_RESIDUAL]) ||
        !reads_in_order(match, sum, &sum->in[AFFINE_X], match->count) ||
        !reads_in_order(match, sum, &sum->in[AFFINE_SHIFT], match->count))
        return;

    /* The sum will come as late as the norm, so nothing else may want it sooner. */
    int own_reads = fused->norm.rule.centres ? 1 : 3;
    int first = (int)(sum - rewrite->plan.steps);
    if (count_reads(rewrite, sum->out.buffer, first, group_end(rewrite, &match->group)) != own_reads)
        return;

    if (rewrite->uses[sum->out.buffer].reads > own_reads)
        fused->sum = sum->out;
    fused->operands[NORM_IN] = sum->in[AFFINE_X];
    fused->operands[NORM_RESIDUAL] = sum->in[AFFINE_SHIFT];
    if (!is_absent(scale))
        fused->norm.rule.in_scale = scalar_of(scale);
    group_add(&match->group, sum);
}

static bool take_norm(Match *match, const Step *first) {
    if (is_primitive(first, PRIMITIVE_LINE))
        return take_layer_norm(match, first);
    if (is_primitive(first, PRIMITIVE_AFFINE))
        return take_rms_norm(match, first);
    return false;
}

bool rewrite_norms(Rewrite *rewrite) {
    for (int i = 0; i < rewrite->plan.step_count; i++) {
        Match match = {.rewrite = rewrite};
        if (!take_norm(&match, &rewrite->plan.steps[i]))
            continue;
        take_gains(&match);
        take_residual(&match);
        match.group.fused.operands[NORM_OUT] = match.last->out;
        rewrite_fuse(rewrite, &match.group);
    }
    return true;
}
