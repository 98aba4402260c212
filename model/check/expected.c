#include "model/check/expected.h"

#include "base/integers.h"
#include "model/check/played_probes.h"

#include <math.h>

/* Several times what a long sum in FP32 loses. */
static const float rounding_noise = 8e-6F;

/* It has threads of its own: on the serving ones, a reload would hold up requests for seconds. */
static bool run_baseline(const Probes *probes, const Pool *serving, float noise, Error *error) {
    Pool *pool = pool_create((int)min_i64(pool_threads(serving), probes->count));
    if (!pool)
        return error_no_memory(error);

    BackendSetup setup = {.graph = probes->graph, .pool = pool, .max_batch = probes->count, .noise = noise};
    Engine engine;
    bool ok = engine_start(&engine, &backend_baseline, &setup, error);
    if (ok)
        ok = probes_run(probes, &engine, error);
    engine_stop(&engine);
    pool_destroy(pool);
    return ok;
}

static bool answer_probes(const Model *model, const Pool *serving, float noise, Probes *probes,
                          Error *error) {
    if (!probes_create(probes, model->graph, &model->roles, DISTINCT_PROBES, DISTINCT_PROBES, ALL_RESULTS,
                       error))
        return false;
    if (!probes_write_for_model(probes, model, DISTINCT_PROBES, error))
        return false;
    return run_baseline(probes, serving, noise, error);
}

/* Integers are compared too, but an equal ArgMax says little about the sums behind it. */
static bool measures_error(const Probes *probes, int result) {
    const Tensor *tensor = probes->graph->results.items[result].tensor;
    return tensor->type == TYPE_FLOAT && tensor->kind != TENSOR_CONSTANT;
}

static bool has_finite_number(const Probes *probes, int result) {
    int64_t count = tensor_count(probes->graph->results.items[result].tensor);
    for (int64_t position = 0; position < probes->count; position++) {
        const float *numbers = slot_result(&probes->slots[position], probes->graph, result);
        for (int64_t i = 0; i < count; i++)
            if (isfinite(numbers[i]))
                return true;
    }
    return false;
}

/* Of the results that measure an error. */
typedef struct {
    int finite, not_finite;
    const char *first_not_finite;
} Coverage;

static Coverage coverage_of(const Probes *probes) {
    const Ports *results = &probes->graph->results;
    Coverage coverage = {0};
    for (int i = 0; i < results->count; i++) {
        if (!measures_error(probes, i))
            continue;
        if (has_finite_number(probes, i)) {
            coverage.finite++;
            continue;
        }
        if (coverage.not_finite == 0)
            coverage.first_not_finite = results->items[i].name;
        coverage.not_finite++;
    }
    return coverage;
}

/* Keeps the first style that leaves the fewest results without a finite number. */
static bool try_other_styles(Model *model, const Pool *serving, Probes *expected, Error *error) {
    ProbeStyle best = model->probe_style;
    for (ProbeStyle style = best + 1; style < PROBE_STYLE_COUNT; style++) {
        int not_finite = coverage_of(expected).not_finite;
        if (not_finite == 0)
            break;

        model->probe_style = style;
        Probes other;
        bool ok = answer_probes(model, serving, 0, &other, error);
        if (ok && coverage_of(&other).not_finite < not_finite) {
            probes_clear(expected);
            *expected = other;
            best = style;
        } else {
            probes_clear(&other);
        }
        if (!ok)
            return false;
    }
    model->probe_style = best;
    return true;
}

bool expected_create(Model *model, const Pool *serving, Probes *expected, Error *error) {
    model->probe_style = PROBE_PLANES;
    if (!answer_probes(model, serving, 0, expected, error))
        return false;
    if (!try_other_styles(model, serving, expected, error))
        return false;

    Coverage coverage = coverage_of(expected);
    model->is_checked = coverage.finite > 0;
    if (coverage.not_finite > 0 && model->is_checked)
        notes_add(&model->notes,
                  "could not check \"%s\" against the baseline, since no probe position makes it finite",
                  coverage.first_not_finite);
    else if (coverage.not_finite > 0)
        notes_add(&model->notes, "could not check the network against the baseline, since no probe position "
                                 "gives a finite result");
    else if (!model->is_checked)
        notes_add(&model->notes, "could not measure the network's error, since each of its results is "
                                 "an integer or a constant");
    return true;
}

static bool measure_noise(const Model *model, const Pool *serving, const Probes *exact, float noise,
                          Differences *differences, Error *error) {
    Probes noisy;
    bool ok = answer_probes(model, serving, noise, &noisy, error);
    if (ok)
        ok = agreement_of_probes(model, exact, &noisy, differences, error);
    probes_clear(&noisy);
    return ok;
}

/* The same noise is tried with both signs, so that a number at the edge of a step crosses it once. */
bool expected_sensitivity(const Model *model, const Pool *serving, Differences *sensitivity, Error *error) {
    *sensitivity = (Differences){0};
    Probes exact;
    bool ok = answer_probes(model, serving, 0, &exact, error);
    if (ok)
        ok = measure_noise(model, serving, &exact, rounding_noise, sensitivity, error);
    if (ok)
        ok = measure_noise(model, serving, &exact, -rounding_noise, sensitivity, error);
    probes_clear(&exact);
    return ok;
}
