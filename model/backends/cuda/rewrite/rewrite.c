#include "model/backends/cuda/rewrite/rewrite.h"

#include "base/integers.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void *copy_of(const void *items, int count, size_t item_bytes) {
    void *copy = calloc((size_t)count + 1, item_bytes);
    if (copy && items)
        memcpy(copy, items, (size_t)count * item_bytes);
    return copy;
}

static Rewrite *create(const Plan *plan, const Fused *fused) {
    Rewrite *rewrite = calloc(1, sizeof *rewrite);
    if (!rewrite)
        return NULL;
    rewrite->plan = *plan;
    rewrite->plan.steps = copy_of(plan->steps, plan->step_count, sizeof(Step));
    rewrite->plan.buffers = copy_of(plan->buffers, plan->buffer_count, sizeof(Buffer));
    rewrite->fused = copy_of(fused, plan->step_count, sizeof(Fused));
    rewrite->uses = copy_of(NULL, plan->buffer_count, sizeof(BufferUse));
    rewrite->arrays = copy_of(NULL, plan->step_count, sizeof(float *));
    if (!rewrite->plan.steps || !rewrite->plan.buffers || !rewrite->fused || !rewrite->uses ||
        !rewrite->arrays) {
        rewrite_destroy(rewrite);
        return NULL;
    }
    rewrite_count_uses(rewrite);
    return rewrite;
}

Rewrite *rewrite_create(const Plan *plan) {
    return create(plan, NULL);
}

Rewrite *rewrite_copy(const Rewrite *original) {
    return create(&original->plan, original->fused);
}

void rewrite_destroy(Rewrite *rewrite) {
    if (!rewrite)
        return;
    for (int i = 0; rewrite->arrays && i < rewrite->plan.step_count; i++)
        free(rewrite->arrays[i]);
    free(rewrite->arrays);
    free(rewrite->uses);
    free(rewrite->fused);
    free(rewrite->plan.buffers);
    free(rewrite->plan.steps);
    free(rewrite);
}

const Operand *rewrite_inputs(const Rewrite *rewrite, int step, int *count) {
    const Fused *fused = &rewrite->fused[step];
    if (fused->kind == FUSED_NOT || fused->kind == FUSED_EMPTY) {
        *count = rewrite->plan.steps[step].in_count;
        return rewrite->plan.steps[step].in;
    }
    *count = FUSED_OPERANDS - 1;
    return fused->operands + 1;
}

static void count_write(Rewrite *rewrite, int buffer, int step) {
    if (buffer == NO_BUFFER)
        return;
    rewrite->uses[buffer].writes++;
    rewrite->uses[buffer].writer = step;
}

static void count_step(Rewrite *rewrite, int step) {
    const Fused *fused = &rewrite->fused[step];
    if (fused->kind == FUSED_EMPTY)
        return;
    count_write(rewrite, rewrite->plan.steps[step].out.buffer, step);
    if (fused->kind == FUSED_NORM)
        count_write(rewrite, fused->sum.buffer, step);

    int count = 0;
    const Operand *inputs = rewrite_inputs(rewrite, step, &count);
    for (int i = 0; i < count; i++)
        if (inputs[i].buffer != NO_BUFFER) {
            rewrite->uses[inputs[i].buffer].reads++;
            rewrite->uses[inputs[i].buffer].reader = step;
        }
}

void rewrite_count_uses(Rewrite *rewrite) {
    const Plan *plan = &rewrite->plan;
    for (int i = 0; i < plan->buffer_count; i++)
        rewrite->uses[i] = (BufferUse){.reader = NO_STEP, .writer = NO_STEP};
    for (int i = 0; i < plan->step_count; i++)
        count_step(rewrite, i);
    for (int i = 0; i < plan->graph->results.count; i++)
        if (plan->results[i].buffer != NO_BUFFER)
            rewrite->uses[plan->results[i].buffer].reads++;
}

/* First steps stay, which keeps the buffers in their order: no step has moved earlier than the first
 * of the buffer that it writes. Inputs, which no step writes, come first. */
bool rewrite_place_buffers(Rewrite *rewrite, Error *error) {
    Plan *plan = &rewrite->plan;
    for (int i = 0; i < plan->buffer_count; i++) {
        Buffer *buffer = &plan->buffers[i];
        const BufferUse *use = &rewrite->uses[i];
        if (i >= plan->graph->inputs.count && use->writes == 0 && use->reads == 0)
            buffer->bytes = 0;
        if (buffer->last_step != INT_MAX)
            buffer->last_step = (int)max_i64(buffer->first_step, max_i64(use->reader, use->writer));
    }
    return arena_place_buffers(plan->buffers, plan->buffer_count, &plan->arena_bytes, error);
}
