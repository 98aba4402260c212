/* Assembles the plan once with the standard kernels, and once for each set of experiments that all have
 * a use in it. The variants share their constants, and one arena. */
#include "base/integers.h"
#include "model/backends/cuda/program/assembly.h"

#include <string.h>

/* An experiment has at most one of these. */
typedef struct {
    /* Takes several steps at once, from the current one. It returns how many, or 0 having added nothing.
     * The arena is laid out for the single steps, so its last step's output may overlap an input that an
     * earlier step was the last to read. */
    int (*take_steps)(Assembly *assembly);
    /* Changes the plan first. See rewrite.h. */
    bool (*rewrite)(Rewrite *rewrite);
    bool needs_fp16;
} Method;

static const Method methods[EXPERIMENT_COUNT] = {
    [EXPERIMENT_tower] = {.take_steps = assemble_tower},
    [EXPERIMENT_attention] = {.rewrite = rewrite_attention, .needs_fp16 = true},
    [EXPERIMENT_norm] = {.rewrite = rewrite_norms},
};

/* A quantised graph keeps its own order of arithmetic. */
static ExperimentSet offered_experiments(const ProgramOptions *options) {
    ExperimentSet set = 0;
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++) {
        const Method *method = &methods[experiment];
        if ((method->take_steps || method->rewrite) &&
            (options->precision == PRECISION_FP16 || !method->needs_fp16))
            set |= experiment_bit(experiment);
    }
    return options->plan->graph->is_quantised ? 0 : set & options->experiments;
}

size_t most_variants(const ProgramOptions *options) {
    return (size_t)1 << __builtin_popcount((unsigned)offered_experiments(options));
}

static int assemble_fusion(Assembly *assembly) {
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++) {
        if (!methods[experiment].take_steps || !(assembly->variant & experiment_bit(experiment)))
            continue;
        int taken = methods[experiment].take_steps(assembly);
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
    if (assembly->rewrite->fused[assembly->step].kind != FUSED_NOT) {
        assemble_fused(assembly, &assembly->rewrite->fused[assembly->step]);
        return 1;
    }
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

/* Returns whether every experiment in it had a use. If not, it leaves no launches. */
static bool assemble_variant(Assembly *assembly, ExperimentSet variant, ExperimentSet rewritten,
                             const Rewrite *rewrite) {
    Program *program = assembly->program;
    assembly->rewrite = rewrite;
    assembly->plan = &rewrite->plan;
    assembly->variant = variant;
    assembly->matched = rewritten;
    memset(assembly->moved, 0, (size_t)assembly->plan->buffer_count * sizeof *assembly->moved);
    choose_storages(assembly);

    int first_launch = program->launch_count;
    int first_shape = assembly->shape_count;
    assembly->step = 0;
    while (assembly->step < assembly->plan->step_count) {
        int taken = assemble_step(assembly);
        assembly->step += taken;
    }
    if (assembly->matched != variant) {
        program->launch_count = first_launch;
        assembly->shape_count = first_shape;
        return false;
    }

    assembly->step = -1;
    if (variant == 0)
        assemble_transfers(assembly);
    assemble_results(assembly);
    program->arena_bytes = max_i64(program->arena_bytes, assembly->plan->arena_bytes);
    return true;
}

/* Tuning adds one experiment at a time, and an experiment that has no use alone has none beside others. */
static bool has_smaller_variants(const Program *program, ExperimentSet variant) {
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++) {
        ExperimentSet smaller = variant & ~experiment_bit(experiment);
        if (smaller != variant && !program->has_variant[smaller])
            return false;
    }
    return true;
}

static ExperimentSet rewriting_experiments(ExperimentSet variant) {
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++)
        if (!methods[experiment].rewrite)
            variant &= ~experiment_bit(experiment);
    return variant;
}

/* It starts from the rewrite that lacks only the set's last experiment, and so shares that one's weights. */
static bool make_rewrite(Rewrite **rewrites, ExperimentSet set, Error *error) {
    Experiment last = EXPERIMENT_COUNT - 1;
    while (!(set & experiment_bit(last)))
        last--;
    rewrites[set] = rewrite_copy(rewrites[set & ~experiment_bit(last)]);
    if (!rewrites[set])
        return error_no_memory(error);
    if (!methods[last].rewrite(rewrites[set]))
        return error_no_memory(error);
    return rewrite_place_buffers(rewrites[set], error);
}

static bool assemble_with_rewrites(Assembly *assembly, Rewrite **rewrites, Error *error) {
    Program *program = assembly->program;
    rewrites[0] = rewrite_create(program->options.plan);
    if (!rewrites[0])
        return error_no_memory(error);

    ExperimentSet offered = offered_experiments(&program->options);
    for (ExperimentSet variant = 0; variant < VARIANT_COUNT; variant++) {
        if ((variant & offered) != variant || !has_smaller_variants(program, variant))
            continue;
        ExperimentSet rewritten = rewriting_experiments(variant);
        if (!rewrites[rewritten] && !make_rewrite(rewrites, rewritten, error))
            return false;
        if (rewritten == 0 || rewrites[rewritten]->changes > 0)
            program->has_variant[variant] =
                assemble_variant(assembly, variant, rewritten, rewrites[rewritten]);
    }
    return true;
}

bool assemble_variants(Assembly *assembly, Error *error) {
    Rewrite *rewrites[VARIANT_COUNT] = {NULL};
    bool ok = assemble_with_rewrites(assembly, rewrites, error);
    for (int i = 0; i < VARIANT_COUNT; i++)
        rewrite_destroy(rewrites[i]);
    return ok;
}
