/* Gives a tower's values their slots of shared memory, and packs what the kernel reads. */
#include "base/integers.h"
#include "kernels/half.h"
#include "model/backends/cuda/program/tower.h"

#include <math.h>
#include <string.h>

enum { NO_SLOT = -1 };

static void append(Tower *tower, const TowerPart *part) {
    assert(tower->part_count < TOWER_MAX_PARTS);
    tower->parts[tower->part_count++] = *part;
}

/* The kernel tests a sum for overflow before the clamp, so that must not make any number larger. */
static bool is_fused_clamp(const Activation *activation) {
    return activation->kind == ACTIVATION_CLAMP && activation->alpha <= 0 && activation->beta >= 0;
}

void tower_add(Tower *tower, const TowerPart *part) {
    const Activation *activation = &part->op.activation;
    if (part->op.kind != TOWER_CONV || is_fused_clamp(activation)) {
        append(tower, part);
        return;
    }

    TowerPart linear = *part;
    linear.op.activation = (Activation){ACTIVATION_CLAMP, -INFINITY, INFINITY};
    append(tower, &linear);
    if (activation->kind != ACTIVATION_NONE)
        append(tower,
               &(TowerPart){
                   .op = {.kind = TOWER_AFFINE, .channels = part->conv.outputs, .activation = *activation},
                   .in = part->out,
                   .residual = NO_VALUE,
                   .out = part->out,
                   .affine = {{NULL, 0}, {NULL, 0}}});
}

typedef struct {
    int count;
    int values[TOWER_MAX_SLOTS];   /* the latest in each */
    int channels[TOWER_MAX_SLOTS]; /* the most that each ever holds */
} Slots;

typedef struct {
    int in, residual, out;
} PartSlots;

static int slot_of(const Slots *slots, int value) {
    for (int slot = 0; slot < slots->count; slot++)
        if (slots->values[slot] == value)
            return slot;
    assert(value == NO_VALUE);
    return NO_SLOT;
}

static bool is_read_after(const Tower *tower, int index, int value) {
    for (int i = index + 1; i < tower->part_count; i++)
        if (tower->parts[i].in == value || tower->parts[i].residual == value)
            return true;
    return false;
}

/* Writing over its input costs a convolution a barrier, but that is better than another slot. */
static int choose_slot(const Tower *tower, int index, const Slots *slots, int in) {
    const TowerPart *part = &tower->parts[index];
    if (part->out == part->in)
        return in;
    for (int slot = 0; slot < slots->count; slot++)
        if (slot != in && !is_read_after(tower, index, slots->values[slot]))
            return slot;
    if (in != NO_SLOT && !is_read_after(tower, index, part->in))
        return in;
    return slots->count;
}

static bool assign_slots(const Tower *tower, Slots *slots, PartSlots *of_parts) {
    for (int i = 0; i < tower->part_count; i++) {
        const TowerPart *part = &tower->parts[i];
        of_parts[i] = (PartSlots){slot_of(slots, part->in), slot_of(slots, part->residual), NO_SLOT};
        if (part->out == NO_VALUE)
            continue;

        int slot = choose_slot(tower, i, slots, of_parts[i].in);
        if (slot == TOWER_MAX_SLOTS)
            return false;
        if (slot == slots->count)
            slots->count++;
        int written = part->op.kind == TOWER_CONV ? tower->params.width : part->op.padded;
        slots->values[slot] = part->out;
        slots->channels[slot] = (int)max_i64(slots->channels[slot], written);
        of_parts[i].out = slot;
    }
    return true;
}

/* An odd number of chunks, so that any eight rows in sequence cover all the banks. */
static int32_t pitch_of(int channels) {
    return 2 * channels + CUDA_CHUNK_BYTES;
}

/* Slot `slots->count` starts where the last one ends. */
static int32_t start_of(const Slots *slots, int slot) {
    int32_t start = 0;
    for (int earlier = 0; earlier < slot; earlier++)
        start += pitch_of(slots->channels[earlier]);
    return start;
}

static TowerSlot place_of(const Slots *slots, int slot) {
    if (slot == NO_SLOT)
        return (TowerSlot){0};
    return (TowerSlot){start_of(slots, slot), pitch_of(slots->channels[slot])};
}

static bool has_scale_and_shift(const TowerOp *op) {
    return op->kind == TOWER_AFFINE || op->kind == TOWER_SCALED || op->kind == TOWER_SHIFTED;
}

static int64_t constant_floats(const Tower *tower, const TowerOp *op) {
    int64_t padded = op->padded;
    if (op->kind == TOWER_CONV)
        return tower->params.width;
    if (op->kind == TOWER_GATES)
        return (3 * (int64_t)op->gates.hidden + 2) * padded + round_up(op->gates.hidden, CUDA_RUN);
    return has_scale_and_shift(op) ? 2 * padded : 0;
}

static void measure(Tower *tower) {
    TowerParams *params = &tower->params;
    int64_t floats = 0;
    params->op_count = tower->part_count;
    params->weight_stages = 0;
    params->gate_floats = 0;
    for (int i = 0; i < tower->part_count; i++) {
        TowerOp *op = &tower->parts[i].op;
        op->padded = (int32_t)max_i64(params->width, round_up(op->channels, TOWER_WIDTH_MULTIPLE));
        op->constants = (int32_t)floats;
        floats += constant_floats(tower, op);
        if (op->kind == TOWER_CONV)
            params->weight_stages += tower_layer_stages(op->radius, op->channels);
        if (op->kind == TOWER_GATES)
            params->gate_floats =
                (int32_t)max_i64(params->gate_floats, round_up(2 * op->padded + op->gates.hidden, CUDA_RUN));
    }

    tower->op_bytes = tower->part_count * (int64_t)sizeof(TowerOp) + TOWER_PREFETCH_BYTES;
    tower->constant_bytes = 4 * floats + TOWER_PREFETCH_BYTES;
    tower->weight_bytes = (int64_t)params->weight_stages * tower_stage_bytes(params->width);
}

bool tower_lay_out(Tower *tower) {
    measure(tower);
    Slots slots = {0};
    PartSlots of_parts[TOWER_MAX_PARTS];
    if (!assign_slots(tower, &slots, of_parts))
        return false;

    for (int i = 0; i < tower->part_count; i++) {
        TowerOp *op = &tower->parts[i].op;
        op->in = place_of(&slots, of_parts[i].in);
        op->residual = place_of(&slots, of_parts[i].residual);
        op->out = place_of(&slots, of_parts[i].out);
    }
    tower->params.row_bytes = start_of(&slots, slots.count);
    return true;
}

void tower_pack_ops(const Tower *tower, TowerOp *ops) {
    for (int i = 0; i < tower->part_count; i++)
        ops[i] = tower->parts[i].op;
}

static void pack_channels(float *to, PerChannel from, int64_t channels, float otherwise) {
    for (int64_t channel = 0; channel < channels; channel++)
        to[channel] = from.data ? from.data[channel * from.stride] : otherwise;
}

/* Into one half of each of the rows of `excite`. */
static void pack_excitation(float *to, const TowerLayer *layer, const TowerOp *op) {
    int64_t hidden = op->gates.hidden;
    int64_t pitch = 2 * (int64_t)op->padded;
    for (int64_t input = 0; input < hidden; input++)
        pack_channels(to + input * pitch, (PerChannel){layer->weights + input, hidden}, op->channels, 0);
    pack_channels(to + hidden * pitch, (PerChannel){layer->bias, 1}, op->channels, 0);
}

static void pack_gates(float *to, const TowerPart *part) {
    const TowerOp *op = &part->op;
    int64_t hidden = op->gates.hidden;
    for (int64_t output = 0; output < hidden; output++)
        memcpy(to + output * op->padded, part->gates.squeeze.weights + output * op->channels,
               (size_t)op->channels * sizeof *to);

    float *excite = to + hidden * op->padded;
    pack_excitation(excite, &part->gates.scale, op);
    if (op->gates.has_shift)
        pack_excitation(excite + op->padded, &part->gates.shift, op);
    pack_channels(excite + (hidden + 1) * 2 * op->padded, (PerChannel){part->gates.squeeze.bias, 1}, hidden,
                  0);
}

void tower_pack_constants(const Tower *tower, float *constants) {
    for (int i = 0; i < tower->part_count; i++) {
        const TowerPart *part = &tower->parts[i];
        float *to = constants + part->op.constants;
        if (part->op.kind == TOWER_CONV) {
            pack_channels(to, (PerChannel){part->conv.layer.bias, 1}, part->conv.outputs, 0);
        } else if (has_scale_and_shift(&part->op)) {
            pack_channels(to, part->affine.scale, part->op.channels, 1);
            pack_channels(to + part->op.padded, part->affine.shift, part->op.channels, 0);
        } else if (part->op.kind == TOWER_GATES) {
            pack_gates(to, part);
        }
    }
}

/* In a layer's stages, which tower_conv.cuh describes. */
static int64_t weight_index(const TowerOp *op, int64_t width, int64_t output, int64_t channel, int64_t tap) {
    enum { BLOCK = 8 };
    int64_t y = tap / (2 * op->radius + 1);
    int64_t x = tap % (2 * op->radius + 1);
    int64_t group = y * tower_groups_per_line(op->radius) + x / TOWER_STAGE_SLICES;
    int64_t stage = group * tower_slices_per_tap(op->channels) + channel / TOWER_SLICE;
    int64_t slice = stage * TOWER_STAGE_SLICES + x % TOWER_STAGE_SLICES;
    int64_t block = (slice * width + output) / BLOCK * 2 + channel % TOWER_SLICE / BLOCK;
    return (block * BLOCK + output % BLOCK) * BLOCK + channel % BLOCK;
}

static void pack_layer(uint16_t *to, const TowerPart *part, int64_t width) {
    const TowerOp *op = &part->op;
    int64_t side = 2 * op->radius + 1;
    const float *weight = part->conv.layer.weights;
    for (int64_t output = 0; output < part->conv.outputs; output++)
        for (int64_t channel = 0; channel < op->channels; channel++)
            for (int64_t tap = 0; tap < side * side; tap++) {
                to[weight_index(op, width, output, channel, tap)] = half_from_float(*weight);
                weight++;
            }
}

void tower_pack_weights(const Tower *tower, uint16_t *halves) {
    int64_t stage_halves = tower_stage_bytes(tower->params.width) / 2;
    for (int i = 0; i < tower->part_count; i++) {
        const TowerPart *part = &tower->parts[i];
        if (part->op.kind != TOWER_CONV)
            continue;
        pack_layer(halves, part, tower->params.width);
        halves += tower_layer_stages(part->op.radius, part->op.channels) * stage_halves;
    }
}
