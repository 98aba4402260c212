#include "model/backends/cuda/rewrite/matching.h"

#include "base/integers.h"
#include "model/plan/layout.h"

#include <assert.h>

static const Operand absent = {.buffer = NO_BUFFER};

void group_start(Group *group, FusedKind kind) {
    *group = (Group){.fused = {.kind = kind, .sum = absent}};
    for (int i = 0; i < FUSED_OPERANDS; i++)
        group->fused.operands[i] = absent;
}

void group_add(Group *group, const Step *step) {
    assert(group->count < GROUP_MAX_STEPS);
    group->steps[group->count++] = step;
}

void group_set_operand(Group *group, int index, const Operand *operand, const Shape *shape) {
    group->fused.operands[index] = *operand;
    group->fused.shapes[index] = *shape;
}

int group_end(const Rewrite *rewrite, const Group *group) {
    int64_t end = 0;
    for (int i = 0; i < group->count; i++)
        end = max_i64(end, group->steps[i] - rewrite->plan.steps);
    return (int)end;
}

void rewrite_empty_step(Rewrite *rewrite, int step) {
    Step *emptied = &rewrite->plan.steps[step];
    *emptied = (Step){.op.primitive = PRIMITIVE_COUNT, .label = emptied->label, .out = emptied->out};
    for (int i = 0; i < OPERATION_MAX_OPERANDS; i++)
        emptied->in[i] = absent;
    rewrite->fused[step].kind = FUSED_EMPTY;
}

void rewrite_fuse(Rewrite *rewrite, const Group *group) {
    uint64_t needed_by = 0;
    for (int i = 0; i < group->count; i++) {
        needed_by |= group->steps[i]->needed_by;
        rewrite_empty_step(rewrite, (int)(group->steps[i] - rewrite->plan.steps));
    }

    int end = group_end(rewrite, group);
    rewrite->plan.steps[end].out = group->fused.operands[0];
    rewrite->plan.steps[end].needed_by = needed_by;
    rewrite->fused[end] = group->fused;
    rewrite->changes++;
    rewrite_count_uses(rewrite);
}

const Step *writer_of(const Rewrite *rewrite, const Operand *operand) {
    if (operand->buffer == NO_BUFFER || rewrite->uses[operand->buffer].writes != 1)
        return NULL;
    return &rewrite->plan.steps[rewrite->uses[operand->buffer].writer];
}

const Step *private_writer_of(const Rewrite *rewrite, const Operand *operand) {
    const Step *writer = writer_of(rewrite, operand);
    return writer && rewrite->uses[operand->buffer].reads == 1 ? writer : NULL;
}

const Step *only_reader_of(const Rewrite *rewrite, const Step *step) {
    const BufferUse *use = &rewrite->uses[step->out.buffer];
    if (use->reads != 1 || use->writes != 1 || use->reader == NO_STEP)
        return NULL;
    return &rewrite->plan.steps[use->reader];
}

bool is_primitive(const Step *step, Primitive primitive) {
    return step && step->op.primitive == primitive;
}

bool is_map(const Step *step, MapOp op) {
    return is_primitive(step, PRIMITIVE_MAP) && step->op.map == op;
}

bool is_bare_product(const Step *step) {
    return is_primitive(step, PRIMITIVE_AFFINE) && step->op.activation.kind == ACTIVATION_NONE &&
           !is_absent(&step->in[AFFINE_SCALE]) && is_absent(&step->in[AFFINE_SHIFT]) &&
           is_absent(&step->in[AFFINE_RESIDUAL]);
}

bool is_scalar(const Operand *operand) {
    return operand->view.data && operand->view.element == ELEMENT_F32 &&
           shape_count(&operand->view.shape) == 1;
}

bool is_same_view(const Operand *a, const Operand *b) {
    if (a->buffer != b->buffer || a->view.data != b->view.data || a->start != b->start ||
        !shape_equal(&a->view.shape, &b->view.shape))
        return false;
    for (int axis = 0; axis < a->view.shape.rank; axis++)
        if (a->view.shape.dims[axis] > 1 && a->view.strides[axis] != b->view.strides[axis])
            return false;
    return true;
}

static bool has_no_gaps(const View *view) {
    Order order = ORDER_ROW_MAJOR;
    view_axis_order(view, order.axes);
    return layout_is_packed(view, &order);
}

/* An offset is an index along each of `from`'s axes. This returns the same offset in `to`, and adds `times`
 * those indices to `reach`. */
static int64_t move_offset(int64_t offset, int64_t times, const View *from, const View *to, int64_t *reach) {
    int64_t moved = 0;
    for (int axis = 0; axis < from->shape.rank; axis++) {
        if (from->shape.dims[axis] == 1)
            continue;
        int64_t index = offset / from->strides[axis] % from->shape.dims[axis];
        moved += index * to->strides[axis];
        reach[axis] += index * times;
    }
    return moved;
}

/* Offsets add up in `to` as they do in `from`, unless an index runs over the end of its axis. */
bool move_view(Operand *operand, const Operand *from, const Operand *to) {
    if (from->start != 0 || shape_count(&from->view.shape) == 0 || !has_no_gaps(&from->view))
        return false;
    int64_t reach[VIEW_MAX_RANK] = {0};
    Operand moved = {.view = operand->view, .buffer = to->buffer};
    moved.start = to->start + move_offset(operand->start, 1, &from->view, &to->view, reach);
    for (int axis = 0; axis < moved.view.shape.rank; axis++) {
        int64_t steps = moved.view.shape.dims[axis] - 1;
        int64_t stride = steps > 0 ? operand->view.strides[axis] : 0;
        if (stride < 0)
            return false;
        moved.view.strides[axis] = move_offset(stride, steps, &from->view, &to->view, reach);
    }

    for (int axis = 0; axis < from->view.shape.rank; axis++)
        if (reach[axis] >= from->view.shape.dims[axis])
            return false;
    *operand = moved;
    return true;
}

void group_skip_copy(const Rewrite *rewrite, Group *group, const Step *last, Operand *out) {
    const Step *copy = only_reader_of(rewrite, last);
    if (!is_primitive(copy, PRIMITIVE_COPY) || !shape_equal(&copy->in[0].view.shape, &copy->out.view.shape) ||
        shape_count(&copy->out.view.shape) != shape_count(&out->view.shape))
        return;
    if (move_view(out, &copy->in[0], &copy->out))
        group_add(group, copy);
}

bool is_from_half_layer(const Rewrite *rewrite, const Operand *operand) {
    const Step *writer = writer_of(rewrite, operand);
    return writer && step_suits_fp16(writer);
}
