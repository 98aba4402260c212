/* boardeval bench: the backend alone, from input records to the results that a plain request needs. */
#include "base/clock.h"
#include "base/integers.h"
#include "evaluator/placement.h"
#include "model/probes.h"
#include "server/cli/commands.h"
#include "server/log.h"

#include <stdlib.h>

enum { MAX_SAMPLES = 1 << 16, WARM_UP_DIVISOR = 10, NS_PER_MICROSECOND = 1000 };

typedef struct {
    int64_t runs, total_ns;
    int64_t *samples; /* the latest MAX_SAMPLES latencies */
} Timing;

/* Runs the batch at least once, and until that time has passed. */
static bool run_for(Model *model, const Batch *batch, int64_t duration_ns, Timing *timing, Error *error) {
    int64_t start_ns = clock_now_ns();
    timing->runs = 0;
    timing->total_ns = 0;
    do {
        if (!placement_run(model, batch, error))
            return false;
        int64_t elapsed_ns = clock_now_ns() - start_ns;
        timing->samples[timing->runs % MAX_SAMPLES] = elapsed_ns - timing->total_ns;
        timing->runs++;
        timing->total_ns = elapsed_ns;
    } while (timing->total_ns < duration_ns);
    return true;
}

static int compare_times(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

/* Sorts the samples. */
static json_t *summarise(const Model *model, int64_t batch, Timing *timing) {
    int64_t count = min_i64(timing->runs, MAX_SAMPLES);
    qsort(timing->samples, (size_t)count, sizeof *timing->samples, compare_times);
    int64_t best_ns = timing->samples[0];
    int64_t median_ns = timing->samples[count / 2];
    int64_t p99_ns = timing->samples[count * 99 / 100];
    double rate = (double)(timing->runs * batch) * NS_PER_SECOND / (double)timing->total_ns;

    PlacementReport placement;
    placement_report(model, &placement);
    return json_pack("{s:s, s:s, s:s, s:s, s:i, s:I, s:f, s:f, s:f, s:f}",
                     /* clang-format off */
                     "model", model->name,
                     "backend", placement.backend,
                     "precision", placement.precision,
                     "products", placement.products,
                     "threads", pool_threads(model->engine.setup.pool),
                     "batch", (json_int_t)batch,
                     "positions_per_second", rate,
                     "best_ms", (double)best_ns / NS_PER_MS,
                     "median_ms", (double)median_ns / NS_PER_MS,
                     "p99_ms", (double)p99_ns / NS_PER_MS
                     /* clang-format on */
    );
}

/* Lists the steps that took any time. `step_ns` is summed over that many positions. */
static json_t *describe_steps(const Plan *plan, const int64_t *step_ns, int64_t positions) {
    int64_t total_ns = 0;
    for (int i = 0; i < plan->step_count; i++)
        total_ns += step_ns[i];

    json_t *steps = json_array();
    for (int i = 0; i < plan->step_count; i++) {
        if (step_ns[i] <= 0)
            continue;
        const Step *step = &plan->steps[i];
        double us_per_position = (double)step_ns[i] / NS_PER_MICROSECOND / (double)positions;
        double share = (double)step_ns[i] / (double)total_ns;
        json_array_append_new(steps,
                              json_pack("{s:s, s:s, s:f, s:f}", "step", step_text(step).text, "node",
                                        step->label, "us_per_position", us_per_position, "share", share));
    }
    return steps;
}

/* A run of its own, since reading the clock at each step slows a small network. */
static bool add_profile(Model *model, Batch batch, int64_t duration_ns, Timing *timing, json_t *row,
                        Error *error) {
    const Plan *plan = model->plan;
    if (!plan)
        return error_set(error, ERROR_BAD_VALUE,
                         "--profile needs a backend that runs the plan; reference does not");
    batch.step_ns = calloc((size_t)plan->step_count + 1, sizeof(int64_t));
    if (!batch.step_ns)
        return error_no_memory(error);

    bool ok = run_for(model, &batch, duration_ns, timing, error);
    if (ok)
        json_object_set_new(row, "steps", describe_steps(plan, batch.step_ns, timing->runs * batch.count));
    free(batch.step_ns);
    return ok;
}

static double number_in(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void print_row(const json_t *row) {
    printf("%7.0f %14.1f %11.3f %11.3f %11.3f\n", number_in(row, "batch"),
           number_in(row, "positions_per_second"), number_in(row, "best_ms"), number_in(row, "median_ms"),
           number_in(row, "p99_ms"));
    const json_t *steps = json_object_get(row, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        printf("          %5.1f%% %10.2f us  %-44s %s\n", 100 * number_in(step, "share"),
               number_in(step, "us_per_position"), json_string_value(json_object_get(step, "step")),
               json_string_value(json_object_get(step, "node")));
    }
    fflush(stdout);
}

/* Adds a row for the batch. */
static bool time_batch(Model *model, const Options *options, const Batch *batch, Timing *timing, json_t *rows,
                       Error *error) {
    int64_t duration_ns = (int64_t)(options->seconds * NS_PER_SECOND);
    if (!run_for(model, batch, duration_ns / WARM_UP_DIVISOR, timing, error))
        return false;
    if (!run_for(model, batch, duration_ns, timing, error))
        return false;

    json_t *row = summarise(model, batch->count, timing);
    if (json_array_append_new(rows, row) != 0)
        return error_no_memory(error);
    if (options->profile) {
        if (!add_profile(model, *batch, duration_ns, timing, row, error))
            return false;
    }
    if (!options->json)
        print_row(row);
    return true;
}

static bool measure_size(Model *model, const Options *options, int64_t size, json_t *rows, Error *error) {
    Timing timing = {.samples = malloc(MAX_SAMPLES * sizeof(int64_t))};
    if (!timing.samples)
        return error_no_memory(error);

    Probes probes;
    uint64_t wanted = roles_default_results(&model->roles, model->graph);
    bool ok = probes_create(&probes, model->graph, &model->roles, size, size, wanted, error);
    if (ok)
        ok = time_batch(model, options, &(Batch){.slots = probes.slots, .count = size}, &timing, rows, error);
    probes_clear(&probes);
    free(timing.samples);
    return ok;
}

static bool measure_all_sizes(Model *model, const Options *options, json_t *rows, Error *error) {
    for (int i = 0; i < options->batch.count; i++)
        if (!measure_size(model, options, options->batch.values[i], rows, error))
            return false;
    if (options->json)
        return print_json(json_incref(rows), error);
    return true;
}

static void print_heading(const Model *model, const ModelOptions *options) {
    int threads = pool_threads(options->pool);
    PlacementReport placement;
    placement_report(model, &placement);
    printf("%s on %s (", model->name, placement.backend);
    if (placement.backend == backend_cpu.name)
        printf("%s, ", options->isa->name);
    printf("%s), %d thread%s\n", placement.products, threads, threads == 1 ? "" : "s");
    printf("  batch    positions/s     best ms   median ms      p99 ms\n");
}

/* So that no measured batch is split. */
static void raise_batch_limits(ModelOptions *options, const Counts *sizes) {
    for (int i = 0; i < sizes->count; i++) {
        options->max_batch = max_i64(options->max_batch, sizes->values[i]);
        options->max_gpu_batch = max_i64(options->max_gpu_batch, sizes->values[i]);
    }
}

bool command_bench(const Options *options, const Runtime *runtime, Error *error) {
    Runtime sized = *runtime;
    if (!options->max_batch)
        raise_batch_limits(&sized.model, &options->batch);
    Model *model = runtime_load(&sized, options->paths[0], error);
    if (!model)
        return false;

    if (!options->json)
        print_heading(model, &sized.model);
    json_t *rows = json_array();
    bool ok = measure_all_sizes(model, options, rows, error);
    json_decref(rows);
    log_moves(model);
    model_release(model);
    return ok;
}
