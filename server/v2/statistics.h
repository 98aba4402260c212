/* Triton's statistics extension. */
#pragma once

#include "server/metrics.h"
#include "server/models/registry.h"

/* Each gives a whole reply. */
json_t *statistics_of_model(Metrics *metrics, const Model *model);
json_t *statistics_of_all(Metrics *metrics, Registry *registry);
