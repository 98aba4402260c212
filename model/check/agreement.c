#include "model/check/agreement.h"

#include "base/integers.h"
#include "model/probes.h"
#include "model/roles/heads.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double agreement_tolerance(Precision precision) {
    return precision == PRECISION_FP16 ? 0.02 : 1e-4;
}

static bool both_have(const Slot *expected, const Slot *got, int result) {
    return result != NO_ROLE && (expected->wanted & got->wanted & result_bit(result)) != 0;
}

static double policy_difference(const Model *model, const Slot *expected, const Slot *got, float *scratch) {
    const Roles *roles = &model->roles;
    if (!both_have(expected, got, roles->policy.result))
        return 0;

    float *expected_policy = scratch;
    float *got_policy = scratch + roles->policy.actions;
    Error ignored;
    if (!heads_slot_policy(roles, model->graph, expected, got->allowed, 1, expected_policy, &ignored))
        return 0;
    if (!heads_slot_policy(roles, model->graph, got, got->allowed, 1, got_policy, &ignored))
        return NAN;
    return probes_difference(expected_policy, got_policy, roles->policy.actions);
}

static double value_difference(const Model *model, const Slot *expected, const Slot *got) {
    const Roles *roles = &model->roles;
    int result = roles->value.result;
    if (!both_have(expected, got, result))
        return 0;

    Outcome expected_outcome;
    Outcome got_outcome;
    Error ignored;
    if (!heads_value(&roles->value, slot_result(expected, model->graph, result), 0, &expected_outcome,
                     &ignored))
        return 0;
    if (!heads_value(&roles->value, slot_result(got, model->graph, result), 0, &got_outcome, &ignored))
        return NAN;
    return probes_difference(&expected_outcome.value, &got_outcome.value, 1);
}

double agreement_difference(const Model *model, const Slot *expected, const Slot *got, float *scratch) {
    const Graph *graph = model->graph;
    double worst = policy_difference(model, expected, got, scratch);
    worst = worse_of(worst, value_difference(model, expected, got));

    for (int i = 0; i < graph->results.count; i++) {
        const Tensor *result = graph->results.items[i].tensor;
        bool is_raw = !got->has_probabilities || i != model->roles.policy.result;
        if (!both_have(expected, got, i) || result->type != TYPE_FLOAT || !is_raw)
            continue;
        double difference = probes_difference(slot_result(expected, graph, i), slot_result(got, graph, i),
                                              tensor_count(result));
        worst = worse_of(worst, difference);
    }
    return worst;
}

static uint64_t differing_integers(const Graph *graph, const Slot *expected, const Slot *got) {
    uint64_t results = 0;
    for (int i = 0; i < graph->results.count; i++) {
        const Tensor *result = graph->results.items[i].tensor;
        if (!both_have(expected, got, i) || result->type == TYPE_FLOAT)
            continue;
        size_t bytes = (size_t)tensor_bytes(result);
        if (memcmp(slot_result(expected, graph, i), slot_result(got, graph, i), bytes) != 0)
            results |= result_bit(i);
    }
    return results;
}

bool agreement_of_probes(const Model *model, const Probes *expected, const Probes *got,
                         Differences *differences, Error *error) {
    float *policies = calloc(2 * (size_t)model->roles.policy.actions + 1, sizeof(float));
    if (!policies)
        return error_no_memory(error);
    for (int64_t i = 0; i < got->count; i++) {
        const Slot *right = &expected->slots[i % expected->count];
        double difference = agreement_difference(model, right, &got->slots[i], policies);
        differences->worst = worse_of(differences->worst, difference);
        /* A choice among numbers that are not finite means nothing. */
        if (slot_is_sound(right, model->graph))
            differences->integers |= differing_integers(model->graph, right, &got->slots[i]);
    }
    free(policies);
    return true;
}

bool agreement_of_engine(const Model *model, const Engine *engine, const Probes *expected, const Probes *got,
                         Differences *differences, Error *error) {
    const int64_t counts[] = {1, got->count};
    for (int run = 0; run < COUNT_OF(counts); run++) {
        Probes batch = *got;
        batch.count = counts[run];
        for (int64_t i = 0; i < batch.count; i++)
            batch.slots[i].random_state = 0; /* as in new probes, so that it draws the expected numbers */
        if (!probes_run(&batch, engine, error))
            return false;
        if (!agreement_of_probes(model, expected, &batch, differences, error))
            return false;
    }
    return true;
}
