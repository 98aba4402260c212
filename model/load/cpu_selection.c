#include "model/load/cpu_selection.h"

#include "base/integers.h"
#include "model/check/agreement.h"
#include "model/check/expected.h"
#include "model/check/played_probes.h"
#include "model/graph/passes.h"
#include "model/load/cpu_narrowing.h"

#include <math.h>
#include <stdlib.h>

/* For a network that magnifies rounding: how many times its sensitivity is allowed, and at most what. */
static const double sensitivity_margin = 2;
static const double loosest_tolerance = 0.05;

/* In order of preference. Probes are only a sample, so a method that has a more exact one behind
 * it must pass with room to spare. */
static const struct {
    const Backend *backend;
    int max_tile;
    double share_of_tolerance;
} candidates[] = {
    {&backend_cpu, 6, 0.3}, {&backend_cpu, 4, 0.3}, {&backend_cpu, 2, 0.3},
    {&backend_cpu, 0, 1},   {&backend_blas, 0, 1},
};

static bool measure(const Model *model, const Probes *expected, Differences *differences, Error *error) {
    int64_t count = probes_affordable_batch(model->graph);
    Probes got;
    bool ok = probes_create(&got, model->graph, &model->roles, count, DISTINCT_PROBES, ALL_RESULTS, error);
    if (ok)
        ok = probes_write_for_model(&got, model, DISTINCT_PROBES, error);
    if (ok)
        ok = agreement_of_engine(model, &model->engine, expected, &got, differences, error);
    probes_clear(&got);
    return ok;
}

static const char *first_result_name(const Graph *graph, uint64_t results) {
    return graph->results.items[__builtin_ctzll(results)].name;
}

/* Sets `model->check_error`. */
static bool try_backend(Model *model, const Backend *backend, const BackendSetup *setup, Differences allowed,
                        const Probes *expected, Error *error) {
    if (!engine_start(&model->engine, backend, setup, error))
        return false;
    Differences found = {0};
    if (!measure(model, expected, &found, error))
        return false;

    model->check_error = found.worst;
    if (!(found.worst <= allowed.worst))
        return error_set(error, ERROR_BACKEND,
                         "the %s backend is off by %.2g on probe positions, and %g is allowed", backend->name,
                         found.worst, allowed.worst);
    uint64_t wrong = found.integers & ~allowed.integers;
    if (wrong != 0)
        return error_set(error, ERROR_BACKEND, "the %s backend gets \"%s\" wrong on probe positions",
                         backend->name, first_result_name(model->graph, wrong));
    return true;
}

static bool try_candidates(Model *model, const Backend *named, BackendSetup setup, const Probes *expected,
                           Error *error) {
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        const Backend *backend = candidates[i].backend;
        Differences allowed = {.worst =
                                   agreement_tolerance(PRECISION_FP32) * candidates[i].share_of_tolerance};
        if (named && backend != named)
            continue;
        /* Winograd serves only where it has been seen to be exact enough. */
        if (candidates[i].max_tile > 0 && !model->is_checked)
            continue;
        setup.max_tile = candidates[i].max_tile;
        if (try_backend(model, backend, &setup, allowed, expected, error))
            return true;

        if (setup.max_tile)
            error_prefix(error, "with Winograd tiles up to %dx%d, ", setup.max_tile, setup.max_tile);
        engine_stop(&model->engine);
        free(model->fallback_reason);
        model->fallback_reason = text_copy(error->message);
    }
    return false;
}

static void note_allowance(Model *model, const Differences *allowed, double sensitivity) {
    free(model->fallback_reason);
    model->fallback_reason = text_copy("the network magnifies rounding errors");
    if (allowed->worst > agreement_tolerance(PRECISION_FP32))
        notes_add(&model->notes,
                  "checked it against the baseline only within %.2g, since rounding alone moves its results "
                  "by %.2g",
                  allowed->worst, sensitivity);
    if (allowed->integers != 0)
        notes_add(&model->notes,
                  "could not check \"%s\" against the baseline, since rounding alone changes it",
                  first_result_name(model->graph, allowed->integers));
}

/* In some networks the last bit of a sum decides an ArgMax or a step of quantisation, so that no two
 * correct backends agree. Without that excuse, `error` is left as it is. */
static bool try_with_sensitivity(Model *model, const Backend *named, const BackendSetup *setup,
                                 const Probes *expected, Error *error) {
    if (!(model->check_error <= loosest_tolerance))
        return false;
    Differences sensitivity;
    if (!expected_sensitivity(model, setup->pool, &sensitivity, error))
        return false;

    double usual = agreement_tolerance(PRECISION_FP32);
    Differences allowed = sensitivity;
    allowed.worst = fmin(fmax(sensitivity_margin * sensitivity.worst, usual), loosest_tolerance);
    if (allowed.worst == usual && allowed.integers == 0)
        return false;

    if (!try_backend(model, named ? named : &backend_cpu, setup, allowed, expected, error)) {
        engine_stop(&model->engine);
        return false;
    }
    note_allowance(model, &allowed, sensitivity.worst);
    return true;
}

/* The CPU backend that the options ask for, or NULL for any. */
static const Backend *named_backend(const ModelOptions *options) {
    if (options->backend && !backend_is_gpu(options->backend))
        return options->backend;
    return options->fallback == &backend_blas ? &backend_blas : NULL;
}

static bool compile_and_check(Model *model, const ModelOptions *options, BackendSetup *setup,
                              const Probes *expected, Error *error) {
    if (!passes_run(model->graph, error))
        return false;
    model->plan = plan_create(model->graph, error);
    if (!model->plan)
        return false;
    setup->plan = model->plan;

    const Backend *named = named_backend(options);
    if (try_candidates(model, named, *setup, expected, error))
        return narrowing_try(model, options, error);
    if (try_with_sensitivity(model, named, setup, expected, error))
        return true;
    error_append(error, "; try --backend reference");
    return false;
}

bool selection_start_engine(Model *model, const ModelOptions *options, Error *error) {
    model->precision = options->precision;
    BackendSetup setup = {
        .graph = model->graph, .pool = options->pool, .isa = options->isa, .max_batch = options->max_batch};
    if (options->backend == &backend_reference)
        return engine_start(&model->engine, &backend_reference, &setup, error);

    /* The passes rewrite the graph and its weights in place, so the baseline goes first. */
    Probes expected;
    bool ok = expected_create(model, options->pool, &expected, error);
    if (ok)
        ok = compile_and_check(model, options, &setup, &expected, error);
    probes_clear(&expected);
    return ok;
}
