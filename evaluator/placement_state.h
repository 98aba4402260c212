/* What the two halves of placement.h share: placement.c moves a model between the GPU and the CPU, and
 * placement_flights.c runs its batches there. */
#pragma once

#include "evaluator/recheck.h"
#include "model/load/gpu_selection.h"

/* It serves, then is retired, and is freed once no flight uses it. */
typedef struct GpuEngine {
    GpuChoice choice;
    int64_t number;       /* among its placement's */
    int64_t others_bytes; /* what other models held of the GPU when its batch size was last decided */
    int flights;
    bool is_wrong; /* it has given a wrong answer */
    struct GpuEngine *next_retired;
} GpuEngine;

struct Placement {
    ModelOptions options; /* only `precision` and `experiments` change, on the thread that maintains it */
    Probes baseline;      /* kept, since the CPU engine is another thread's by the time of a retry */
    Recheck *recheck;
    pthread_mutex_t cpu_lock; /* for the model's CPU engine */
    int64_t engines_started;
    Error mismatch; /* why FP16 or the experimental kernels were given up, if they were */

    pthread_mutex_t lock; /* for the rest, and for the engines' `flights` and `is_wrong` */
    GpuEngine *serving;   /* NULL while the model is on the CPU */
    GpuEngine *retired;
    bool has_news;
    bool awaits_restart; /* after a wrong answer, a safer way is still to be tried */
    Error failure;       /* why it is not on the GPU */
    int64_t retry_ns, retry_gap_ns;
    int64_t fallbacks, redone_positions, rechecked_positions, mismatched_positions;
};

/* These need the lock. */

void placement_retire_engine(Placement *placement);
void placement_leave_gpu(Placement *placement, const Error *why);

/* Takes the lock. Another model's batch may have poisoned the context, and then this leaves the GPU. */
void placement_lock(Placement *placement);
