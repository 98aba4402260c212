#include "kernels/cpu/strided.h"

#include "kernels/cpu/sheet_copy.h"

bool strided_copy(const View *out, const View *in) {
    Walk walk;
    walk_start(&walk, (View[]){*out, *in}, 2);
    if (out->element != ELEMENT_F32 || walk.sheets[0].column_stride != 1)
        return false;
    for (; !walk.done; walk_next(&walk))
        sheet_copy(walk.sheets[0].data, walk.sheets[0].row_stride, &walk.sheets[1], walk.rows, walk.columns);
    return true;
}

/* Whether every view runs along the columns or repeats. */
static bool start_contiguous(Walk *walk, const View *views, int count) {
    walk_start(walk, views, count);
    for (int i = 0; i < count; i++)
        if (walk->sheets[i].column_stride != 0 && walk->sheets[i].column_stride != 1)
            return false;
    return true;
}

bool strided_affine(const Isa *isa, const Activation *activation, const View *out,
                    const View in[AFFINE_OPERANDS]) {
    Walk walk;
    if (!start_contiguous(&walk, (View[]){*out, in[0], in[1], in[2], in[3]}, 1 + AFFINE_OPERANDS))
        return false;
    for (; !walk.done; walk_next(&walk))
        isa->affine(activation, &walk);
    return true;
}

bool strided_map(const Isa *isa, MapOp op, const View *out, const View *in) {
    bool is_unary = op == MAP_EXP || op == MAP_ERF;
    Walk walk;
    if (out->element != ELEMENT_F32 || (!is_unary && op != MAP_SUB && op != MAP_DIV) ||
        !start_contiguous(&walk, (View[]){*out, in[0], in[!is_unary]}, 3))
        return false;
    for (; !walk.done; walk_next(&walk))
        isa->map(op, &walk);
    return true;
}

/* Suits a reduction over all of each sheet's rows, such as pooling over a channels-last board, and a
 * sum along them. */
bool strided_reduce(const Isa *isa, ReduceOp op, const View *out, const View *in) {
    if (in->element != ELEMENT_F32 || op == REDUCE_PRODUCT || op >= REDUCE_ARG_MIN)
        return false;
    Walk walk;
    walk_start(&walk, (View[]){*in, view_broadcast(out, &in->shape)}, 2);
    const Sheet *from = &walk.sheets[0];
    const Sheet *to = &walk.sheets[1];
    bool down = to->column_stride == 1 && to->row_stride == 0;
    bool along = to->column_stride == 0 && (op == REDUCE_SUM || op == REDUCE_MEAN);
    int64_t count = down ? walk.rows : walk.columns;
    if (from->column_stride != 1 || !(down || along) ||
        count * shape_count(&out->shape) != shape_count(&in->shape))
        return false;
    for (; !walk.done; walk_next(&walk)) {
        if (down)
            isa->reduce_cell(
                &(WindowCell){from->data, to->data, walk.columns, 1, count, .in_stride_x = from->row_stride},
                op, count);
        for (int64_t row = 0; along && row < walk.rows; row++)
            *sheet_row_f32(to, row) =
                isa->sum(sheet_row_f32(from, row), count) / (op == REDUCE_MEAN ? (float)count : 1);
    }
    return true;
}

bool strided_line(const Isa *isa, LineOp op, int axis, float epsilon, const View *out, const View *in) {
    if (out->strides[axis] != 1 || in->strides[axis] != 1 || in->shape.dims[axis] == 0)
        return false;
    Walk starts;
    walk_start(&starts, (View[]){view_collapse(out, axis, 1), view_collapse(in, axis, 1)}, 2);
    for (; !starts.done; walk_next(&starts))
        for (int64_t row = 0; row < starts.rows; row++) {
            Sheet lines[2];
            for (int i = 0; i < 2; i++)
                lines[i] = (Sheet){sheet_row_f32(&starts.sheets[i], row), starts.sheets[i].column_stride, 1};
            isa->lines(op, epsilon, lines, starts.columns, in->shape.dims[axis]);
        }
    return true;
}

/* A window that is all padding is left to the plain kernel. */
static bool always_meets_input(const WindowAxis *axis, int64_t outputs, int64_t inputs) {
    for (int64_t out = 0; out < outputs; out++)
        if (window_taps(axis, out, 0, inputs).count == 0)
            return false;
    return true;
}

static int64_t padded_taps(const WindowAxis *axis, int64_t out, int64_t inputs) {
    return window_taps(axis, out, -axis->pad_before, inputs + axis->pad_after).count;
}

bool strided_pooling(const Isa *isa, PoolingOp op, const Window *window, const View *out, const View *in) {
    const int64_t *outputs = out->shape.dims;
    const int64_t *inputs = in->shape.dims;
    if (in->strides[1] != 1 || out->strides[1] != 1 ||
        !always_meets_input(&window->y, outputs[2], inputs[2]) ||
        !always_meets_input(&window->x, outputs[3], inputs[3]))
        return false;
    WindowCell cell = {.channels = inputs[1],
                       .in_stride_y = window->y.dilation * in->strides[2],
                       .in_stride_x = window->x.dilation * in->strides[3]};
    for (int64_t image = 0; image < outputs[0]; image++)
        for (int64_t y = 0; y < outputs[2]; y++) {
            Taps down = window_taps(&window->y, y, 0, inputs[2]);
            const float *row = (const float *)in->data + image * in->strides[0] +
                               window_source(&window->y, y, down.first) * in->strides[2];
            for (int64_t x = 0; x < outputs[3]; x++) {
                Taps across = window_taps(&window->x, x, 0, inputs[3]);
                cell.in = row + window_source(&window->x, x, across.first) * in->strides[3];
                cell.out =
                    (float *)out->data + image * out->strides[0] + y * out->strides[2] + x * out->strides[3];
                cell.taps_y = down.count;
                cell.taps_x = across.count;
                int64_t count = op == POOLING_MEAN_WITH_PADDING ? padded_taps(&window->y, y, inputs[2]) *
                                                                      padded_taps(&window->x, x, inputs[3])
                                                                : down.count * across.count;
                isa->reduce_cell(&cell, op == POOLING_MAX ? REDUCE_MAX : REDUCE_MEAN, count);
            }
        }
    return true;
}
