/* It goes by strides, so the export's axis order does not matter. */
#include "model/backends/cuda/program/tower_steps.h"

#include "model/backends/cuda/program/squeeze_excite.h"

/* No wider row of a board fits in shared memory with others, and this keeps sizes within 32 bits. */
enum { MAX_CHANNELS = 4096 };

typedef struct {
    const Assembly *assembly;
    const Step *step; /* whose output is the value */
    int64_t cells, channels;
} Subject;

static int value_of(const Operand *operand) {
    return operand && operand->buffer != NO_BUFFER ? operand->buffer : NO_VALUE;
}

static Axes axes_over_output(const Subject *subject, const Operand *operand) {
    View out = operand_view(&subject->step->out);
    View view = operand_view(operand);
    return axes_of((View[]){out, view_broadcast(&view, &out.shape)}, 2);
}

static bool fills_buffer(const Subject *subject, const Operand *operand) {
    return operand->buffer != NO_BUFFER && operand->start == 0 && operand->view.element == ELEMENT_F32 &&
           subject->assembly->plan->buffers[operand->buffer].bytes == 4 * subject->cells * subject->channels;
}

/* Whether it is a whole buffer that lies as the output does. */
static bool is_value(const Subject *subject, const Operand *operand) {
    if (!fills_buffer(subject, operand))
        return false;
    Axes axes = axes_over_output(subject, operand);
    return axes.rank == 1 && axes.axes[0].strides[0] == 1 && axes.axes[0].strides[1] == 1;
}

/* The first, or NULL for an input. */
static const Step *writer_of(const Subject *subject, const Operand *operand) {
    const Plan *plan = subject->assembly->plan;
    const Step *writer = &plan->steps[plan->buffers[operand->buffer].first_step];
    return writer->out.buffer == operand->buffer ? writer : NULL;
}

/* Anything else, such as a network's input, may have a range that only FP32 holds until it is scaled. */
static bool is_activation(const Subject *subject, const Operand *operand) {
    const Step *writer = writer_of(subject, operand);
    return writer && (writer->is_layer || writer->op.primitive == PRIMITIVE_AFFINE);
}

static bool is_ready_before_tower(const Subject *subject, const Operand *operand) {
    if (operand->buffer == NO_BUFFER)
        return true;
    const Step *writer = writer_of(subject, operand);
    return !writer || writer < &subject->assembly->plan->steps[subject->assembly->step];
}

/* Whether one stride walks its channels, and one its cells. */
static bool find_strides(const Subject *subject, const Operand *operand, TowerTransfer *transfer) {
    Axes axes = axes_over_output(subject, operand);
    transfer->channel_stride = axes.axes[0].strides[1];
    if (axes.rank == 1) {
        transfer->cell_stride = transfer->channel_stride * (int32_t)subject->channels;
        return true;
    }
    transfer->cell_stride = axes.axes[1].strides[1];
    return axes.rank == 2 && axes.axes[0].size == subject->channels;
}

/* Two operands that commute: at most one that can be a value, and at most one other. */
typedef struct {
    int value;
    const Operand *other;
} Pair;

static bool match_pair(const Subject *subject, const Operand operands[2], Pair *pair) {
    *pair = (Pair){NO_VALUE, NULL};
    for (const Operand *operand = operands; operand < operands + 2; operand++) {
        if (!operand_is_present(operand))
            continue;
        if (pair->value == NO_VALUE && is_value(subject, operand) && is_activation(subject, operand))
            pair->value = operand->buffer;
        else if (!pair->other)
            pair->other = operand;
        else
            return false;
    }
    return true;
}

/* A scale or a shift is a constant for each channel, or else it is the op's one tensor, and makes it `kind`.
 */
static bool match_term(const Subject *subject, const Operand *term, PerChannel *constant, TowerOpKind kind,
                       TowerPart *part) {
    if (!term)
        return true;
    TowerTransfer transfer = {0};
    if (!find_strides(subject, term, &transfer))
        return false;
    if (term->buffer == NO_BUFFER && transfer.cell_stride == 0) {
        *constant = (PerChannel){term->view.data, transfer.channel_stride};
        return true;
    }

    if (part->source || !is_ready_before_tower(subject, term))
        return false;
    part->source = term;
    part->op.kind = kind;
    part->op.transfer = transfer;
    return true;
}

static bool match_affine(const Subject *subject, TowerPart *part) {
    static_assert(AFFINE_SCALE == AFFINE_X + 1 && AFFINE_RESIDUAL == AFFINE_SHIFT + 1, "they make two pairs");
    const Step *step = subject->step;
    Pair factors;
    Pair addends;
    if (!match_pair(subject, &step->in[AFFINE_X], &factors))
        return false;
    if (!match_pair(subject, &step->in[AFFINE_SHIFT], &addends))
        return false;

    *part = (TowerPart){.op = {.kind = TOWER_AFFINE,
                               .channels = (int32_t)subject->channels,
                               .activation = step->op.activation},
                        .in = factors.value,
                        .residual = addends.value,
                        .out = step->out.buffer,
                        .affine = {{NULL, 0}, {NULL, 0}}};
    if (!match_term(subject, factors.other, &part->affine.scale, TOWER_SCALED, part))
        return false;
    if (!match_term(subject, addends.other, &part->affine.shift, TOWER_SHIFTED, part))
        return false;
    return part->in != NO_VALUE;
}

static bool keeps_size(const WindowAxis *axis, int64_t radius) {
    return window_axis_is_plain(axis, 2 * radius + 1) && axis->pad_before == radius &&
           axis->pad_after == radius;
}

static bool match_conv(const Subject *subject, const ImageShape *board, TowerPart *part) {
    const Step *step = subject->step;
    const ConvShape *conv = &step->conv;
    int64_t radius = conv->window.x.size / 2;
    if (layer_storage(&subject->assembly->program->options, step) != STORAGE_F16 || step->images != 1 ||
        conv->in.height != board->height || conv->in.width != board->width)
        return false;
    if (radius > TOWER_MAX_RADIUS || !keeps_size(&conv->window.y, radius) ||
        !keeps_size(&conv->window.x, radius) || conv->in.channels < 1 || conv->in.channels > MAX_CHANNELS)
        return false;

    *part = (TowerPart){.op = {.kind = TOWER_CONV,
                               .channels = (int32_t)conv->in.channels,
                               .activation = step->op.activation,
                               .radius = (int32_t)radius},
                        .in = step->in[AFFINE_X].buffer,
                        .residual = value_of(&step->in[AFFINE_RESIDUAL]),
                        .out = step->out.buffer,
                        .conv = {{step->in[AFFINE_SCALE].view.data, step->in[AFFINE_SHIFT].view.data},
                                 (int)conv->out.channels}};
    return true;
}

/* The copy that turns planes into channels for the first layer. */
static bool match_copy(const Subject *subject, TowerPart *part) {
    *part = (TowerPart){.op = {.kind = TOWER_LOAD, .channels = (int32_t)subject->channels},
                        .in = NO_VALUE,
                        .residual = NO_VALUE,
                        .out = subject->step->out.buffer,
                        .source = &subject->step->in[0]};
    return find_strides(subject, part->source, &part->op.transfer);
}

/* The outputs of a dense layer from `first` on. */
static TowerLayer layer_from(const Step *dense, int64_t first) {
    const float *weights = dense->in[AFFINE_SCALE].view.data;
    const float *bias = dense->in[AFFINE_SHIFT].view.data;
    return (TowerLayer){weights + first * dense->conv.in.channels, bias ? bias + first : NULL};
}

static bool match_gates(const Subject *subject, const SqueezeExcite *block, TowerMatch *match) {
    const Operand *in = &block->mean->in[0];
    if (block->cells != subject->cells || block->channels != subject->channels ||
        !fills_buffer(subject, in) || (block->residual && !fills_buffer(subject, block->residual)))
        return false;

    TowerGates gates = {.hidden = (int32_t)block->squeeze->conv.out.channels,
                        .has_shift = block->shift != NULL,
                        .squeeze = block->squeeze->op.activation,
                        .excite = block->excite->op.activation,
                        .gate = block->gate ? block->gate->op.activation : (Activation){0}};
    int32_t channels = (int32_t)block->channels;
    match->parts[0] =
        (TowerPart){.op = {.kind = TOWER_GATES, .channels = channels, .gates = gates},
                    .in = in->buffer,
                    .residual = NO_VALUE,
                    .out = NO_VALUE,
                    .gates = {layer_from(block->squeeze, 0), layer_from(block->excite, block->scale_start),
                              layer_from(block->excite, block->shift ? block->shift->start : 0)}};
    match->parts[1] = (TowerPart){
        .op = {.kind = TOWER_GATED, .channels = channels, .activation = block->apply->op.activation},
        .in = in->buffer,
        .residual = value_of(block->residual),
        .out = block->apply->out.buffer};
    match->part_count = 2;
    return true;
}

/* Results, and what may be compared or cast, keep every bit. */
static bool may_be_rounded(const Plan *plan, int buffer) {
    int last_step = plan->buffers[buffer].last_step;
    if (last_step >= plan->step_count)
        return false;
    for (int i = plan->buffers[buffer].first_step; i <= last_step; i++)
        for (int j = 0; j < plan->steps[i].in_count; j++)
            if (plan->steps[i].op.primitive == PRIMITIVE_MAP && plan->steps[i].in[j].buffer == buffer)
                return false;
    return true;
}

bool tower_match(const Assembly *assembly, int first, const ImageShape *board, TowerMatch *match) {
    const Step *step = &assembly->plan->steps[first];
    SqueezeExcite block;
    bool is_squeeze_excite = squeeze_excite_match(assembly, first, &block);
    Subject subject = {assembly, is_squeeze_excite ? block.apply : step, board->height * board->width, 0};
    const Operand *out = &subject.step->out;
    subject.channels = shape_count(&out->view.shape) / subject.cells;
    if (subject.channels < 1 || subject.channels > MAX_CHANNELS || !is_value(&subject, out) ||
        !may_be_rounded(assembly->plan, out->buffer))
        return false;

    *match = (TowerMatch){.step_count = (int)(subject.step - step) + 1, .part_count = 1};
    if (is_squeeze_excite)
        return match_gates(&subject, &block, match);
    switch (step->op.primitive) {
    case PRIMITIVE_CONV: return match_conv(&subject, board, &match->parts[0]);
    case PRIMITIVE_AFFINE: return match_affine(&subject, &match->parts[0]);
    case PRIMITIVE_COPY: return match_copy(&subject, &match->parts[0]);
    default: return false;
    }
}
