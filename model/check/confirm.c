#include "model/check/confirm.h"

#include "model/probes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROBE_COUNT = 2 }; /* the first is made all zeros */

static const double sum_tolerance = 1e-3;

static bool is_distribution(const float *numbers, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        if (numbers[i] < 0)
            return false;
        sum += numbers[i];
    }
    return fabs(sum - 1) < sum_tolerance;
}

/* Whether every branch sums to 1 on every probe, which logits do not do by chance. */
static bool holds_probabilities(const Probes *probes, int result, const Branches *branches) {
    for (int64_t i = 0; i < probes->count; i++) {
        const float *numbers = slot_result(&probes->slots[i], probes->graph, result);
        for (int branch = 0; branch < branches->count; branch++) {
            if (!is_distribution(numbers, branches->sizes[branch]))
                return false;
            numbers += branches->sizes[branch];
        }
    }
    return true;
}

/* Probes call the even actions legal. The mask is inverted if the network suppressed just those. */
static bool mask_is_inverted(const Probes *probes, const Roles *roles) {
    enum { SUPPRESSED_BY = 30 };
    const float *scores = slot_result(&probes->slots[PROBE_COUNT - 1], probes->graph, roles->policy.result);
    float best_legal = -INFINITY;
    float best_illegal = -INFINITY;
    for (int64_t i = 0; i < roles->policy.actions; i++) {
        float logit = roles->policy.kind == POLICY_PROBABILITIES ? logf(scores[i]) : scores[i];
        if (i % 2 == 0)
            best_legal = fmaxf(best_legal, logit);
        else
            best_illegal = fmaxf(best_illegal, logit);
    }
    return best_legal < best_illegal - SUPPRESSED_BY;
}

static void correct_roles(Model *model, const Probes *probes) {
    Roles *roles = &model->roles;
    const Port *results = model->graph->results.items;
    if (roles->policy.kind_is_assumed &&
        holds_probabilities(probes, roles->policy.result, &roles->policy.branches)) {
        roles->policy.kind = POLICY_PROBABILITIES;
        roles->policy.declared_kind = POLICY_PROBABILITIES;
        notes_add(&model->notes, "took \"%s\" as probabilities, since it sums to 1",
                  results[roles->policy.result].name);
    }
    if (roles->value.kind_is_assumed && roles->value.kind == VALUE_WDL_LOGITS &&
        holds_probabilities(probes, roles->value.result, &(Branches){1, {3}})) {
        roles->value.kind = VALUE_WDL;
        notes_add(&model->notes, "took \"%s\" as probabilities, since it sums to 1",
                  results[roles->value.result].name);
    }
    if (roles->mask.is_assumed && mask_is_inverted(probes, roles)) {
        roles->mask.illegal = roles->mask.legal;
        roles->mask.legal = 1 - roles->mask.illegal;
        notes_add(&model->notes,
                  "took %g in \"%s\" to mean legal, since the network suppresses the other actions",
                  roles->mask.legal, model->graph->inputs.items[roles->mask.input].name);
    }
}

/* The example is all zeros, unless the network has no answer for that. It takes the first probe's place. */
static bool run_with_example(Model *model, Probes *probes, Error *error) {
    const Graph *graph = model->graph;
    size_t input_bytes = record_input_bytes(graph);
    model->example = calloc(input_bytes + 1, 1);
    if (!model->example)
        return error_no_memory(error);
    if (model->roles.mask.input != NO_ROLE)
        roles_write_mask(&model->roles, graph, NULL, model->example);

    probes->slots[0].input = model->example;
    if (!probes_run(probes, &model->engine, error))
        return false;

    if (!slot_is_sound(&probes->slots[0], graph)) { /* it divides by a count of pieces, say */
        memcpy(model->example, probes->slots[1].input, input_bytes);
        probes->slots[0] = probes->slots[1];
    }
    return true;
}

bool confirm_roles(Model *model, Error *error) {
    uint64_t wanted = roles_default_results(&model->roles, model->graph);
    Probes probes;
    bool ok = probes_create(&probes, model->graph, &model->roles, PROBE_COUNT, PROBE_COUNT, wanted, error);
    if (ok)
        ok = run_with_example(model, &probes, error);
    if (ok)
        correct_roles(model, &probes);
    probes_clear(&probes);
    return ok;
}
