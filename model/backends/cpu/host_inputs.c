#include "model/backends/cpu/host_inputs.h"

#include "base/integers.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/strided.h"
#include "model/plan/layout.h"

#include <string.h>

/* To repay setting up a step for each position. */
enum { WORTHWHILE_BYTES = 4096, WORTHWHILE_CELLS = 36 };

static int reader_count(const Plan *plan, int buffer) {
    int count = 0;
    for (int i = 0; i < plan->step_count; i++)
        for (int operand = 0; operand < plan->steps[i].in_count; operand++)
            if (plan->steps[i].in[operand].buffer == buffer)
                count++;
    for (int i = 0; i < plan->graph->results.count; i++)
        if (plan->results[i].buffer == buffer)
            count++;
    return count;
}

/* Whether the copy does nothing but turn the whole planes of one image into channels-last. */
static bool interleaves_planes(const Step *copy, const ImageShape *image) {
    const View *out = &copy->out.view;
    return shape_equal(&out->shape, &(Shape){4, {1, image->channels, image->height, image->width}}) &&
           layout_is_packed(out, &ORDER_CHANNELS_LAST) && shape_equal(&copy->in[0].view.shape, &out->shape) &&
           layout_is_packed(&copy->in[0].view, &ORDER_ROW_MAJOR);
}

static bool convolves_planes(const Isa *isa, const Plan *plan, const Step *copy, const Step *layer) {
    const ConvShape *shape = &layer->conv;
    return layer->is_layer && layer->images == 1 && layer->in[AFFINE_X].buffer == copy->out.buffer &&
           reader_count(plan, copy->out.buffer) == 1 && interleaves_planes(copy, &shape->in) &&
           shape_count(&copy->out.view.shape) == shape_count(&layer->in[AFFINE_X].view.shape) &&
           conv_planar_takes(shape) &&
           conv_choose_method(isa, shape, WINOGRAD_MAX_TILE, PRODUCTS_FP32) == &conv_gemm &&
           shape->out.height * shape->out.width >= WORTHWHILE_CELLS;
}

InputRoute host_input_route(const Isa *isa, const Plan *plan) {
    const Step *first = plan->steps;
    if (plan->step_count == 0 || first->op.primitive != PRIMITIVE_COPY)
        return INPUTS_COPIED;
    int buffer = first->in[0].buffer;
    if (buffer == NO_BUFFER || plan->buffers[buffer].bytes < WORTHWHILE_BYTES ||
        reader_count(plan, buffer) > 1)
        return INPUTS_COPIED;
    if (isa && plan->step_count > 1 && convolves_planes(isa, plan, first, first + 1))
        return INPUT_CONVOLVED;
    return INPUT_TRANSPOSED;
}

const void *host_first_operand(const HostGroup *group, int64_t position) {
    const Plan *plan = group->plan;
    const Operand *operand = &plan->steps[0].in[0];
    int input = 0;
    while (plan->inputs[input].buffer != operand->buffer)
        input++;
    return (const char *)group->slots[position].input + record_input_offset(plan->graph, input) +
           operand->start * element_bytes(operand->view.element);
}

/* A transposition reads in an order that the processor cannot foresee, and the record is seldom in cache. */
static void prefetch(const char *from, int64_t bytes) {
    enum { LINE_BYTES = 64, MOST_BYTES = 128 << 10 };
    for (int64_t offset = 0; offset < min_i64(bytes, MOST_BYTES); offset += LINE_BYTES)
        __builtin_prefetch(from + offset, 0, 2);
}

static void copy_from_record(const HostGroup *group, int64_t position) {
    const Step *step = &group->plan->steps[0];
    View out = host_view(group, &step->out, position);
    View in = step->in[0].view;
    in.data = (void *)host_first_operand(group, position);
    prefetch(in.data, shape_count(&in.shape) * element_bytes(in.element));
    if (!strided_copy(&out, &in))
        plain_copy(&out, &in);
}

void host_load_inputs(const HostGroup *group, InputRoute route) {
    const Plan *plan = group->plan;
    for (int i = 0; i < plan->graph->inputs.count; i++) {
        int64_t offset = record_input_offset(plan->graph, i);
        const Operand *input = &plan->inputs[i];
        bool is_read_in_place = route != INPUTS_COPIED && input->buffer == plan->steps[0].in[0].buffer;
        for (int64_t position = 0; position < group->count; position++) {
            if (!is_read_in_place)
                memcpy(host_address(group, input, position),
                       (const char *)group->slots[position].input + offset,
                       (size_t)plan->buffers[input->buffer].bytes);
            else if (route == INPUT_TRANSPOSED)
                copy_from_record(group, position);
        }
    }
}
