#include "server/v2/statistics.h"

#include "server/v2/metadata.h"

#include <stdlib.h>

/* Copies to and from the device are not timed apart, so they are part of compute_infer. */
static const Timed untimed = {0};

static json_t *describe_timed(Timed timed) {
    return json_pack("{s:I, s:I}", "count", (json_int_t)timed.count, "ns", (json_int_t)timed.ns);
}

static json_t *describe_batches(const Totals *totals) {
    json_t *list = json_array();
    for (int64_t size = 0; size < totals->batch_size_count; size++) {
        if (totals->batches[size].count == 0)
            continue;
        json_array_append_new(list, json_pack("{s:I, s:o, s:o, s:o}", "batch_size", (json_int_t)size,
                                              "compute_input", describe_timed(untimed), "compute_infer",
                                              describe_timed(totals->batches[size]), "compute_output",
                                              describe_timed(untimed)));
    }
    return list;
}

static json_t *describe_model(Metrics *metrics, const Model *model) {
    Totals totals;
    if (!metrics_copy_totals(metrics, model->name, &totals))
        return NULL;
    json_t *report = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}, s:o}",
        /* clang-format off */
        "name", model->name,
        "version", metadata_version(model).text,
        "last_inference", (json_int_t)totals.last_request_ms,
        "inference_count", (json_int_t)totals.computed.count,
        "execution_count", (json_int_t)totals.batch_count,
        "inference_stats",
            "success", describe_timed(totals.successes),
            "fail", describe_timed(totals.failures),
            "queue", describe_timed(totals.queued),
            "compute_input", describe_timed(untimed),
            "compute_infer", describe_timed(totals.computed),
            "compute_output", describe_timed(untimed),
            "cache_hit", describe_timed((Timed){.count = totals.cache_hits}),
            "cache_miss", describe_timed((Timed){.count = totals.computed.count}),
        "batch_stats", describe_batches(&totals)
        /* clang-format on */
    );
    free(totals.batches);
    return report;
}

json_t *statistics_of_model(Metrics *metrics, const Model *model) {
    return json_pack("{s:[o]}", "model_stats", describe_model(metrics, model));
}

json_t *statistics_of_all(Metrics *metrics, Registry *registry) {
    json_t *list = json_array();
    for (int i = 0;; i++) {
        Model *model = registry_model_at(registry, i);
        if (!model)
            return json_pack("{s:o}", "model_stats", list);
        json_array_append_new(list, describe_model(metrics, model));
        model_release(model);
    }
}
