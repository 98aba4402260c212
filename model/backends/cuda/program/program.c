#include "model/backends/cuda/program/program.h"

#include "base/integers.h"
#include "model/backends/cuda/program/assembly.h"
#include "model/plan/layout.h"

#include <stdlib.h>
#include <string.h>

/* A layer may be a padding, our product, and for each library its product and two epilogues. */
enum { MAX_LAUNCHES_PER_STEP = 2 + 3 * LIBRARY_COUNT };

/* An experiment's way to take several steps at once, from the current one. It returns how many, or 0
 * having added nothing. The arena is laid out for the single steps, so its last step's output may
 * overlap an input that an earlier step was the last to read. */
typedef int (*Fusion)(Assembly *assembly);

static const Fusion fusions[EXPERIMENT_COUNT] = {
    [EXPERIMENT_epilogue] = NULL, [EXPERIMENT_tower] = assemble_tower};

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

static void note_uses(Assembly *assembly, const Step *step, unsigned *uses) {
    uses[step->out.buffer] |= use_of_output(step);
    for (int i = 0; i < step->in_count; i++) {
        int buffer = step->in[i].buffer;
        if (buffer == NO_BUFFER)
            continue;
        assembly->readers[buffer]++;
        uses[buffer] |= use_of_input(&assembly->program->options, step, i);
    }
}

/* A buffer is FP16 only where an FP16 layer can read it as it stands. Inputs, results and what
 * may be compared or cast keep every bit. */
static void choose_storages(Assembly *assembly, unsigned *uses) {
    const Plan *plan = assembly->plan;
    for (int i = 0; i < plan->step_count; i++)
        note_uses(assembly, &plan->steps[i], uses);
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

static int assemble_fusion(Assembly *assembly) {
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++) {
        if (!fusions[experiment] || !(assembly->variant & experiment_bit(experiment)))
            continue;
        int taken = fusions[experiment](assembly);
        if (taken > 0) {
            assembly->matched |= experiment_bit(experiment);
            return taken;
        }
    }
    return 0;
}

/* Returns how many steps from the current one it took. */
static int assemble_step(Assembly *assembly) {
    const Step *step = &assembly->plan->steps[assembly->step];
    assembly->needed_by = step->needed_by;
    int fused = assemble_fusion(assembly);
    if (fused == 0)
        fused = assemble_squeeze_excite(assembly);
    if (fused > 0)
        return fused;
    if (shape_count(&step->out.view.shape) == 0)
        return 1;

    if (step->is_layer && step->conv.groups == 1)
        assemble_layer(assembly, step);
    else
        assemble_strided(assembly, step);
    return 1;
}

static void assemble_variant(Assembly *assembly, ExperimentSet variant, unsigned *uses) {
    Program *program = assembly->program;
    size_t buffers = (size_t)assembly->plan->buffer_count;
    memset(uses, 0, buffers * sizeof *uses);
    memset(assembly->readers, 0, buffers * sizeof *assembly->readers);
    memset(assembly->moved, 0, buffers * sizeof *assembly->moved);
    assembly->variant = variant;
    assembly->matched = 0;
    choose_storages(assembly, uses);

    int first_launch = program->launch_count;
    int first_shape = assembly->shape_count;
    assembly->step = 0;
    while (assembly->step < assembly->plan->step_count) {
        int taken = assemble_step(assembly);
        assembly->step += taken;
    }

    program->has_variant[variant] = assembly->matched == variant;
    if (!program->has_variant[variant]) {
        program->launch_count = first_launch;
        assembly->shape_count = first_shape;
    }
}

/* The experiments that may make a variant. */
static ExperimentSet fusing_experiments(const ProgramOptions *options) {
    ExperimentSet set = 0;
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++)
        if (fusions[experiment])
            set |= experiment_bit(experiment);
    return set & options->experiments;
}

static size_t most_variants(const ProgramOptions *options) {
    return (size_t)1 << __builtin_popcount((unsigned)fusing_experiments(options));
}

static void assemble_variants(Assembly *assembly, unsigned *uses) {
    ExperimentSet offered = fusing_experiments(&assembly->program->options);
    for (ExperimentSet variant = 0; variant < VARIANT_COUNT; variant++)
        if ((variant & offered) == variant)
            assemble_variant(assembly, variant, uses);
    assembly->variant = EVERY_VARIANT;
    assembly->step = -1;
}

/* A result that is not row-major is first copied so. */
static DevicePort port_of(Assembly *assembly, const Operand *operand, const Tensor *tensor) {
    DeviceTensor place = assembly_tensor(assembly, operand);
    if (tensor_count(tensor) > 0 && !layout_is_packed(&operand->view, &ORDER_ROW_MAJOR)) {
        DeviceTensor copy = {assembly_reserve(assembly, tensor_bytes(tensor)), (int32_t)tensor_count(tensor),
                             place.storage};
        assembly_elementwise(assembly, KERNEL_copy, (DeviceTensor[]){copy, place},
                             (View[]){tensor_view(tensor, &copy), operand_view(operand)}, 2);
        place = copy;
    }
    return (DevicePort){.data = place.data,
                        .position_stride = place.position_stride * (int32_t)storage_bytes(place.storage) / 4,
                        .words = (int32_t)(tensor_bytes(tensor) / 4),
                        .room = (int32_t)(record_room(tensor) / 4),
                        .is_float = place.storage == STORAGE_F32};
}

static uint64_t assemble_ports(Assembly *assembly, const Ports *ports, const Operand *operands) {
    void *table = NULL;
    uint64_t address =
        assembly_constant(assembly, NULL, FORM_PLAIN, ports->count * (int64_t)sizeof(DevicePort), &table);
    for (int i = 0; i < ports->count; i++) {
        assembly->needed_by = result_bit(i);
        DevicePort port = port_of(assembly, &operands[i], ports->items[i].tensor);
        if (table)
            ((DevicePort *)table)[i] = port;
    }
    return address;
}

static void assemble_transfers(Assembly *assembly) {
    Program *program = assembly->program;
    const Plan *plan = assembly->plan;
    const PolicyLayout *policy = &program->options.policy;
    program->unpack = (UnpackParams){.inputs = assemble_ports(assembly, &plan->graph->inputs, plan->inputs),
                                     .flags = assembly->flags,
                                     .seeds = assembly->seeds,
                                     .input_count = plan->graph->inputs.count};
    program->collect =
        (CollectParams){.results = assemble_ports(assembly, &plan->graph->results, plan->results),
                        .flags = assembly->flags,
                        .result_count = plan->graph->results.count,
                        .policy = policy->result,
                        .branch_count = policy->branch_count,
                        .holds_probabilities = policy->holds_probabilities};
    void *sizes = NULL;
    program->collect.branch_sizes =
        assembly_constant(assembly, NULL, FORM_PLAIN, 4 * (int64_t)(policy->branch_count + 1), &sizes);
    for (int i = 0; sizes && i < policy->branch_count; i++)
        ((int32_t *)sizes)[i] = (int32_t)policy->branch_sizes[i];
}

static void assemble(Assembly *assembly, unsigned *uses) {
    Program *program = assembly->program;
    program->constant_bytes = 0;
    program->working_bytes = 0;
    program->launch_count = 0;
    assembly->flags = assembly_reserve(assembly, sizeof(RedoFlag));
    assembly->seeds = assembly_reserve(assembly, sizeof(uint64_t));
    assembly->padded = assembly_reserve(assembly, program->padded_bytes);
    assembly->product = assembly_reserve(assembly, program->product_bytes);
    assembly->scratch = assembly_reserve(assembly, program->scratch_bytes);
    assembly->arena = assembly_reserve(assembly, assembly->plan->arena_bytes);

    assemble_variants(assembly, uses);
    assemble_transfers(assembly);
    if (!assembly->image) { /* the scratch was still of size 0 above */
        assembly_reserve(assembly, program->padded_bytes);
        assembly_reserve(assembly, program->product_bytes);
        assembly_reserve(assembly, program->scratch_bytes);
    }
}

bool program_place(Program *program, uint64_t constants, uint64_t working, char *image, Error *error) {
    const Plan *plan = program->options.plan;
    size_t buffers = (size_t)plan->buffer_count + 1;
    size_t most_constants =
        most_variants(&program->options) * (size_t)plan->step_count * OPERATION_MAX_OPERANDS +
        (size_t)plan->graph->results.count;
    Assembly assembly = {.program = program,
                         .plan = plan,
                         .constants = constants,
                         .working = working,
                         .storages = calloc(buffers, sizeof(Storage)),
                         .readers = calloc(buffers, sizeof(int)),
                         .moved = calloc(buffers, sizeof(uint64_t)),
                         .known = calloc(most_constants + 1, sizeof(KnownConstant))};
    assembly.image = image;
    unsigned *uses = calloc(buffers, sizeof *uses);
    bool ok = assembly.storages && assembly.readers && assembly.moved && assembly.known && uses;
    if (ok)
        assemble(&assembly, uses);

    free(assembly.storages);
    free(assembly.readers);
    free(assembly.moved);
    free(assembly.known);
    free(uses);
    if (!ok)
        return error_no_memory(error);
    return true;
}

Program *program_create(const ProgramOptions *options, Error *error) {
    const Plan *plan = options->plan;
    size_t most_launches = most_variants(options) * (size_t)plan->step_count * MAX_LAUNCHES_PER_STEP +
                           (size_t)plan->graph->results.count;
    Program *program = calloc(1, sizeof *program);
    Launch *launches = calloc(most_launches + 1, sizeof *launches);
    if (!program || !launches) {
        free(program);
        free(launches);
        (void)error_no_memory(error);
        return NULL;
    }

    program->options = *options;
    program->launches = launches;
    if (program_place(program, 0, 0, NULL, error))
        return program;
    program_destroy(program);
    return NULL;
}

void program_destroy(Program *program) {
    if (!program)
        return;
    free(program->launches);
    free(program);
}
