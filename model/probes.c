#include "model/probes.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_PROBE_BATCH = 32 };

/* These keep the batch to tens of milliseconds. */
static const double probe_batch_multiply_adds = 4e9;
static const double probe_batch_bytes = 1e7;

int64_t probes_affordable_batch(const Graph *graph) {
    size_t record_bytes = record_input_bytes(graph) + record_output_bytes(graph, ALL_RESULTS);
    double by_work = probe_batch_multiply_adds / (1 + graph_multiply_adds(graph));
    double by_memory = probe_batch_bytes / (double)(1 + record_bytes);
    return (int64_t)fmax(DISTINCT_PROBES, fmin(fmin(by_work, by_memory), MAX_PROBE_BATCH));
}

/* `unit` is between 0 and 1. */
static double styled_number(ProbeStyle style, DataType type, float density, float unit) {
    bool is_float = type == TYPE_FLOAT;
    switch (style) {
    case PROBE_FRACTIONS: return is_float ? unit : 1;
    case PROBE_LARGE: return is_float ? 1 + 9 * unit : 1;
    case PROBE_SMALL: return is_float ? 0.02 * unit - 0.01 : 0;
    default: return unit < density ? 1 : 0;
    }
}

static void fill_inputs(const Graph *graph, const Roles *roles, ProbeStyle style, uint64_t seed,
                        char *record) {
    float density = seed % 2 ? 0.5F : 0.15F;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = graph->inputs.items[i].tensor;
        int64_t count = tensor_count(input);
        for (int64_t j = 0; j < count; j++) {
            float unit = random_unit(&seed);
            double number = styled_number(style, input->type, density, unit);
            if (roles && roles->mask.input == i)
                number = j % 2 ? roles->mask.illegal : roles->mask.legal;
            type_store(input->type, record, j, number);
        }
        record += record_room(input);
    }
}

bool probes_create(Probes *probes, const Graph *graph, const Roles *roles, int64_t count, int64_t distinct,
                   uint64_t wanted, Error *error) {
    size_t input_bytes = record_input_bytes(graph);
    size_t bytes = input_bytes + record_output_bytes(graph, wanted);
    *probes = (Probes){graph, calloc((size_t)count, sizeof(Slot)), count, calloc((size_t)count, bytes + 8)};
    if (!probes->slots || !probes->records)
        return error_no_memory(error);
    for (int64_t i = 0; i < count; i++) {
        char *record = probes->records + (size_t)i * bytes;
        probes->slots[i] = (Slot){.input = record, .output = record + input_bytes, .wanted = wanted};
    }
    probes_restyle(probes, roles, PROBE_PLANES, distinct);
    return true;
}

void probes_restyle(const Probes *probes, const Roles *roles, ProbeStyle style, int64_t distinct) {
    for (int64_t i = 0; i < probes->count; i++)
        fill_inputs(probes->graph, roles, style, (uint64_t)(i % distinct), (char *)probes->slots[i].input);
}

void probes_clear(Probes *probes) {
    free(probes->slots);
    free(probes->records);
    *probes = (Probes){0};
}

bool probes_run(const Probes *probes, const Engine *engine, Error *error) {
    return engine_run(engine, &(Batch){.slots = probes->slots, .count = probes->count}, error);
}

double probes_difference(const float *expected, const float *got, int64_t count) {
    /* A network masks a logit with a number below this, which would dwarf any error in the others. */
    const double masked_below = -1e6;

    double scale = 1;
    double difference = 0;
    double masked_difference = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(expected[i]))
            continue;
        double size = fabsf(expected[i]);
        double gap = fabs((double)expected[i] - got[i]);
        if (expected[i] < masked_below) {
            masked_difference = worse_of(masked_difference, gap / size);
        } else {
            scale = fmax(scale, size);
            difference = worse_of(difference, gap);
        }
    }
    return worse_of(difference / scale, masked_difference);
}
