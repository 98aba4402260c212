#include "server/metrics.h"

#include "base/clock.h"
#include "base/integers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BOUNDS = 14, MAX_STATUSES = 16 };

static const double second_bounds[BOUNDS] = {1e-4,  2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01,
                                             0.025, 0.05,   0.1,  0.25, 1,      5,    30};
static const double search_bounds[BOUNDS] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                             1,     2.5,  5,     10,   30,  100,  300};
static const double size_bounds[BOUNDS] = {1, 2, 4, 8, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 4096};

typedef enum {
    REQUEST_SECONDS,
    QUEUE_SECONDS,
    BATCH_POSITIONS,
    SEARCH_SECONDS,
    HISTOGRAM_COUNT
} HistogramKind;

static const struct {
    const char *name, *help;
    const double *bounds;
} histograms[HISTOGRAM_COUNT] = {
    {"request_duration_seconds", "From a request's whole body to its answer.", second_bounds},
    {"queue_duration_seconds", "How long a position waited for its batch.", second_bounds},
    {"batch_size", "Positions in a batch.", size_bounds},
    {"search_duration_seconds", "From the whole body of a request to search to its last answer.",
     search_bounds},
};

static const struct {
    const char *name, *help;
} tallies[TALLY_COUNT] = {
    {"cache_hits_total", "Positions answered from the cache, or merged with an equal one in flight."},
    {"model_loads_total", "Loads and reloads that succeeded."},
    {"model_load_failures_total", "Loads and reloads that failed."},
    {"searches_total", "Positions that were searched."},
    {"search_visits_total", "Visits of those searches."},
    {"searches_cut_short_total", "Those that a limit, a shutdown or a client's leaving ended early."},
};

typedef struct {
    int64_t counts[BOUNDS + 1];
    double sum;
} Histogram;

typedef struct Series {
    struct Series *next;
    struct {
        unsigned status; /* 0 in a row that is free */
        int64_t count;
    } requests[MAX_STATUSES];
    Histogram histograms[HISTOGRAM_COUNT];
    int64_t tallies[TALLY_COUNT];
    Totals totals;
    char model[];
} Series;

struct Metrics {
    pthread_mutex_t lock;
    Series *first;
};

Metrics *metrics_create(void) {
    Metrics *metrics = calloc(1, sizeof *metrics);
    if (metrics)
        pthread_mutex_init(&metrics->lock, NULL);
    return metrics;
}

static void destroy_series(Series *series) {
    if (series)
        free(series->totals.batches);
    free(series);
}

void metrics_destroy(Metrics *metrics) {
    if (!metrics)
        return;
    for (Series *series = metrics->first, *next = NULL; series; series = next) {
        next = series->next;
        destroy_series(series);
    }
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}

static Series **link_to(Metrics *metrics, const char *model) {
    Series **link = &metrics->first;
    while (*link && strcmp((*link)->model, model) != 0)
        link = &(*link)->next;
    return link;
}

static Series *create_series(const char *model) {
    size_t bytes = strlen(model) + 1;
    Series *series = calloc(1, sizeof *series + bytes);
    if (!series)
        return NULL;
    memcpy(series->model, model, bytes);
    series->requests[0].status = 200; /* so that a rate exists from the start */
    return series;
}

/* Holds the lock unless it returns NULL. */
static Series *lock_series(Metrics *metrics, const char *model) {
    if (!metrics)
        return NULL;
    pthread_mutex_lock(&metrics->lock);
    Series **link = link_to(metrics, model);
    if (!*link)
        *link = create_series(model);
    Series *series = *link;
    if (!series)
        pthread_mutex_unlock(&metrics->lock);
    return series;
}

static void observe(Series *series, HistogramKind kind, double value) {
    int bucket = 0;
    while (bucket < BOUNDS && value > histograms[kind].bounds[bucket])
        bucket++;
    series->histograms[kind].counts[bucket]++;
    series->histograms[kind].sum += value;
}

/* A sum wraps round, as a counter may, after some centuries of positions' time. */
static void add_timed(Timed *timed, int64_t count, int64_t ns) {
    timed->count += count;
    timed->ns = (int64_t)(((uint64_t)timed->ns + (uint64_t)ns) & INT64_MAX);
}

static int64_t epoch_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * (NS_PER_SECOND / NS_PER_MS) + now.tv_nsec / NS_PER_MS;
}

static void record_answer(Metrics *metrics, const char *model, HistogramKind kind, unsigned status,
                          int64_t elapsed_ns) {
    Series *series = lock_series(metrics, model);
    if (!series)
        return;
    int row = 0;
    while (row < MAX_STATUSES - 1 && series->requests[row].status && series->requests[row].status != status)
        row++;
    series->requests[row].status = status;
    series->requests[row].count++;
    if (status == 200) /* quick refusals would hide slow answers */
        observe(series, kind, (double)elapsed_ns / NS_PER_SECOND);

    Totals *totals = &series->totals;
    add_timed(status == 200 ? &totals->successes : &totals->failures, 1, elapsed_ns);
    totals->last_request_ms = epoch_ms();
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_record_request(Metrics *metrics, const char *model, unsigned status, int64_t elapsed_ns) {
    record_answer(metrics, model, REQUEST_SECONDS, status, elapsed_ns);
}

void metrics_record_search(Metrics *metrics, const char *model, unsigned status, int64_t elapsed_ns) {
    record_answer(metrics, model, SEARCH_SECONDS, status, elapsed_ns);
}

static bool make_room_for_size(Totals *totals, int64_t size) {
    if (totals->batches && size < totals->batch_size_count)
        return true;
    Timed *grown = realloc(totals->batches, (size_t)(size + 1) * sizeof *grown);
    if (!grown)
        return false;
    memset(grown + totals->batch_size_count, 0,
           (size_t)(size + 1 - totals->batch_size_count) * sizeof *grown);
    totals->batches = grown;
    totals->batch_size_count = size + 1;
    return true;
}

void metrics_record_batch(Metrics *metrics, const char *model, const int64_t *waits_ns, int64_t count,
                          int64_t elapsed_ns) {
    Series *series = lock_series(metrics, model);
    if (!series)
        return;
    Totals *totals = &series->totals;
    observe(series, BATCH_POSITIONS, (double)count);
    for (int64_t i = 0; i < count; i++) {
        observe(series, QUEUE_SECONDS, (double)waits_ns[i] / NS_PER_SECOND);
        add_timed(&totals->queued, 1, waits_ns[i]);
    }

    add_timed(&totals->computed, count, count * elapsed_ns);
    totals->batch_count++;
    if (make_room_for_size(totals, count))
        add_timed(&totals->batches[count], 1, elapsed_ns);
    pthread_mutex_unlock(&metrics->lock);
}

bool metrics_copy_totals(Metrics *metrics, const char *model, Totals *totals) {
    const Series *series = lock_series(metrics, model);
    if (!series)
        return false;
    *totals = series->totals;
    totals->cache_hits = series->tallies[TALLY_CACHE_HITS];
    totals->batches = calloc((size_t)totals->batch_size_count + 1, sizeof(Timed));
    if (totals->batches && series->totals.batches)
        memcpy(totals->batches, series->totals.batches, (size_t)totals->batch_size_count * sizeof(Timed));
    pthread_mutex_unlock(&metrics->lock);
    return totals->batches != NULL;
}

void metrics_tally(Metrics *metrics, const char *model, Tally tally, int64_t amount) {
    if (amount == 0)
        return;
    Series *series = lock_series(metrics, model);
    if (!series)
        return;
    series->tallies[tally] += amount;
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_forget(Metrics *metrics, const char *model) {
    if (!metrics)
        return;
    pthread_mutex_lock(&metrics->lock);
    Series **link = link_to(metrics, model);
    Series *series = *link;
    if (series)
        *link = series->next;
    pthread_mutex_unlock(&metrics->lock);
    destroy_series(series);
}

void metrics_write_heading(TextBuffer *out, const char *name, const char *type, const char *help) {
    char text[400];
    snprintf(text, sizeof text, "# HELP boardeval_%s %s\n# TYPE boardeval_%s %s\n", name, help, name, type);
    buffer_text(out, text);
}

/* A printable string is escaped here as in JSON. */
void metrics_write_sample(TextBuffer *out, const char *name, const char *const *labels, double value) {
    buffer_text(out, "boardeval_");
    buffer_text(out, name);
    for (int i = 0; labels[i]; i += 2) {
        buffer_text(out, i == 0 ? "{" : ",");
        buffer_text(out, labels[i]);
        buffer_text(out, "=");
        buffer_string(out, labels[i + 1]);
    }
    char number[40];
    snprintf(number, sizeof number, "%s %.15g\n", labels[0] ? "}" : "", value);
    buffer_text(out, number);
}

static void write_histogram(TextBuffer *out, const Series *series, HistogramKind kind) {
    const Histogram *histogram = &series->histograms[kind];
    char name[80];
    int64_t count = 0;
    snprintf(name, sizeof name, "%s_bucket", histograms[kind].name);
    for (int bucket = 0; bucket <= BOUNDS; bucket++) {
        char bound[32] = "+Inf";
        if (bucket < BOUNDS)
            snprintf(bound, sizeof bound, "%g", histograms[kind].bounds[bucket]);
        count += histogram->counts[bucket];
        metrics_write_sample(out, name, (const char *[]){"model", series->model, "le", bound, NULL},
                             (double)count);
    }
    const char *labels[] = {"model", series->model, NULL};
    snprintf(name, sizeof name, "%s_sum", histograms[kind].name);
    metrics_write_sample(out, name, labels, histogram->sum);
    snprintf(name, sizeof name, "%s_count", histograms[kind].name);
    metrics_write_sample(out, name, labels, (double)count);
}

void metrics_write(Metrics *metrics, TextBuffer *out) {
    pthread_mutex_lock(&metrics->lock);
    metrics_write_heading(out, "requests_total", "counter",
                          "Requests to evaluate, infer or search, by HTTP status.");
    for (const Series *series = metrics->first; series; series = series->next)
        for (int row = 0; row < MAX_STATUSES && series->requests[row].status; row++) {
            char status[16];
            snprintf(status, sizeof status, "%u", series->requests[row].status);
            metrics_write_sample(out, "requests_total",
                                 (const char *[]){"model", series->model, "status", status, NULL},
                                 (double)series->requests[row].count);
        }
    for (HistogramKind kind = 0; kind < HISTOGRAM_COUNT; kind++) {
        metrics_write_heading(out, histograms[kind].name, "histogram", histograms[kind].help);
        for (const Series *series = metrics->first; series; series = series->next)
            if (series->model[0])
                write_histogram(out, series, kind);
    }
    for (Tally tally = 0; tally < TALLY_COUNT; tally++) {
        metrics_write_heading(out, tallies[tally].name, "counter", tallies[tally].help);
        for (const Series *series = metrics->first; series; series = series->next)
            if (series->model[0])
                metrics_write_sample(out, tallies[tally].name, (const char *[]){"model", series->model, NULL},
                                     (double)series->tallies[tally]);
    }
    pthread_mutex_unlock(&metrics->lock);
}
