/* The reports of /health and /models. These return a new reference, or NULL without memory. */
#pragma once

#include "server/routes/service.h"

/* "ok", "degraded", "loading" or "draining". A server that has no model is still loading. */
const char *health_status(Service *service);

/* Whether a GPU is expected, and was lost in a way that only a new process can cure. */
bool health_needs_restart(const Service *service);

/* `status` gets the one that it reports. */
json_t *health_report(Service *service, const char **status);
json_t *models_report(Service *service);
