#include "model/load/gpu_selection.h"

#include "base/integers.h"
#include "model/check/gpu_probing.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    const Backend *backend;
    Precision precision;
} Candidate;

/* The likeliest winner is last, where it need not restart. */
static const Candidate candidates[] = {{&backend_cuda, PRECISION_FP32},
                                       {&backend_cudnn, PRECISION_FP32},
                                       {&backend_cudnn, PRECISION_FP16},
                                       {&backend_cuda, PRECISION_FP16}};

typedef struct {
    const Candidate *candidate;
    Timing timing;
    bool has_failed;
} Contender;

typedef struct {
    const Model *model;
    const ModelOptions *options;
    ExperimentMode experiments;
    GpuProbing *probing;
    GpuChoice *choice;
    Contender contenders[COUNT_OF(candidates)];
    int contender_count;
    bool blames_cuda; /* `choice->step_down` is a failure of our own kernels */
} Selection;

static bool has_convolutions(const Plan *plan) {
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].is_layer && plan->steps[i].op.primitive == PRIMITIVE_CONV)
            return true;
    return false;
}

static bool has_half_layers(const Plan *plan) {
    for (int i = 0; i < plan->step_count; i++)
        if (step_suits_fp16(&plan->steps[i]))
            return true;
    return false;
}

static bool has_cudnn(Gpu *gpu) {
    Error ignored;
    LibraryReport report;
    Context *context = gpu_acquire(gpu, &ignored);
    if (!context)
        return false;
    context_examine_library(context, LIBRARY_CUDNN, &report);
    gpu_release(gpu);
    return report.finding.code != FINDING_LIBRARY_MISSING;
}

/* What the user did not name is left out if it would run the same kernels as another. */
static bool is_worth_trying(const Selection *selection, const Candidate *candidate) {
    const ModelOptions *options = selection->options;
    const Plan *plan = selection->model->plan;
    if (options->precision != PRECISION_AUTO && candidate->precision != options->precision)
        return false;
    if (options->precision == PRECISION_AUTO && candidate->precision == PRECISION_FP16 &&
        !has_half_layers(plan))
        return false;

    if (options->backend)
        return candidate->backend == options->backend;
    if (candidate->backend == &backend_cuda)
        return true;
    /* cuDNN may choose Winograd, which a quantised graph rules out. */
    if (!has_convolutions(plan) || plan->graph->is_quantised)
        return false;
    return has_cudnn(options->gpu);
}

/* Does nothing if it is the one that runs. */
static bool start_candidate(Selection *selection, const Candidate *candidate, Error *error) {
    Engine *engine = &selection->choice->engine;
    if (engine->state && engine->backend == candidate->backend &&
        engine->setup.precision == candidate->precision)
        return true;

    const Model *model = selection->model;
    const Roles *roles = &model->roles;
    BackendSetup setup = {
        .graph = model->graph,
        .plan = model->plan,
        .max_batch = selection->options->max_gpu_batch,
        .gpu = selection->options->gpu,
        .precision = candidate->precision,
        .experiments = selection->experiments,
        .usual_results = roles_default_results(roles, model->graph),
        .policy = {roles->policy.result, roles->policy.kind == POLICY_PROBABILITIES,
                   roles->policy.branches.count, roles->policy.branches.sizes},
    };
    engine_stop(engine); /* one copy of the weights at a time */
    return engine_start(engine, candidate->backend, &setup, error);
}

static void drop_contender(Selection *selection, Contender *contender, Error *why) {
    const Candidate *candidate = contender->candidate;
    contender->has_failed = true;
    engine_stop(&selection->choice->engine);

    /* The first failure of our own kernels says more than any of cuDNN's. */
    if (selection->blames_cuda)
        return;
    error_prefix(why, "%s in %s failed: ", candidate->backend->name, precision_name(candidate->precision));
    selection->choice->step_down = *why;
    selection->blames_cuda = candidate->backend == &backend_cuda;
}

static bool time_contender(Selection *selection, Contender *contender, Error *error) {
    if (!start_candidate(selection, contender->candidate, error))
        return false;
    return gpu_probing_time(selection->probing, &selection->choice->engine, &contender->timing, error);
}

static bool check_bucket(void *data, int64_t positions, Error *error) {
    Selection *selection = data;
    GpuChoice *choice = selection->choice;
    double worst = 0;
    if (!gpu_probing_check_bucket(selection->probing, &choice->engine, positions, &worst, error))
        return false;
    choice->check_error = fmax(choice->check_error, worst);
    return true;
}

static bool check_standard_kernels(Selection *selection, const Contender *contender, Error *error) {
    GpuChoice *choice = selection->choice;
    if (!start_candidate(selection, contender->candidate, error))
        return false;
    return gpu_probing_check(selection->probing, &choice->engine, &choice->check_error, error);
}

/* If the experiments break the engine, it starts again without them. */
static bool check_contender(Selection *selection, const Contender *contender, Error *error) {
    GpuChoice *choice = selection->choice;
    if (!check_standard_kernels(selection, contender, error))
        return false;
    if (selection->experiments == EXPERIMENTS_OFF)
        return true;

    Error setback;
    bool survives =
        cuda_choose_kernels(&choice->engine, (BucketCheck){check_bucket, selection}, &setback, error);
    if (!survives) {
        setback = *error;
        error_prefix(&setback, "the experimental kernels failed: ");
    }
    if (choice->step_down.code == ERROR_NONE)
        choice->step_down = setback;
    if (survives)
        return true;

    selection->experiments = EXPERIMENTS_OFF;
    engine_stop(&choice->engine);
    return check_standard_kernels(selection, contender, error);
}

static Contender *fastest_left(Selection *selection) {
    Contender *best = NULL;
    for (int i = 0; i < selection->contender_count; i++) {
        Contender *contender = &selection->contenders[i];
        if (contender->has_failed)
            continue;
        if (!best || timing_is_faster(&contender->timing, &best->timing))
            best = contender;
    }
    return best;
}

/* The whole check is slow, so only the one that is about to serve takes it. */
static bool choose(Selection *selection, Error *error) {
    for (int i = 0; i < COUNT_OF(candidates); i++)
        if (is_worth_trying(selection, &candidates[i]))
            selection->contenders[selection->contender_count++] = (Contender){.candidate = &candidates[i]};

    if (selection->contender_count > 1)
        for (int i = 0; i < selection->contender_count; i++)
            if (!time_contender(selection, &selection->contenders[i], error))
                drop_contender(selection, &selection->contenders[i], error);

    for (Contender *best = fastest_left(selection); best; best = fastest_left(selection)) {
        if (check_contender(selection, best, error))
            return true;
        drop_contender(selection, best, error);
    }
    *error = selection->choice->step_down;
    return false;
}

static bool choose_while_acquired(Selection *selection, Error *error) {
    Gpu *gpu = selection->options->gpu;
    if (!gpu_acquire(gpu, error))
        return false;
    bool ok = choose(selection, error);
    gpu_release(gpu);
    return ok;
}

bool gpu_selection_choose(const Model *model, const ModelOptions *options, const Probes *baseline,
                          GpuChoice *choice, Error *error) {
    *choice = (GpuChoice){0};
    Selection selection = {
        .model = model, .options = options, .experiments = options->experiments, .choice = choice};
    selection.probing = gpu_probing_create(model, baseline);
    if (!selection.probing)
        return error_no_memory(error);
    bool ok = choose_while_acquired(&selection, error);
    gpu_probing_destroy(selection.probing);

    if (ok)
        cuda_report_kernels(&choice->engine, &choice->kernels);
    if (ok && choice->engine.memory.is_short)
        error_format(&choice->step_down, ERROR_NO_MEMORY,
                     "GPU memory holds batches of %" PRId64 ", not %" PRId64
                     "; free some, or raise --gpu-memory-mb, and reload",
                     choice->engine.memory.max_batch, options->max_gpu_batch);
    return ok;
}
