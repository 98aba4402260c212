#include "model/backends/engine.h"

#include "base/integers.h"

bool engine_start(Engine *engine, const Backend *backend, const BackendSetup *setup, Error *error) {
    *engine = (Engine){.backend = backend, .setup = *setup, .memory.max_batch = setup->max_batch};
    if (!backend->supports(error))
        return false;
    engine->state = backend->create(setup, &engine->memory, error);
    return engine->state != NULL;
}

void engine_stop(Engine *engine) {
    if (engine->state)
        engine->backend->destroy(engine->state);
    engine->state = NULL;
}

const char *engine_precision(const Engine *engine) {
    if (engine->setup.products == PRODUCTS_BF16X3)
        return precision_name(PRECISION_FP32);
    return engine_products(engine);
}

const char *engine_products(const Engine *engine) {
    if (backend_is_gpu(engine->backend))
        return precision_name(engine->setup.precision);
    return products_name(engine->setup.products);
}

bool engine_run(const Engine *engine, const Batch *batch, Error *error) {
    for (int64_t first = 0; first < batch->count; first += engine->memory.max_batch) {
        Batch part = *batch;
        part.slots += first;
        part.count = min_i64(engine->memory.max_batch, batch->count - first);
        engine->backend->submit(engine->state, &part);
        if (!engine->backend->wait(engine->state, error))
            return false;
    }
    return true;
}
