/* Chooses which buffers are FP16. */
#include "model/backends/cuda/program/assembly.h"

#include <string.h>

/* What is done with a buffer. */
enum { FEEDS_HALF_LAYER = 1, FEEDS_OTHER_STEP = 2, IS_ACTIVATION = 4, MUST_BE_EXACT = 8 };

static unsigned use_of_output(const Step *step) {
    if (step->is_layer || step->op.primitive == PRIMITIVE_AFFINE)
        return IS_ACTIVATION;
    return step->op.primitive == PRIMITIVE_COPY ? 0 : MUST_BE_EXACT;
}

static unsigned use_of_input(const ProgramOptions *options, const Step *step, int input) {
    bool reads_halves =
        layer_storage(options, step) == STORAGE_F16 && step->conv.in.channels % (CUDA_CHUNK_BYTES / 2) == 0;
    if (reads_halves && input == AFFINE_X)
        return FEEDS_HALF_LAYER;
    return step->op.primitive == PRIMITIVE_MAP ? MUST_BE_EXACT : FEEDS_OTHER_STEP;
}

static void note_uses(Assembly *assembly, int index) {
    const Step *step = &assembly->plan->steps[index];
    const Fused *fused = &assembly->rewrite->fused[index];
    unsigned *uses = assembly->uses;
    if (fused->kind == FUSED_EMPTY)
        return;
    uses[step->out.buffer] |= fused->kind == FUSED_NOT ? use_of_output(step) : IS_ACTIVATION;
    if (fused->kind == FUSED_NORM && fused->sum.buffer != NO_BUFFER)
        uses[fused->sum.buffer] |= IS_ACTIVATION;

    int count = 0;
    const Operand *inputs = rewrite_inputs(assembly->rewrite, index, &count);
    for (int i = 0; i < count; i++) {
        int buffer = inputs[i].buffer;
        if (buffer == NO_BUFFER)
            continue;
        assembly->readers[buffer]++;
        if (fused->kind == FUSED_NOT)
            uses[buffer] |= use_of_input(&assembly->program->options, step, i);
        else
            uses[buffer] |= fused->prefers_half[1 + i] ? FEEDS_HALF_LAYER : FEEDS_OTHER_STEP;
    }
}

/* A buffer is FP16 only where an FP16 layer or attention can read it as it stands. Inputs, results and what
 * may be compared or cast keep every bit. */
void choose_storages(Assembly *assembly) {
    const Plan *plan = assembly->plan;
    unsigned *uses = assembly->uses;
    memset(uses, 0, (size_t)plan->buffer_count * sizeof *uses);
    memset(assembly->readers, 0, (size_t)plan->buffer_count * sizeof *assembly->readers);
    for (int i = 0; i < plan->step_count; i++)
        note_uses(assembly, i);
    for (int i = 0; i < plan->graph->inputs.count; i++)
        uses[plan->inputs[i].buffer] |= MUST_BE_EXACT;
    for (int i = 0; i < plan->graph->results.count; i++)
        if (plan->results[i].buffer != NO_BUFFER) {
            uses[plan->results[i].buffer] |= MUST_BE_EXACT;
            assembly->readers[plan->results[i].buffer]++;
        }

    for (int i = 0; i < plan->buffer_count; i++) {
        unsigned use = uses[i];
        if (use & IS_ACTIVATION) /* other steps may read those rounded */
            use &= ~(unsigned)(IS_ACTIVATION | FEEDS_OTHER_STEP);
        assembly->storages[i] = use == FEEDS_HALF_LAYER ? STORAGE_F16 : STORAGE_F32;
    }
}
