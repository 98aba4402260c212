/* The routes that wait: for the batcher, or for a reload. */
#pragma once

#include "server/http/service.h"

Handled post_evaluate(Service *service, Exchange *exchange);
Handled post_infer(Service *service, Exchange *exchange);
Handled post_reload(Service *service, Exchange *exchange);

/* For HttpHandler. */
void waiting_resume(Exchange *exchange);
void waiting_forget(Exchange *exchange);

/* A reference to the model that the path names. Triton's clients often ask for version "1", which
 * here means whichever serves. */
Model *service_find_model(Service *service, const PathParts *parts, Error *error);
