#include "evaluator/recheck.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/random.h"
#include "model/check/agreement.h"
#include "model/probes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_REST_NS = NS_PER_SECOND,
    /* A rest is this many times as long as the work before it, which keeps that to 1% of the time. */
    REST_PER_WORK = 100,
    /* A difference counts only if it is this many times what rounding the input can cause. */
    SENSITIVITY_MARGIN = 10,
    /* Planes and counts are whole numbers up to this. A network may compare them, so they are not nudged. */
    LARGEST_EXACT_INPUT = 256,
};

typedef struct {
    double tolerance; /* wider than the probes', since a false alarm costs the model its GPU */
    float rounding;   /* relative, as it adds up over a network */
} Accuracy;

static const Accuracy accuracies[] = {[PRECISION_FP32] = {1e-3, 1e-5F}, [PRECISION_FP16] = {0.05, 1e-3F}};

/* They follow in a ring, and say whose the sample is. */
typedef enum { SAMPLE_WANTED, SAMPLE_BEING_COPIED, SAMPLE_READY, SAMPLE_RESTING } SampleState;

struct Recheck {
    const Model *model;
    pthread_mutex_t *cpu_lock;
    _Atomic SampleState state;
    int64_t rest_until_ns;
    uint64_t random_state;

    Slot sample;    /* as the GPU answered it */
    bool is_picked; /* so only its allowed scores were written */
    RecheckSource source;
    char *input, *nudged_input;
    char *gpu_output, *cpu_output, *nudged_output;
    uint8_t *allowed;
    float *scratch;
};

Recheck *recheck_create(const Model *model, pthread_mutex_t *cpu_lock) {
    Recheck *recheck = calloc(1, sizeof *recheck);
    if (!recheck)
        return NULL;
    size_t input_bytes = record_input_bytes(model->graph);
    size_t output_bytes = record_output_bytes(model->graph, ALL_RESULTS);
    size_t actions = (size_t)model->roles.policy.actions;
    recheck->model = model;
    recheck->cpu_lock = cpu_lock;
    recheck->input = malloc(input_bytes + 1);
    recheck->nudged_input = malloc(input_bytes + 1);
    recheck->gpu_output = malloc(output_bytes + 1);
    recheck->cpu_output = malloc(output_bytes + 1);
    recheck->nudged_output = malloc(output_bytes + 1);
    recheck->allowed = malloc(actions + 1);
    recheck->scratch = calloc(2 * actions + 1, sizeof(float));

    if (recheck->input && recheck->nudged_input && recheck->gpu_output && recheck->cpu_output &&
        recheck->nudged_output && recheck->allowed && recheck->scratch)
        return recheck;
    recheck_destroy(recheck);
    return NULL;
}

void recheck_destroy(Recheck *recheck) {
    if (!recheck)
        return;
    free(recheck->input);
    free(recheck->nudged_input);
    free(recheck->gpu_output);
    free(recheck->cpu_output);
    free(recheck->nudged_output);
    free(recheck->allowed);
    free(recheck->scratch);
    free(recheck);
}

static void copy_sample(Recheck *recheck, const Slot *slot) {
    const Model *model = recheck->model;
    memcpy(recheck->input, slot->input, record_input_bytes(model->graph));
    memcpy(recheck->gpu_output, slot->output, record_output_bytes(model->graph, slot->wanted));
    recheck->sample = (Slot){.input = recheck->input,
                             .output = recheck->gpu_output,
                             .wanted = slot->wanted,
                             .has_probabilities = slot->has_probabilities};
    if (slot->allowed) {
        memcpy(recheck->allowed, slot->allowed, (size_t)model->roles.policy.actions);
        recheck->sample.allowed = recheck->allowed;
    }
    recheck->is_picked = slot->picks != NULL;
    if (slot->picks) {
        memset(recheck->allowed, 0, (size_t)model->roles.policy.actions);
        for (int i = 0; i < slot->pick_count; i++)
            recheck->allowed[slot->picks[i]] = 1;
        recheck->sample.allowed = recheck->allowed;
    }
}

/* The scores that the GPU was not asked for are taken as right. The policy begins both records. */
static void fill_unpicked_scores(Recheck *recheck) {
    for (int64_t action = 0; action < recheck->model->roles.policy.actions; action++) {
        size_t offset = (size_t)action * sizeof(float);
        if (!recheck->allowed[action])
            memcpy(recheck->gpu_output + offset, recheck->cpu_output + offset, sizeof(float));
    }
}

void recheck_offer(Recheck *recheck, const Batch *batch, RecheckSource source) {
    SampleState wanted = SAMPLE_WANTED;
    if (recheck->state != SAMPLE_WANTED || batch->count == 0)
        return;
    if (!atomic_compare_exchange_strong(&recheck->state, &wanted, SAMPLE_BEING_COPIED))
        return;

    const Slot *slot = &batch->slots[random_bits(&recheck->random_state) % (uint64_t)batch->count];
    if (slot->needs_cpu || !slot->output) {
        recheck->state = SAMPLE_WANTED;
        return;
    }
    copy_sample(recheck, slot);
    recheck->source = source;
    recheck->state = SAMPLE_READY;
}

/* The slot comes with its two records. */
static bool compute_on_cpu(const Recheck *recheck, Slot *slot) {
    const Model *model = recheck->model;
    slot->wanted = recheck->sample.wanted & record_repeatable_results(model->graph);
    Error ignored;
    pthread_mutex_lock(recheck->cpu_lock);
    bool ok = engine_run(&model->engine, &(Batch){.slots = slot, .count = 1}, &ignored);
    pthread_mutex_unlock(recheck->cpu_lock);
    return ok;
}

/* Moves each number by that share of itself, up or down by a fixed pattern. */
static void nudge_input(Recheck *recheck, float share) {
    const Graph *graph = recheck->model->graph;
    memcpy(recheck->nudged_input, recheck->input, record_input_bytes(graph));
    uint64_t pattern = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *tensor = graph->inputs.items[i].tensor;
        if (tensor->type != TYPE_FLOAT)
            continue;
        float *numbers = (float *)(recheck->nudged_input + record_input_offset(graph, i));
        for (int64_t j = 0; j < tensor_count(tensor); j++) {
            if (numbers[j] == truncf(numbers[j]) && fabsf(numbers[j]) <= LARGEST_EXACT_INPUT)
                continue;
            bool goes_up = random_bits(&pattern) % 2 == 0;
            numbers[j] *= goes_up ? 1 + share : 1 - share;
        }
    }
}

/* How far the CPU's own answer moves with the rounding of the input. A client can send numbers on
 * which no two backends agree, and that must not take the GPU from everyone. */
static double sensitivity(Recheck *recheck, const Slot *expected) {
    float rounding = accuracies[recheck->source.precision].rounding;
    const float shares[] = {rounding, -rounding};
    double worst = 0;
    for (int i = 0; i < COUNT_OF(shares); i++) {
        nudge_input(recheck, shares[i]);
        Slot nudged = {.input = recheck->nudged_input, .output = recheck->nudged_output};
        if (!compute_on_cpu(recheck, &nudged))
            return NAN;
        nudged.allowed = recheck->sample.allowed;
        worst = worse_of(worst, agreement_difference(recheck->model, expected, &nudged, recheck->scratch));
    }
    return worst;
}

static bool compare_sample(Recheck *recheck, RecheckVerdict *verdict) {
    Slot expected = {.input = recheck->input, .output = recheck->cpu_output};
    if (!compute_on_cpu(recheck, &expected))
        return false;
    if (recheck->is_picked)
        fill_unpicked_scores(recheck);
    *verdict = (RecheckVerdict){
        .source = recheck->source,
        .difference = agreement_difference(recheck->model, &expected, &recheck->sample, recheck->scratch),
        .tolerance = accuracies[recheck->source.precision].tolerance,
    };
    if (verdict->difference <= verdict->tolerance)
        return true;

    /* A GPU's answer that is no answer is as far off as a probability can be. */
    double difference = isnan(verdict->difference) ? 1 : verdict->difference;
    double explained = SENSITIVITY_MARGIN * sensitivity(recheck, &expected);
    verdict->is_mismatch = difference > explained;
    return true;
}

bool recheck_run(Recheck *recheck, RecheckVerdict *verdict) {
    int64_t start_ns = clock_now_ns();
    if (recheck->state == SAMPLE_RESTING && start_ns >= recheck->rest_until_ns)
        recheck->state = SAMPLE_WANTED;
    if (recheck->state != SAMPLE_READY)
        return false;

    bool has_verdict = compare_sample(recheck, verdict);
    int64_t end_ns = clock_now_ns();
    recheck->rest_until_ns = end_ns + max_i64(SHORTEST_REST_NS, REST_PER_WORK * (end_ns - start_ns));
    recheck->state = SAMPLE_RESTING;
    return has_verdict;
}
