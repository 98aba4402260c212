/* A trial is a copy of a bucket with one thing changed. It takes the bucket's place only once it has
 * passed the check, so whatever goes wrong, the bucket keeps graphs that have passed. */
#include "model/backends/cuda/tuning.h"

#include "base/clock.h"
#include "base/integers.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_WAYS = STANDARD_KERNEL_COUNT + 2 * LIBRARY_COUNT };

/* For the layers of all buckets together. */
static const int64_t layer_budget_ns = (int64_t)5 * NS_PER_SECOND;

/* A change must save 5%, or noise would decide. */
static bool is_clearly_faster(double ms, double former_ms) {
    return ms < 0.95 * former_ms;
}

static bool can_go_on(const Tuning *tuning) {
    return tuning->failure->code == ERROR_NONE && !tuning->graphs->context->is_lost;
}

static void note_setback(const Tuning *tuning, const Bucket *bucket, const char *name, const Error *why) {
    if (tuning->setback->code != ERROR_NONE)
        return;
    *tuning->setback = *why;
    error_prefix(tuning->setback, "%s is not used for batches of %d: ", name, (int)bucket->positions);
}

/* If the captured trial passes, the two change places. */
static bool adopt(const Tuning *tuning, Bucket *bucket, Bucket *trial, Error *error) {
    Bucket former = *bucket;
    *bucket = *trial;
    if (!tuning->check.check(tuning->check.data, bucket->positions, error)) {
        *bucket = former;
        return false;
    }
    *trial = former;
    return true;
}

static Bucket trial_of(const Bucket *bucket) {
    Bucket trial = *bucket;
    trial.usual = NULL;
    trial.whole = NULL;
    return trial;
}

static bool adopt_if_faster(const Tuning *tuning, Bucket *bucket, Bucket *trial, Error *error) {
    if (!graphs_capture_bucket(tuning->graphs, trial, tuning->stream, error))
        return false;
    if (tuning->mode == EXPERIMENTS_ALWAYS)
        return adopt(tuning, bucket, trial, error);

    double former_ms = 0;
    double ms = 0;
    if (!graphs_time_bucket(tuning->graphs, bucket, tuning->stream, &former_ms, error))
        return false;
    if (!graphs_time_bucket(tuning->graphs, trial, tuning->stream, &ms, error))
        return false;
    if (!is_clearly_faster(ms, former_ms))
        return true;
    return adopt(tuning, bucket, trial, error);
}

static void try_experiments(const Tuning *tuning, Bucket *bucket) {
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT && can_go_on(tuning); experiment++) {
        Bucket trial = trial_of(bucket);
        trial.experiments |= experiment_bit(experiment);
        if (!tuning->graphs->program->has_variant[trial.experiments])
            continue;
        Error why;
        if (!adopt_if_faster(tuning, bucket, &trial, &why))
            note_setback(tuning, bucket, cuda_experiments[experiment].name, &why);
        graphs_clear_bucket(tuning->graphs, &trial);
    }
}

static const char *way_name(LayerWay way) {
    if (way.library == NO_LIBRARY || way.kernel != KERNEL_affine)
        return cuda_kernels[way.kernel].name;
    return library_name(way.library);
}

static Bucket trial_with_way(const Bucket *bucket, const Launch *layer, LayerWay way) {
    Bucket trial = trial_of(bucket);
    trial.is_tuned[layer->layer.shape] = true;
    trial.ways[layer->layer.shape] = way;
    return trial;
}

static bool adopt_way(const Tuning *tuning, Bucket *bucket, const Launch *layer, LayerWay way) {
    Bucket trial = trial_with_way(bucket, layer, way);
    Error why;
    bool ok = graphs_capture_bucket(tuning->graphs, &trial, tuning->stream, &why);
    if (ok)
        ok = adopt(tuning, bucket, &trial, &why);
    if (!ok)
        note_setback(tuning, bucket, way_name(way), &why);
    graphs_clear_bucket(tuning->graphs, &trial);
    return ok;
}

typedef struct {
    LayerWay way;
    double ms;
} TimedWay;

/* `layer` is a LAUNCH_CONV. The launches of its other ways follow it. Returns how many there are. */
static int list_ways(const Program *program, const Launch *layer, TimedWay *ways) {
    /* The time may run out. So the tiles go before the libraries, which may be slow to prepare, and the
     * largest go first, since the smallest can be very slow. */
    int count = 0;
    for (int tile = STANDARD_KERNEL_COUNT - 1; tile >= 0; tile--)
        if (cuda_kernels[tile].element_bytes == storage_bytes(layer->storage))
            ways[count++].way = (LayerWay){NO_LIBRARY, (KernelId)tile};

    const Launch *end = program->launches + program->launch_count;
    for (const Launch *next = layer + 1; next < end && launch_serves_a_library(next); next++)
        if (next->kind == LAUNCH_EPILOGUE)
            ways[count++].way = (LayerWay){next->library, next->kernel};
    return count;
}

/* It is infinite if the way is refused. */
static double time_way(const Tuning *tuning, const Bucket *bucket, const Launch *layer, LayerWay way) {
    Bucket trial = trial_with_way(bucket, layer, way);
    double ms = 0;
    Error why;
    if (graphs_time_shape(tuning->graphs, &trial, layer->layer.shape, tuning->stream, &ms, &why))
        return ms;
    note_setback(tuning, bucket, way.library == NO_LIBRARY ? way_name(way) : library_name(way.library), &why);
    return INFINITY;
}

static int compare_times(const void *a, const void *b) {
    double first = ((const TimedWay *)a)->ms;
    double second = ((const TimedWay *)b)->ms;
    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

static void tune_shape(const Tuning *tuning, Bucket *bucket, const Launch *layer, int64_t deadline_ns) {
    double former_ms = time_way(tuning, bucket, layer, bucket_way(tuning->graphs->context, bucket, layer));
    TimedWay ways[MAX_WAYS];
    int count = list_ways(tuning->graphs->program, layer, ways);
    int timed = 0;
    for (; timed < count && clock_now_ns() < deadline_ns && can_go_on(tuning); timed++)
        ways[timed].ms = time_way(tuning, bucket, layer, ways[timed].way);

    qsort(ways, (size_t)timed, sizeof *ways, compare_times);
    for (int i = 0; i < timed && is_clearly_faster(ways[i].ms, former_ms) && can_go_on(tuning); i++)
        if (adopt_way(tuning, bucket, layer, ways[i].way))
            return;
}

static void force_epilogue(const Tuning *tuning, Bucket *bucket, const Launch *layer) {
    LibraryKind library = bucket_way(tuning->graphs->context, bucket, layer).library;
    TimedWay ways[MAX_WAYS];
    int count = list_ways(tuning->graphs->program, layer, ways);
    for (int i = 0; i < count; i++)
        if (ways[i].way.library == library && ways[i].way.kernel == KERNEL_epilogue)
            adopt_way(tuning, bucket, layer, ways[i].way);
}

/* A layer of the shape that has the most arithmetic, of those that are left, or NULL. */
static const Launch *next_shape(const Program *program, const Bucket *bucket, const bool *is_done) {
    double work[MAX_TUNED_SHAPES] = {0};
    const Launch *largest = NULL;
    for (int i = 0; i < program->launch_count; i++) {
        const Launch *launch = &program->launches[i];
        int shape = launch->layer.shape;
        if (launch->kind != LAUNCH_CONV || launch->variant != bucket->experiments ||
            shape >= MAX_TUNED_SHAPES || is_done[shape])
            continue;
        const ConvParams *conv = &launch->params.conv;
        work[shape] += (double)conv->rows_per_position * conv->out_channels * conv->in_channels *
                       conv->y.size * conv->x.size;
        if (!largest || work[shape] > work[largest->layer.shape])
            largest = launch;
    }
    return largest;
}

static void tune_layers(const Tuning *tuning, Bucket *bucket, bool *is_done, int64_t budget_ns) {
    int64_t deadline_ns = clock_now_ns() + budget_ns;
    while (can_go_on(tuning)) {
        const Launch *layer = next_shape(tuning->graphs->program, bucket, is_done);
        if (!layer)
            return;
        if (tuning->mode == EXPERIMENTS_ALWAYS)
            force_epilogue(tuning, bucket, layer);
        else if (clock_now_ns() < deadline_ns)
            tune_shape(tuning, bucket, layer, deadline_ns);
        else
            return;
        is_done[layer->layer.shape] = true;
    }
}

/* The layers go first, so that an experiment has to beat the standard kernels at their best. They go
 * again for the shapes that an experiment brings. Returns the time that they took. */
static int64_t tune_bucket(const Tuning *tuning, Bucket *bucket, int64_t budget_ns) {
    bool is_done[MAX_TUNED_SHAPES] = {false};
    int64_t start_ns = clock_now_ns();
    tune_layers(tuning, bucket, is_done, budget_ns * 2 / 3);
    int64_t spent_ns = clock_now_ns() - start_ns;

    try_experiments(tuning, bucket);

    start_ns = clock_now_ns();
    tune_layers(tuning, bucket, is_done, budget_ns - spent_ns);
    return spent_ns + clock_now_ns() - start_ns;
}

/* What the small buckets leave of their share goes to the large ones, which need it. What one takes beyond
 * its share is not made up for, since a library's first call may take seconds. */
void tuning_run(const Tuning *tuning) {
    Graphs *graphs = tuning->graphs;
    int64_t left_ns = layer_budget_ns;
    for (int i = 0; i < graphs->bucket_count && can_go_on(tuning); i++) {
        int64_t share_ns = left_ns / (graphs->bucket_count - i);
        int64_t spent_ns = tune_bucket(tuning, &graphs->buckets[i], share_ns);
        left_ns -= min_i64(spent_ns, share_ns);
    }
}
