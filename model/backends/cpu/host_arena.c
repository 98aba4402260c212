#include "model/backends/cpu/host_arena.h"

#include <stdlib.h>
#include <string.h>

static bool overwrites_residual(const Plan *plan, const Conv *convs, int index) {
    const Step *step = &plan->steps[index];
    if (!step->is_layer || !convs[index].method->adds_in_place)
        return false;
    int residual = step->in[AFFINE_RESIDUAL].buffer;
    return residual != NO_BUFFER && residual != step->in[AFFINE_X].buffer &&
           plan->buffers[residual].last_step == index &&
           plan->buffers[residual].bytes == plan->buffers[step->out.buffer].bytes;
}

/* A buffer that takes another's place needs none of its own, and keeps that one live. */
static void merge_buffers(const Plan *plan, const Conv *convs, Buffer *merged, int *homes) {
    for (int i = 0; i < plan->buffer_count; i++)
        homes[i] = i;
    for (int i = 0; i < plan->step_count; i++) {
        if (!overwrites_residual(plan, convs, i))
            continue;
        int out = plan->steps[i].out.buffer;
        homes[out] = homes[plan->steps[i].in[AFFINE_RESIDUAL].buffer];
        merged[homes[out]].last_step = merged[out].last_step;
        merged[out].bytes = 0;
    }
}

static bool place_buffers(const Plan *from, const Conv *convs, Plan *to, int *homes, Error *error) {
    memcpy(to->buffers, from->buffers, (size_t)from->buffer_count * sizeof(Buffer));
    merge_buffers(from, convs, to->buffers, homes);
    if (!arena_place_buffers(to->buffers, to->buffer_count, &to->arena_bytes, error))
        return false;
    for (int i = 0; i < from->buffer_count; i++) {
        int64_t offset = to->buffers[homes[i]].offset;
        to->buffers[i] = from->buffers[i];
        to->buffers[i].offset = offset;
    }
    return true;
}

bool host_arena_lay_out(const Plan *from, const Conv *convs, Plan *to, Error *error) {
    *to = *from;
    to->buffers = calloc((size_t)from->buffer_count + 1, sizeof(Buffer));
    int *homes = calloc((size_t)from->buffer_count + 1, sizeof(int));
    bool ok = to->buffers && homes ? place_buffers(from, convs, to, homes, error) : error_no_memory(error);
    free(homes);
    return ok;
}
