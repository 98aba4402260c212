#include "model/load/cpu_narrowing.h"

#include "base/clock.h"
#include "base/integers.h"
#include "model/backends/cpu/host_methods.h"
#include "model/check/agreement.h"
#include "model/check/played_probes.h"

#include <math.h>
#include <stdlib.h>

enum {
    TIMED_RUNS = 3,
    AMX_MIN_MULTIPLY_ADDS = 500000, /* in a position, to repay setting up the tiles for each layer */
};

/* A timed candidate must take less than this share of the time, so that noise seldom decides. */
static const double winning_share = 0.95;

typedef struct {
    Products products;
    int max_tile;   /* for integers */
    int needs_tile; /* unless a layer has one so large, the next candidate is the same */
    /* Over thousands of positions, the worst error is two or three times that of the probes. Large tiles
     * get less, since the next size costs little and halves the error. */
    double share_of_tolerance;
} Candidate;

/* The quickest first. AMX is not timed, since a neighbour on the same core slows it fourfold for up to
 * seconds at a time. A timing at load would often be wrong, and for as long as the model serves. */
static const Candidate candidates[] = {
    {.products = PRODUCTS_BF16, .share_of_tolerance = 0.5},
    {.products = PRODUCTS_INT16, .max_tile = 6, .needs_tile = 5, .share_of_tolerance = 0.15},
    {.products = PRODUCTS_INT16, .max_tile = 4, .needs_tile = 3, .share_of_tolerance = 0.4},
    {.products = PRODUCTS_INT16, .max_tile = 2, .share_of_tolerance = 0.4},
    {.products = PRODUCTS_BF16X3, .share_of_tolerance = 0.3},
};

typedef struct {
    Model *model;
    const ModelOptions *options;
    Probes wide, got; /* the same positions, with the answers in FP32 and the candidate's */
    double wide_error;
    bool has_passed;
    Error failure; /* the latest */
} Trial;

static Precision precision_allowed(const ModelOptions *options) {
    return options->is_fast ? PRECISION_FP16 : PRECISION_FP32;
}

static BackendSetup setup_for(const Model *model, const Candidate *candidate) {
    BackendSetup setup = model->engine.setup;
    setup.products = candidate->products;
    setup.max_int16_tile = (int)min_i64(candidate->max_tile, setup.max_tile);
    return setup;
}

static bool is_worth_trying(const Model *model, const ModelOptions *options, const Candidate *candidate) {
    if (options->precision == PRECISION_FP32)
        return false;
    if (!options->is_fast && candidate->products != PRODUCTS_BF16X3)
        return false;
    BackendSetup setup = setup_for(model, candidate);
    NarrowedLayers narrowed = host_narrowed_layers(&setup);
    if (candidate->products == PRODUCTS_INT16)
        return narrowed.multiply_adds > 0 && narrowed.largest_tile >= candidate->needs_tile;
    /* If AMX leaves most of the work in FP32, integers do better. */
    return narrowed.multiply_adds >= fmax(AMX_MIN_MULTIPLY_ADDS, narrowed.other_multiply_adds);
}

static bool create_probes(const Model *model, Probes *probes, Error *error) {
    int64_t count = probes_affordable_batch(model->graph);
    if (!probes_create(probes, model->graph, &model->roles, count, count, ALL_RESULTS, error))
        return false;
    return probes_write_for_model(probes, model, count, error);
}

static bool start_trial(Trial *trial, Error *error) {
    if (!create_probes(trial->model, &trial->got, error))
        return false;
    if (!create_probes(trial->model, &trial->wide, error))
        return false;
    return probes_run(&trial->wide, &trial->model->engine, error);
}

/* Says why not in `error`. */
static bool is_close_enough(const Trial *trial, const Candidate *candidate, const Differences *found,
                            Error *error) {
    double allowed = agreement_tolerance(precision_allowed(trial->options)) * candidate->share_of_tolerance;
    const char *name = products_name(candidate->products);
    if (!(found->worst <= allowed))
        return error_set(error, ERROR_BACKEND, "%s is off by %.2g on probe positions, and %g is allowed",
                         name, found->worst, allowed);
    /* Any error at all changes a choice between near equals, which `fast` accepts. */
    if (found->integers != 0 && !trial->options->is_fast)
        return error_set(error, ERROR_BACKEND, "%s changes an integer result on probe positions", name);
    return true;
}

static bool keep_best_time(const Trial *trial, int64_t count, const Engine *engine, int64_t *best_ns,
                           Error *error) {
    int64_t start_ns = clock_now_ns();
    if (!engine_run(engine, &(Batch){.slots = trial->got.slots, .count = count}, error))
        return false;
    *best_ns = min_i64(*best_ns, clock_now_ns() - start_ns);
    return true;
}

/* The two take turns. `share` is the geometric mean over one position and a batch. */
static bool time_against_serving(const Trial *trial, const Engine *engine, double *share, Error *error) {
    const int64_t counts[] = {1, trial->got.count};
    *share = 1;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        int64_t serving_ns = INT64_MAX;
        int64_t candidate_ns = INT64_MAX;
        for (int run = 0; run < TIMED_RUNS; run++) {
            if (!keep_best_time(trial, counts[i], &trial->model->engine, &serving_ns, error))
                return false;
            if (!keep_best_time(trial, counts[i], engine, &candidate_ns, error))
                return false;
        }
        *share *= sqrt((double)candidate_ns / (double)max_i64(serving_ns, 1));
    }
    return true;
}

/* A timing makes answers differ from one load to the next, so it is spared where the gain is sure. */
static bool needs_timing(const Isa *isa, const Candidate *candidate) {
    return candidate->products == PRODUCTS_INT16 && !isa->int16_is_quicker;
}

/* If it is quicker than the serving engine, the two change places. */
static bool challenge(Trial *trial, const Candidate *candidate, Engine *engine, double difference,
                      Error *error) {
    double share = 0;
    if (needs_timing(engine->setup.isa, candidate)) {
        if (!time_against_serving(trial, engine, &share, error))
            return false;
    }
    if (share >= winning_share)
        return true;

    Model *model = trial->model;
    Engine replaced = model->engine;
    model->engine = *engine;
    *engine = replaced;
    model->check_error = trial->wide_error + difference;
    return true;
}

static bool try_candidate(Trial *trial, const Candidate *candidate, Engine *engine, Error *error) {
    if (trial->got.count == 0) {
        if (!start_trial(trial, error))
            return false;
    }
    BackendSetup setup = setup_for(trial->model, candidate);
    if (!engine_start(engine, &backend_cpu, &setup, error))
        return false;
    Differences found = {0};
    if (!agreement_of_engine(trial->model, engine, &trial->wide, &trial->got, &found, error))
        return false;

    if (!is_close_enough(trial, candidate, &found, &trial->failure))
        return true;
    trial->has_passed = true;
    return challenge(trial, candidate, engine, found.worst, error);
}

static bool try_candidates(Trial *trial, Error *error) {
    for (int i = 0; i < COUNT_OF(candidates) && !trial->has_passed; i++) {
        const Candidate *candidate = &candidates[i];
        if (!is_worth_trying(trial->model, trial->options, candidate))
            continue;
        Engine engine = {0};
        bool ok = try_candidate(trial, candidate, &engine, error);
        engine_stop(&engine);
        if (!ok)
            return false;
    }
    return true;
}

/* Smaller tiles, or integers in place of BF16, are usual. Only the loss of all the gain is worth telling. */
static void explain_staying_wide(const Trial *trial) {
    Model *model = trial->model;
    if (!trial->options->is_fast || trial->has_passed || trial->failure.code == ERROR_NONE)
        return;
    free(model->fallback_reason);
    model->fallback_reason = text_copy(trial->failure.message);
}

bool narrowing_try(Model *model, const ModelOptions *options, Error *error) {
    /* What FP32 passes only with an excuse, or unmeasured, is no standard for anything else. */
    bool is_standard = model->is_checked && model->check_error <= agreement_tolerance(PRECISION_FP32);
    if (model->engine.backend != &backend_cpu || !is_standard)
        return true;

    Trial trial = {.model = model, .options = options, .wide_error = model->check_error};
    bool ok = try_candidates(&trial, error);
    explain_staying_wide(&trial);
    probes_clear(&trial.wide);
    probes_clear(&trial.got);
    return ok;
}
