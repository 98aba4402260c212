/* POST /evaluate. */
#pragma once

#include "server/routes/service.h"

Handled post_evaluate(Service *service, Exchange *exchange);
