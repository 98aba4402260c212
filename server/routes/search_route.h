/* POST /search. */
#pragma once

#include "server/routes/service.h"

Handled post_search(Service *service, Exchange *exchange);
