#include "tests/gpu/tower_draft.h"

#include "base/random.h"
#include "kernels/half.h"

#include <stdlib.h>

enum { HALF_MAX = 65504, WHOLE_WEIGHTS_PER_OUTPUT = 12 };

void draft_clear(Draft *draft) {
    for (int i = 0; i < draft->array_count; i++)
        free(draft->arrays[i]);
}

int64_t draft_cells(const Draft *draft) {
    return (int64_t)draft->tower.params.board_rows * draft->tower.params.board_columns;
}

static float *zeros(Draft *draft, int64_t count) {
    assert(draft->array_count < DRAFT_MAX_ARRAYS);
    float *array = calloc((size_t)count, sizeof *array);
    assert(array);
    draft->arrays[draft->array_count++] = array;
    return array;
}

static float rounded(float number) {
    return half_to_float(half_from_float(number));
}

/* From -2 to 2. */
static float *terms(Draft *draft, int64_t count) {
    float *array = zeros(draft, count);
    for (int64_t i = 0; i < count; i++) {
        float number = 4 * random_unit(&draft->seed) - 2;
        array[i] = draft->kind == NUMBERS_WHOLE ? roundf(number) : rounded(number);
    }
    return array;
}

/* Scaled or thinned out, so that a layer's outputs are not much larger than its inputs. */
static TowerLayer layer_of(Draft *draft, int64_t outputs, int64_t depth) {
    float *weights = terms(draft, outputs * depth);
    for (int64_t i = 0; i < outputs * depth; i++) {
        if (draft->kind == NUMBERS_REAL)
            weights[i] = rounded(weights[i] / sqrtf((float)depth));
        else if (random_unit(&draft->seed) * (float)depth > WHOLE_WEIGHTS_PER_OUTPUT)
            weights[i] = 0;
    }
    return (TowerLayer){weights, terms(draft, outputs)};
}

static int64_t count_of(const Draft *draft, int channels) {
    return draft->tower.params.positions * draft_cells(draft) * channels;
}

static int add_value(Draft *draft, float *numbers, int channels) {
    assert(draft->value_count < DRAFT_MAX_VALUES);
    draft->values[draft->value_count] = (DraftValue){numbers, channels};
    draft->value_count++;
    return draft->value_count - 1;
}

int draft_input(Draft *draft, int channels) {
    return add_value(draft, terms(draft, count_of(draft, channels)), channels);
}

static void note_overflows(Draft *draft, const float *numbers, int channels) {
    for (int64_t i = 0; i < count_of(draft, channels); i++)
        if (!(fabsf(numbers[i]) <= HALF_MAX))
            draft->overflows |= (uint64_t)1 << (i / channels / draft_cells(draft));
}

/* Adds the residual, activates and rounds. A convolution's sum must fit FP16 even before its activation. */
static void finish(Draft *draft, TowerPart *part, DraftOperands operands, float *sums, int channels) {
    note_overflows(draft, draft->values[operands.in].numbers, draft->values[operands.in].channels);
    for (int64_t i = 0; operands.residual != NO_VALUE && i < count_of(draft, channels); i++)
        sums[i] += draft->values[operands.residual].numbers[i];
    if (part->op.kind == TOWER_CONV)
        note_overflows(draft, sums, channels);

    for (int64_t i = 0; i < count_of(draft, channels); i++)
        sums[i] = activation_apply(&operands.activation, sums[i]);
    note_overflows(draft, sums, channels);
    for (int64_t i = 0; i < count_of(draft, channels); i++)
        sums[i] = rounded(sums[i]);

    part->op.channels = draft->values[operands.in].channels;
    part->op.activation = operands.activation;
    part->in = operands.in;
    part->residual = operands.residual;
    part->out = add_value(draft, sums, channels);
    tower_add(&draft->tower, part);
}

static View boards_of(const Draft *draft, float *numbers, int64_t channels) {
    const TowerParams *params = &draft->tower.params;
    return (View){numbers,
                  ELEMENT_F32,
                  {4, {params->positions, channels, params->board_rows, params->board_columns}},
                  {draft_cells(draft) * channels, 1, params->board_columns * channels, channels}};
}

int draft_conv(Draft *draft, DraftOperands operands, int outputs, int radius) {
    const DraftValue *in = &draft->values[operands.in];
    int64_t side = 2 * radius + 1;
    TowerPart part = {.op = {.kind = TOWER_CONV, .radius = radius},
                      .conv = {layer_of(draft, outputs, in->channels * side * side), outputs}};

    float *sums = zeros(draft, count_of(draft, outputs));
    WindowAxis axis = {side, 1, 1, radius, radius};
    View out = boards_of(draft, sums, outputs);
    View boards = boards_of(draft, in->numbers, in->channels);
    View weights = view_dense((void *)part.conv.layer.weights, ELEMENT_F32,
                              &(Shape){4, {outputs, in->channels, side, side}});
    plain_conv(&(Window){axis, axis}, &out, &boards, &weights);
    for (int64_t i = 0; i < count_of(draft, outputs); i++)
        sums[i] += part.conv.layer.bias[i % outputs];

    finish(draft, &part, operands, sums, outputs);
    return part.out;
}

int draft_affine(Draft *draft, DraftOperands operands) {
    const DraftValue *in = &draft->values[operands.in];
    const float *scale = terms(draft, in->channels);
    const float *shift = terms(draft, in->channels);
    TowerPart part = {.op.kind = TOWER_AFFINE, .affine = {{scale, 1}, {shift, 1}}};

    float *sums = zeros(draft, count_of(draft, in->channels));
    for (int64_t i = 0; i < count_of(draft, in->channels); i++)
        sums[i] = in->numbers[i] * scale[i % in->channels] + shift[i % in->channels];
    finish(draft, &part, operands, sums, in->channels);
    return part.out;
}

int draft_masked(Draft *draft, DraftOperands operands, int term, TowerTransfer tensor) {
    const DraftValue *in = &draft->values[operands.in];
    const DraftValue *mask = &draft->values[term];
    const float *shift = terms(draft, in->channels);
    tensor.channel_stride = 0;
    TowerPart part = {.op = {.kind = TOWER_SCALED, .transfer = tensor}, .affine = {{NULL, 0}, {shift, 1}}};

    float *sums = zeros(draft, count_of(draft, in->channels));
    for (int64_t i = 0; i < count_of(draft, in->channels); i++)
        sums[i] = in->numbers[i] * mask->numbers[i / in->channels * mask->channels] + shift[i % in->channels];
    finish(draft, &part, operands, sums, in->channels);
    return part.out;
}

int draft_biased(Draft *draft, DraftOperands operands, int term, TowerTransfer tensor) {
    const DraftValue *in = &draft->values[operands.in];
    const float *bias = draft->values[term].numbers;
    tensor.cell_stride = 0;
    TowerPart part = {.op = {.kind = TOWER_SHIFTED, .transfer = tensor}, .affine = {{NULL, 0}, {NULL, 0}}};

    float *sums = zeros(draft, count_of(draft, in->channels));
    int64_t board = draft_cells(draft) * in->channels;
    for (int64_t i = 0; i < count_of(draft, in->channels); i++)
        sums[i] = in->numbers[i] + bias[i / board * board + i % in->channels];
    finish(draft, &part, operands, sums, in->channels);
    return part.out;
}

static float dense_output(const TowerLayer *layer, const Activation *activation, const float *in,
                          int64_t inputs, int64_t output) {
    float sum = layer->bias[output];
    for (int64_t input = 0; input < inputs; input++)
        sum += in[input] * layer->weights[output * inputs + input];
    return activation_apply(activation, sum);
}

static void gate_board(const TowerPart *part, int64_t cells, const float *in, float *out) {
    const TowerGates *gates = &part->op.gates;
    int64_t channels = part->op.channels;
    float *means = calloc((size_t)(channels + gates->hidden), sizeof *means);
    assert(means);
    float *hidden = means + channels;
    for (int64_t i = 0; i < cells * channels; i++)
        means[i % channels] += in[i] / (float)cells;
    for (int64_t i = 0; i < gates->hidden; i++)
        hidden[i] = dense_output(&part->gates.squeeze, &gates->squeeze, means, channels, i);

    for (int64_t channel = 0; channel < channels; channel++) {
        float scale = dense_output(&part->gates.scale, &gates->excite, hidden, gates->hidden, channel);
        float shift = dense_output(&part->gates.shift, &gates->excite, hidden, gates->hidden, channel);
        scale = activation_apply(&gates->gate, scale);
        for (int64_t i = channel; i < cells * channels; i += channels)
            out[i] = in[i] * scale + (gates->has_shift ? shift : 0);
    }
    free(means);
}

int draft_squeeze_excite(Draft *draft, DraftOperands operands, TowerGates gates) {
    const DraftValue *in = &draft->values[operands.in];
    TowerPart finding = {.op = {.kind = TOWER_GATES, .channels = in->channels, .gates = gates},
                         .in = operands.in,
                         .residual = NO_VALUE,
                         .out = NO_VALUE};
    finding.gates.squeeze = layer_of(draft, gates.hidden, in->channels);
    finding.gates.scale = layer_of(draft, in->channels, gates.hidden);
    finding.gates.shift = layer_of(draft, in->channels, gates.hidden);
    tower_add(&draft->tower, &finding);

    float *sums = zeros(draft, count_of(draft, in->channels));
    int64_t board = draft_cells(draft) * in->channels;
    for (int64_t first = 0; first < count_of(draft, in->channels); first += board)
        gate_board(&finding, draft_cells(draft), in->numbers + first, sums + first);
    TowerPart applying = {.op.kind = TOWER_GATED};
    finish(draft, &applying, operands, sums, in->channels);
    return applying.out;
}
