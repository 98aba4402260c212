/* Runs a batch where its model is, and on the CPU whatever the GPU did not answer. */
#include "base/integers.h"
#include "evaluator/placement.h"
#include "evaluator/placement_state.h"

#include <assert.h>

int64_t placement_begin(Flight *flight, Model *model) {
    *flight = (Flight){.model = model};
    Placement *placement = model->placement;
    if (!placement)
        return model->engine.memory.max_batch;

    placement_lock(placement);
    GpuEngine *engine = placement->serving;
    if (engine)
        engine->flights++;
    pthread_mutex_unlock(&placement->lock);
    if (!engine)
        return model->engine.memory.max_batch;

    flight->on_gpu = true;
    flight->gpu_engine = engine;
    return engine->choice.engine.memory.max_batch;
}

void placement_submit(Flight *flight) {
    if (!flight->on_gpu || flight->batch.count == 0)
        return;
    const Engine *engine = &flight->gpu_engine->choice.engine;
    engine->backend->submit(engine->state, &flight->batch);
}

static bool run_on_cpu(const Model *model, Batch batch, Error *error) {
    for (int64_t i = 0; i < batch.count; i++) {
        batch.slots[i].backend = model->engine.backend->name;
        batch.slots[i].has_probabilities = false;
    }
    if (!model->placement)
        return engine_run(&model->engine, &batch, error);

    pthread_mutex_lock(&model->placement->cpu_lock);
    bool ok = engine_run(&model->engine, &batch, error);
    pthread_mutex_unlock(&model->placement->cpu_lock);
    return ok;
}

/* Neighbours go together. */
static bool redo_flagged(const Model *model, const Batch *batch, Error *error) {
    int64_t first = 0;
    while (first < batch->count) {
        int64_t count = 0;
        while (first + count < batch->count && batch->slots[first + count].needs_cpu)
            count++;
        if (count > 0 && !run_on_cpu(model, (Batch){.slots = batch->slots + first, .count = count}, error))
            return false;
        first += count + 1;
    }
    return true;
}

/* `flagged` gets the count of positions that the GPU handed back. */
static bool collect_answers(const Flight *flight, int64_t *flagged, Error *error) {
    const Engine *engine = &flight->gpu_engine->choice.engine;
    const Batch *batch = &flight->batch;
    if (batch->count == 0)
        return true;
    if (!engine->backend->wait(engine->state, error))
        return false;

    for (int64_t i = 0; i < batch->count; i++) {
        batch->slots[i].backend = engine->backend->name;
        if (batch->slots[i].needs_cpu)
            *flagged += 1;
    }
    RecheckSource source = {flight->gpu_engine->number, engine->setup.precision};
    recheck_offer(flight->model->placement->recheck, batch, source);
    return true;
}

/* Returns whether its answers stand. */
static bool finish_on_gpu(const Flight *flight) {
    Placement *placement = flight->model->placement;
    GpuEngine *engine = flight->gpu_engine;
    int64_t flagged = 0;
    Error error;
    bool ok = collect_answers(flight, &flagged, &error);

    pthread_mutex_lock(&placement->lock);
    assert(engine->flights > 0);
    engine->flights--;
    placement->redone_positions += flagged;
    if (ok)
        placement->retry_gap_ns = 0;
    else if (placement->serving) /* even a successor is in doubt, and may have the same fault */
        placement_leave_gpu(placement, &error);
    bool answers_stand = ok && !engine->is_wrong;
    pthread_mutex_unlock(&placement->lock);
    return answers_stand;
}

/* A named backend does not fall back, except for the moment that a change of precision takes. */
static bool may_use_cpu(Placement *placement, Error *why_not) {
    if (!placement || !placement->options.backend)
        return true;
    pthread_mutex_lock(&placement->lock);
    bool is_changing = placement->awaits_restart || placement->serving != NULL;
    if (!is_changing)
        *why_not = placement->failure;
    pthread_mutex_unlock(&placement->lock);
    return is_changing;
}

bool placement_finish(Flight *flight, Error *error) {
    Model *model = flight->model;
    if (flight->on_gpu && finish_on_gpu(flight))
        return redo_flagged(model, &flight->batch, error);
    if (!may_use_cpu(model->placement, error))
        return false;
    return run_on_cpu(model, flight->batch, error);
}

bool placement_run(Model *model, const Batch *batch, Error *error) {
    int64_t first = 0;
    while (first < batch->count) {
        Flight flight;
        int64_t most = placement_begin(&flight, model);
        flight.batch = (Batch){batch->slots + first, min_i64(most, batch->count - first), batch->step_ns};
        placement_submit(&flight);
        if (!placement_finish(&flight, error))
            return false;
        first += flight.batch.count;
    }
    return true;
}
