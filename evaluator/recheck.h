/* Now and then computes a position that the GPU has answered again on the CPU, to catch a GPU that goes
 * wrong after its check at load, or on positions unlike the probes.
 *
 * The thread that finishes GPU batches only copies a position out, and another does the rest. */
#pragma once

#include "model/model.h"

#include <pthread.h>

typedef struct Recheck Recheck;

/* `cpu_lock` guards the model's CPU engine. Both must outlive it. Returns NULL without memory. */
Recheck *recheck_create(const Model *model, pthread_mutex_t *cpu_lock);
void recheck_destroy(Recheck *recheck);

/* What answered a batch. */
typedef struct {
    int64_t engine_number;
    Precision precision;
} RecheckSource;

/* For a batch that the GPU has just finished. If a position is due, it copies one. Any thread may call it. */
void recheck_offer(Recheck *recheck, const Batch *batch, RecheckSource source);

typedef struct {
    RecheckSource source;
    bool is_mismatch;
    double difference, tolerance;
} RecheckVerdict;

/* Computes the position that was copied, or returns false if there is none. One thread at a time may
 * call it, and must do so often. */
bool recheck_run(Recheck *recheck, RecheckVerdict *verdict);
