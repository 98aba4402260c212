#include "evaluator/placement.h"

#include "base/clock.h"
#include "base/integers.h"
#include "evaluator/placement_state.h"
#include "model/check/gpu_probing.h"
#include "model/load/loader.h"

#include <stdio.h>
#include <stdlib.h>

static void engine_destroy(GpuEngine *engine) {
    if (!engine)
        return;
    engine_stop(&engine->choice.engine);
    free(engine);
}

static GpuEngine *engine_create(Placement *placement, const Model *model, Error *error) {
    GpuEngine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        (void)error_no_memory(error);
        return NULL;
    }
    placement->engines_started++;
    engine->number = placement->engines_started;
    engine->others_bytes = gpu_allocated_bytes(placement->options.gpu);
    if (!gpu_selection_choose(model, &placement->options, &placement->baseline, &engine->choice, error)) {
        free(engine);
        return NULL;
    }
    if (engine->choice.step_down.code == ERROR_NONE)
        engine->choice.step_down = placement->mismatch;
    return engine;
}

static bool try_gpu(Placement *placement, const Model *model, Error *error) {
    GpuEngine *engine = engine_create(placement, model, error);
    pthread_mutex_lock(&placement->lock);
    placement->awaits_restart = false;
    if (engine) {
        placement->serving = engine;
        placement->has_news = true;
    } else {
        placement_leave_gpu(placement, error);
    }
    pthread_mutex_unlock(&placement->lock);
    return engine != NULL;
}

/* Returns whether none is left. */
static bool free_retired_engines(Placement *placement) {
    for (;;) {
        pthread_mutex_lock(&placement->lock);
        GpuEngine *engine = placement->retired;
        bool is_idle = engine && engine->flights == 0;
        if (is_idle)
            placement->retired = engine->next_retired;
        pthread_mutex_unlock(&placement->lock);
        if (!is_idle)
            return engine == NULL;
        engine_destroy(engine);
    }
}

static void placement_destroy(Placement *placement) {
    engine_destroy(placement->serving);
    free_retired_engines(placement);
    recheck_destroy(placement->recheck);
    probes_clear(&placement->baseline);
    pthread_mutex_destroy(&placement->cpu_lock);
    pthread_mutex_destroy(&placement->lock);
    free(placement);
}

static bool may_get_gpu(const ModelOptions *options) {
    if (options->backend)
        return backend_is_gpu(options->backend);
    if (!options->gpu)
        return false;
    FindingCode code = gpu_finding_code(options->gpu);
    return code == FINDING_OK || finding_may_pass(code);
}

static bool placement_create(Model *model, const ModelOptions *options, Error *error) {
    Placement *placement = calloc(1, sizeof *placement);
    if (!placement)
        return error_no_memory(error);
    model->placement = placement;
    model->destroy_placement = placement_destroy;
    placement->options = *options;
    pthread_mutex_init(&placement->lock, NULL);
    pthread_mutex_init(&placement->cpu_lock, NULL);

    placement->recheck = recheck_create(model, &placement->cpu_lock);
    if (!placement->recheck)
        return error_no_memory(error);
    if (!gpu_probing_baseline(model, &placement->baseline, error))
        return false;

    bool on_gpu = try_gpu(placement, model, error);
    placement->has_news = false;
    return on_gpu || !options->backend;
}

bool placement_start(Model *model, const ModelOptions *options, Error *error) {
    if (!may_get_gpu(options))
        return true;
    return placement_create(model, options, error);
}

Model *placement_load_model(const char *path, const ModelOptions *options, Sources *sources, Error *error) {
    /* The CPU's answers are what a GPU's are checked against. */
    ModelOptions for_cpu = *options;
    for_cpu.is_fast = options->is_fast && !may_get_gpu(options);
    Model *model = model_load(path, &for_cpu, sources, error);
    if (!model)
        return NULL;
    if (!placement_start(model, options, error)) {
        error_prefix(error, "%s: ", path);
        model_release(model);
        return NULL;
    }
    return model;
}

/* Needs the lock. Experimental kernels give way to the standard ones, FP16 that the user did not name to
 * FP32, and anything else to the CPU. */
static void step_down(Placement *placement, const RecheckVerdict *verdict) {
    const Engine *engine = &placement->serving->choice.engine;
    Error why;
    error_format(&why, ERROR_BACKEND,
                 "%s in %s was off by %.2g on a live position that the CPU computed again, and %g is allowed",
                 engine->backend->name, precision_name(engine->setup.precision), verdict->difference,
                 verdict->tolerance);
    if (!placement->serving->choice.kernels.is_standard) {
        error_prefix(&why, "with the experimental kernels, ");
        placement->options.experiments = EXPERIMENTS_OFF;
        placement->mismatch = why;
        placement->awaits_restart = true;
    } else if (engine->setup.precision == PRECISION_FP16 && placement->options.precision == PRECISION_AUTO) {
        placement->options.precision = PRECISION_FP32;
        placement->mismatch = why;
        placement->awaits_restart = true;
    } else if (engine->setup.precision == PRECISION_FP16) {
        error_append(&why, "; try --precision fp32");
    } else {
        error_append(&why, "; check `nvidia-smi -q -d ECC`, run scripts/gpu-check, and reload");
    }
    placement->serving->is_wrong = true;
    placement_leave_gpu(placement, &why);
}

static void recheck_live_position(Placement *placement) {
    RecheckVerdict verdict;
    if (!recheck_run(placement->recheck, &verdict))
        return;
    pthread_mutex_lock(&placement->lock);
    placement->rechecked_positions++;
    if (verdict.is_mismatch) {
        placement->mismatched_positions++;
        if (placement->serving && placement->serving->number == verdict.source.engine_number)
            step_down(placement, &verdict);
        /* Only now, so that no key of the new generation can get an answer from that engine. */
        gpu_note_mismatch(placement->options.gpu);
    }
    pthread_mutex_unlock(&placement->lock);
}

/* A version that loaded beside the one it replaces may have got a small batch. Once other models hold
 * less, a new engine starts beside the serving one, and takes over if its batch is larger. */
static void regrow_batch(Placement *placement, const Model *model, GpuEngine *serving) {
    const BackendMemory *memory = &serving->choice.engine.memory;
    int64_t own_bytes = memory->weight_bytes + memory->working_bytes;
    int64_t others_bytes = gpu_allocated_bytes(placement->options.gpu) - own_bytes;
    if (!memory->is_short || others_bytes >= serving->others_bytes)
        return;
    serving->others_bytes = others_bytes;

    Error ignored;
    GpuEngine *engine = engine_create(placement, model, &ignored);
    if (!engine)
        return;
    pthread_mutex_lock(&placement->lock);
    bool takes_over =
        placement->serving == serving && engine->choice.engine.memory.max_batch > memory->max_batch;
    if (takes_over) {
        placement_retire_engine(placement);
        placement->serving = engine;
    }
    pthread_mutex_unlock(&placement->lock);
    if (!takes_over)
        engine_destroy(engine);
}

/* Needs the lock. */
static bool retry_is_due(const Placement *placement) {
    if (placement->awaits_restart)
        return true;
    return !placement->options.backend && placement->failure.code == ERROR_NO_MEMORY &&
           clock_now_ns() >= placement->retry_ns;
}

void placement_maintain(Model *model) {
    Placement *placement = model->placement;
    if (!placement)
        return;
    recheck_live_position(placement);

    placement_lock(placement);
    GpuEngine *serving = placement->serving; /* only this thread frees engines */
    bool is_due = !serving && retry_is_due(placement);
    pthread_mutex_unlock(&placement->lock);
    if (serving)
        regrow_batch(placement, model, serving);
    if (!free_retired_engines(placement))
        return;

    if (is_due) {
        Error ignored;
        gpu_retry(placement->options.gpu);
        try_gpu(placement, model, &ignored);
    }
}

bool placement_is_on_gpu(const Model *model) {
    if (!model->placement)
        return false;
    placement_lock(model->placement);
    bool on_gpu = model->placement->serving != NULL;
    pthread_mutex_unlock(&model->placement->lock);
    return on_gpu;
}

/* The count is the GPU's and not the placement's, since reloading an unchanged file keeps its version,
 * and must not bring its wrong answers back. */
uint64_t placement_generation(const Placement *placement) {
    if (!placement)
        return 0;
    return 1 + gpu_mismatch_count(placement->options.gpu);
}

static void report_engine(const Engine *engine, double check_error, const char *reason,
                          PlacementReport *report) {
    report->backend = engine->backend->name;
    report->precision = engine_precision(engine);
    report->products = engine_products(engine);
    report->memory = engine->memory;
    report->check_error = check_error;
    snprintf(report->reason, sizeof report->reason, "%s", reason ? reason : "");
}

void placement_report(const Model *model, PlacementReport *report) {
    *report = (PlacementReport){0};
    Placement *placement = model->placement;
    if (!placement) {
        report_engine(&model->engine, model->check_error, model->fallback_reason, report);
        return;
    }

    placement_lock(placement);
    report->fallbacks = placement->fallbacks;
    report->redone_positions = placement->redone_positions;
    report->rechecked_positions = placement->rechecked_positions;
    report->mismatched_positions = placement->mismatched_positions;
    if (placement->serving) {
        const GpuChoice *choice = &placement->serving->choice;
        report->on_gpu = true;
        report->kernels = choice->kernels;
        report_engine(&choice->engine, choice->check_error, choice->step_down.message, report);
    } else {
        report_engine(&model->engine, model->check_error, placement->failure.message, report);
    }
    pthread_mutex_unlock(&placement->lock);
}

bool placement_take_news(Model *model) {
    if (!model->placement)
        return false;
    pthread_mutex_lock(&model->placement->lock);
    bool has_news = model->placement->has_news;
    model->placement->has_news = false;
    pthread_mutex_unlock(&model->placement->lock);
    return has_news;
}
