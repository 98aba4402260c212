/* A backend together with its state for one graph. */
#pragma once

#include "model/backends/backend.h"

typedef struct {
    const Backend *backend;
    void *state;
    BackendSetup setup;
    BackendMemory memory;
} Engine;

bool engine_start(Engine *engine, const Backend *backend, const BackendSetup *setup, Error *error);

/* Accepts an engine that is zeroed or already stopped. */
void engine_stop(Engine *engine);

/* The accuracy of its answers, and what its layers multiply. They differ for three BF16 products. */
const char *engine_precision(const Engine *engine);
const char *engine_products(const Engine *engine);

/* Computes any number of positions, a batch at a time. One thread at a time may call it. */
bool engine_run(const Engine *engine, const Batch *batch, Error *error);
