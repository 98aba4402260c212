/* POST /v2/models/NAME/infer. */
#pragma once

#include "server/routes/service.h"

Handled post_infer(Service *service, Exchange *exchange);

/* A reference to the model that the path names. Triton's clients often ask for version "1", which
 * means whichever serves, unless the model has numbered versions. */
Model *service_find_model(Service *service, const PathParts *parts, Error *error);
