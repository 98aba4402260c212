/* Counts for each model's name, which outlive its reloads. Any thread may call in, and the
 * recording functions accept NULL. */
#pragma once

#include "server/json/text_buffer.h"

typedef struct Metrics Metrics;

Metrics *metrics_create(void);
void metrics_destroy(Metrics *metrics);

/* `model` is "" if the request got no further than that. */
void metrics_record_request(Metrics *metrics, const char *model, unsigned status, int64_t elapsed_ns);

/* The same for /search, whose times are kept apart. */
void metrics_record_search(Metrics *metrics, const char *model, unsigned status, int64_t elapsed_ns);

/* `waits_ns` has each position's time in the queue. */
void metrics_record_batch(Metrics *metrics, const char *model, const int64_t *waits_ns, int64_t count,
                          int64_t elapsed_ns);

typedef enum {
    TALLY_CACHE_HITS,
    TALLY_LOADS,
    TALLY_FAILED_LOADS,
    TALLY_SEARCHES,
    TALLY_SEARCH_VISITS,
    TALLY_SEARCHES_CUT_SHORT,
    TALLY_COUNT
} Tally;
void metrics_tally(Metrics *metrics, const char *model, Tally tally, int64_t amount);

/* How often something happened, and how long that took in all. */
typedef struct {
    int64_t count, ns;
} Timed;

typedef struct {
    int64_t last_request_ms;   /* since the epoch, or 0 */
    Timed successes, failures; /* of requests, searches too */
    Timed queued, computed;    /* of positions, each with the time of its whole batch */
    int64_t cache_hits, batch_count;
    Timed *batches; /* by their size */
    int64_t batch_size_count;
} Totals;

/* The caller frees `batches`. Returns false without memory. */
bool metrics_copy_totals(Metrics *metrics, const char *model, Totals *totals);

/* For a model that is gone, so that a folder of ever new checkpoints doesn't pile up. */
void metrics_forget(Metrics *metrics, const char *model);

/* These write Prometheus's text format. */
void metrics_write(Metrics *metrics, TextBuffer *out);
void metrics_write_heading(TextBuffer *out, const char *name, const char *type, const char *help);

/* `labels` has names and values in turn, and ends in NULL. */
void metrics_write_sample(TextBuffer *out, const char *name, const char *const *labels, double value);
