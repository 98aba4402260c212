/* Everything that the routes use. Only `phase` changes once the HTTP threads can read a field. */
#pragma once

#include "evaluator/evaluator.h"
#include "server/http/access.h"
#include "server/models/reloader.h"
#include "server/routes/search_threads.h"

typedef enum { PHASE_LOADING, PHASE_SERVING, PHASE_DRAINING } Phase;

typedef struct {
    _Atomic Phase phase;
    Registry *registry;
    Evaluator *evaluator;
    SearchThreads *search_threads;
    Reloader *reloader; /* set before the phase leaves loading */
    Access *access;
    Allowances *allowances;
    Metrics *metrics;
    ModelOptions model_options;
    EvaluatorOptions evaluator_options;
    HttpLimits limits;
    SearchLimits search_limits;
    bool expects_gpu;
} Service;

typedef Handled (*RouteHandler)(Service *service, Exchange *exchange);
