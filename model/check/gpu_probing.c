#include "model/check/gpu_probing.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/random.h"
#include "model/backends/cuda/buckets.h"
#include "model/check/agreement.h"
#include "model/check/played_probes.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    MIN_PROBES = 7,
    MAX_PROBES = 32,
    MAX_BASELINE_BYTES = 4 << 20,
    TIMED_RUNS = 3,
    /* Past this, an engine's larger batches go untimed, so that a large model starts quickly. */
    TIMING_BUDGET_NS = 200 * NS_PER_MS,
};

/* What the baseline may cost the CPU: a fraction of a second. */
static const double baseline_multiply_adds = 2e10;

struct GpuProbing {
    const Model *model;
    const Probes *baseline;
    uint8_t *allowed; /* the even actions */
    float *scratch;
    uint64_t random_state;
    int deck[MAX_PROBES]; /* the baseline's indices, shuffled */

    /* The batch. Its inputs are the baseline's own. */
    int64_t capacity;
    Slot *slots;
    const Slot **expected;
    char *outputs;
};

bool gpu_probing_baseline(const Model *model, Probes *baseline, Error *error) {
    const Graph *graph = model->graph;
    uint64_t wanted = record_repeatable_results(graph);
    size_t bytes = record_input_bytes(graph) + record_output_bytes(graph, wanted);
    double affordable = fmin(baseline_multiply_adds / (1 + graph_multiply_adds(graph)),
                             MAX_BASELINE_BYTES / (1 + (double)bytes));
    int64_t count = clamp_i64((int64_t)affordable, MIN_PROBES, MAX_PROBES);
    if (!probes_create(baseline, graph, &model->roles, count, count, wanted, error))
        return false;
    if (!probes_write_for_model(baseline, model, count, error))
        return false;
    return probes_run(baseline, &model->engine, error);
}

GpuProbing *gpu_probing_create(const Model *model, const Probes *baseline) {
    assert(baseline->count <= MAX_PROBES);
    GpuProbing *probing = calloc(1, sizeof *probing);
    if (!probing)
        return NULL;
    size_t actions = (size_t)model->roles.policy.actions;
    probing->model = model;
    probing->baseline = baseline;
    probing->allowed = calloc(actions + 1, 1);
    probing->scratch = calloc(2 * actions + 1, sizeof(float));
    if (!probing->allowed || !probing->scratch) {
        gpu_probing_destroy(probing);
        return NULL;
    }

    for (size_t i = 0; i < actions; i += 2)
        probing->allowed[i] = 1;
    for (int i = 0; i < MAX_PROBES; i++)
        probing->deck[i] = i;
    return probing;
}

static void free_batch(GpuProbing *probing) {
    free(probing->slots);
    free(probing->expected);
    free(probing->outputs);
}

void gpu_probing_destroy(GpuProbing *probing) {
    if (!probing)
        return;
    free_batch(probing);
    free(probing->allowed);
    free(probing->scratch);
    free(probing);
}

/* The engine's own limit on a batch's bytes bounds this too. */
static bool reserve_batch(GpuProbing *probing, int64_t count, Error *error) {
    if (count <= probing->capacity)
        return true;
    free_batch(probing);
    probing->capacity = 0;
    probing->slots = calloc((size_t)count, sizeof(Slot));
    probing->expected = calloc((size_t)count, sizeof(Slot *));
    probing->outputs = calloc((size_t)count, record_output_bytes(probing->model->graph, ALL_RESULTS) + 1);
    if (!probing->slots || !probing->expected || !probing->outputs)
        return error_no_memory(error);
    probing->capacity = count;
    return true;
}

static void shuffle_deck(GpuProbing *probing) {
    for (int64_t i = probing->baseline->count - 1; i > 0; i--) {
        uint64_t other = random_bits(&probing->random_state) % (uint64_t)(i + 1);
        int kept = probing->deck[i];
        probing->deck[i] = probing->deck[other];
        probing->deck[other] = kept;
    }
}

/* The order has no period, and is new for each batch, so that neither a mix-up of positions nor an
 * answer left over from the batch before can pass. Every other position asks for its probabilities. */
static Batch deal_batch(GpuProbing *probing, int64_t count, uint64_t wanted) {
    const Probes *baseline = probing->baseline;
    size_t output_bytes = record_output_bytes(probing->model->graph, ALL_RESULTS);
    for (int64_t i = 0; i < count; i++) {
        if (i % baseline->count == 0)
            shuffle_deck(probing);
        const Slot *expected = &baseline->slots[probing->deck[i % baseline->count]];
        Slot *slot = &probing->slots[i];
        probing->expected[i] = expected;
        *slot = (Slot){.input = expected->input,
                       .output = probing->outputs + (size_t)i * output_bytes,
                       .wanted = wanted};
        if (i % 2 == 1 && probing->model->roles.policy.actions > 0) {
            slot->wants_probabilities = true;
            slot->allowed = probing->allowed;
        }
    }
    return (Batch){.slots = probing->slots, .count = count};
}

/* For the latest batch, once it has run. It raises `*worst`. */
static bool compare_batch(const GpuProbing *probing, const Engine *engine, const Batch *batch, double *worst,
                          Error *error) {
    const Model *model = probing->model;
    for (int64_t i = 0; i < batch->count; i++) {
        const Slot *expected = probing->expected[i];
        const Slot *got = &batch->slots[i];
        if (!got->needs_cpu)
            *worst = worse_of(*worst, agreement_difference(model, expected, got, probing->scratch));
        else if (!got->wants_probabilities && slot_is_sound(expected, model->graph))
            return error_set(error, ERROR_BACKEND, "it overflows on probe positions");
    }

    double tolerance = agreement_tolerance(engine->setup.precision);
    if (*worst <= tolerance)
        return true;
    return error_set(error, ERROR_BACKEND,
                     "it is off by %.2g on probe positions in a batch of %d, and %g is allowed", *worst,
                     (int)batch->count, tolerance);
}

static bool check_graph(GpuProbing *probing, const Engine *engine, int64_t count, uint64_t wanted,
                        double *worst, Error *error) {
    Batch batch = deal_batch(probing, count, wanted);
    if (!engine_run(engine, &batch, error))
        return false;
    return compare_batch(probing, engine, &batch, worst, error);
}

/* Asking for any other result runs a second graph. */
static bool has_other_results(const Engine *engine) {
    for (int i = 0; i < engine->setup.graph->results.count; i++)
        if (!(engine->setup.usual_results & result_bit(i)))
            return true;
    return false;
}

bool gpu_probing_check_bucket(GpuProbing *probing, const Engine *engine, int64_t count, double *worst,
                              Error *error) {
    if (!reserve_batch(probing, engine->memory.max_batch, error))
        return false;
    if (!check_graph(probing, engine, count, engine->setup.usual_results, worst, error))
        return false;
    if (!has_other_results(engine))
        return true;
    return check_graph(probing, engine, count, ALL_RESULTS, worst, error);
}

bool gpu_probing_check(GpuProbing *probing, const Engine *engine, double *worst, Error *error) {
    *worst = 0;
    int64_t capacity = engine->memory.max_batch;
    for (int64_t count = 1; count > 0; count = bucket_after(count, capacity))
        if (!gpu_probing_check_bucket(probing, engine, count, worst, error))
            return false;
    return true;
}

/* The best of a few runs, or of one if that is slow. */
static bool time_batch(const Engine *engine, const Batch *batch, int64_t *best_ns, Error *error) {
    *best_ns = INT64_MAX;
    for (int run = 0; run < TIMED_RUNS; run++) {
        int64_t start_ns = clock_now_ns();
        if (!engine_run(engine, batch, error))
            return false;
        *best_ns = min_i64(*best_ns, clock_now_ns() - start_ns);
        if (*best_ns > TIMING_BUDGET_NS / TIMING_MAX_ROUNDS)
            break;
    }
    return true;
}

bool gpu_probing_time(GpuProbing *probing, const Engine *engine, Timing *timing, Error *error) {
    *timing = (Timing){0};
    int64_t capacity = engine->memory.max_batch;
    if (!reserve_batch(probing, capacity, error))
        return false;

    int64_t give_up_ns = clock_now_ns() + TIMING_BUDGET_NS;
    double worst = 0;
    for (int round = 0; round < TIMING_MAX_ROUNDS; round++) {
        int64_t count = min_i64((int64_t)1 << round, capacity);
        Batch batch = deal_batch(probing, count, engine->setup.usual_results);
        if (!engine_run(engine, &batch, error))
            return false;
        if (!compare_batch(probing, engine, &batch, &worst, error))
            return false;

        int64_t best_ns = 0;
        if (!time_batch(engine, &batch, &best_ns, error))
            return false;
        timing->log_ns[timing->rounds++] = log((double)best_ns + 1);
        if (count == capacity || (round > 0 && clock_now_ns() > give_up_ns))
            break;
    }
    return true;
}

bool timing_is_faster(const Timing *a, const Timing *b) {
    double sum = 0;
    for (int i = 0; i < a->rounds && i < b->rounds; i++)
        sum += a->log_ns[i] - b->log_ns[i];
    return sum < 0;
}
