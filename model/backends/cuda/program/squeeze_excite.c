/* Finds a squeeze-excite block among the steps: a mean over the board, two small layers, perhaps a
 * gate on part of the second, and the affine step that applies them. It goes by strides, so the
 * export's axis order does not matter. */
#include "model/backends/cuda/program/squeeze_excite.h"

/* One block of threads takes a position, which suits only a small one. */
enum { MAX_FUSED_ELEMENTS = 8 * 8 * 256 };

static bool is_read_only_by(const SqueezeExcite *block, const Step *step, const Operand *reader,
                            int readers) {
    return reader->buffer == step->out.buffer && block->assembly->readers[reader->buffer] == readers;
}

static bool is_small_dense(const Step *step) {
    return step->is_layer && step->conv.groups == 1 && conv_is_pointwise(&step->conv) &&
           step->images * step->conv.in.height * step->conv.in.width == 1 &&
           !operand_is_present(&step->in[AFFINE_RESIDUAL]);
}

static bool is_one_run(const Axes *axes, int64_t size, int64_t stride) {
    return axes->rank == 1 && axes->count == size && axes->axes[0].strides[0] == stride &&
           axes->axes[0].strides[1] == stride;
}

static bool match_layers(SqueezeExcite *block) {
    const Step *mean = block->mean;
    if (mean->op.primitive != PRIMITIVE_REDUCE || mean->op.reduce != REDUCE_MEAN ||
        !is_small_dense(block->squeeze) || !is_small_dense(block->excite) ||
        !is_read_only_by(block, mean, &block->squeeze->in[AFFINE_X], 1) ||
        !is_read_only_by(block, block->squeeze, &block->excite->in[AFFINE_X], 1))
        return false;
    View views[] = {operand_view(&mean->out), operand_view(&mean->in[0])};
    Axes outer = axes_of(views, 2);
    Axes inner = reduced_axes(&views[0], &views[1]);
    block->channels = outer.count;
    block->cells = inner.count;
    return is_one_run(&outer, block->channels, 1) && is_one_run(&inner, block->cells, block->channels) &&
           block->channels + block->squeeze->conv.out.channels + block->excite->conv.out.channels <=
               SQUEEZE_MAX_FLOATS;
}

static bool is_gate(const SqueezeExcite *block, const Step *step) {
    if (step->op.primitive != PRIMITIVE_AFFINE || step->in[AFFINE_X].buffer != block->excite->out.buffer ||
        operand_is_present(&step->in[AFFINE_SCALE]) || operand_is_present(&step->in[AFFINE_SHIFT]) ||
        operand_is_present(&step->in[AFFINE_RESIDUAL]))
        return false;
    Axes axes = axes_of((View[]){operand_view(&step->out), operand_view(&step->in[AFFINE_X])}, 2);
    return is_one_run(&axes, block->channels, 1);
}

static Axes axes_over_output(const SqueezeExcite *block, const Operand *operand) {
    View out = operand_view(&block->apply->out);
    View view = operand_view(operand);
    return axes_of((View[]){out, view_broadcast(&view, &out.shape)}, 2);
}

/* Whether it lies as [cells][channels]. */
static bool is_per_cell(const SqueezeExcite *block, const Operand *operand) {
    Axes axes = axes_over_output(block, operand);
    return is_one_run(&axes, block->cells * block->channels, 1);
}

/* Whether it lies as [channels], stretched over the cells. */
static bool is_per_channel(const SqueezeExcite *block, const Operand *operand) {
    Axes axes = axes_over_output(block, operand);
    return axes.rank == 2 && axes.axes[0].size == block->channels && axes.axes[0].strides[1] == 1 &&
           axes.axes[1].strides[1] == 0;
}

static bool match_addends(SqueezeExcite *block) {
    for (int slot = AFFINE_SHIFT; slot <= AFFINE_RESIDUAL; slot++) {
        const Operand *addend = &block->apply->in[slot];
        if (!operand_is_present(addend))
            continue;
        bool is_shift = addend->buffer == block->excite->out.buffer;
        if (is_shift && !block->shift && is_per_channel(block, addend))
            block->shift = addend;
        else if (!is_shift && !block->residual && is_per_cell(block, addend))
            block->residual = addend;
        else
            return false;
    }
    return true;
}

static bool match_apply(SqueezeExcite *block) {
    const Step *apply = block->apply;
    const Operand *board = &block->mean->in[0];
    if (apply->op.primitive != PRIMITIVE_AFFINE)
        return false;
    if (!match_addends(block))
        return false;

    bool board_is_first = apply->in[AFFINE_X].buffer == board->buffer;
    const Operand *x = &apply->in[board_is_first ? AFFINE_X : AFFINE_SCALE];
    const Operand *scale = &apply->in[board_is_first ? AFFINE_SCALE : AFFINE_X];
    const Operand *gated = block->gate ? &block->gate->in[AFFINE_X] : scale;
    block->scale_start = gated->start;
    return x->buffer == board->buffer && x->start == board->start && is_per_cell(block, x) &&
           is_per_channel(block, scale) &&
           is_read_only_by(block, block->excite, gated, block->shift ? 2 : 1) &&
           (!block->gate || is_read_only_by(block, block->gate, scale, 1));
}

static SmallDense pack_dense(Assembly *assembly, const Step *step) {
    const float *weights = step->in[AFFINE_SCALE].view.data;
    int64_t inputs = step->conv.in.channels;
    int64_t outputs = step->conv.out.channels;
    void *fill = NULL;
    uint64_t address = assembly_constant(assembly, weights, FORM_TRANSPOSED, 4 * inputs * outputs, &fill);
    float *transposed = fill;
    for (int64_t input = 0; transposed && input < inputs; input++)
        for (int64_t output = 0; output < outputs; output++)
            transposed[input * outputs + output] = weights[output * inputs + input];
    return (SmallDense){address, assembly_bias(assembly, step), (int32_t)outputs, step->op.activation};
}

bool squeeze_excite_match(const Assembly *assembly, int first, SqueezeExcite *block) {
    const Step *steps = &assembly->plan->steps[first];
    int left = assembly->plan->step_count - first;
    if (left < 4)
        return false;
    *block = (SqueezeExcite){assembly, &steps[0], &steps[1], &steps[2], .apply = &steps[3]};
    if (!match_layers(block))
        return false;
    if (left > 4 && is_gate(block, &steps[3])) {
        block->gate = &steps[3];
        block->apply = &steps[4];
    }
    return match_apply(block);
}

int assemble_squeeze_excite(Assembly *assembly) {
    SqueezeExcite block;
    if (!squeeze_excite_match(assembly, assembly->step, &block))
        return 0;
    if (block.cells * block.channels > MAX_FUSED_ELEMENTS)
        return 0;

    SqueezeExciteParams params = {.out = assembly_tensor(assembly, &block.apply->out),
                                  .flags = assembly->flags,
                                  .cells = (int32_t)block.cells,
                                  .channels = (int32_t)block.channels,
                                  .scale_start = (int32_t)block.scale_start,
                                  .shift_start = block.shift ? (int32_t)block.shift->start : NO_SHIFT,
                                  .gate = block.gate ? block.gate->op.activation : (Activation){0},
                                  .activation = block.apply->op.activation};
    params.in = assembly_tensor(assembly, &block.mean->in[0]);
    if (block.residual)
        params.residual = assembly_tensor(assembly, block.residual);
    params.squeeze = pack_dense(assembly, block.squeeze);
    params.excite = pack_dense(assembly, block.excite);
    Launch *launch = assembly_launch(assembly, KERNEL_squeeze_excite, 1);
    launch->threads = SQUEEZE_THREADS;
    launch->shared_bytes =
        4 * (SQUEEZE_THREADS + block.channels + params.squeeze.outputs + params.excite.outputs);
    launch->params.squeeze_excite = params;
    return (int)(block.apply - block.mean) + 1;
}
