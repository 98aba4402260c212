/* GET /metrics: what has been counted, and the state of the models and the server now. */
#pragma once

#include "server/routes/service.h"

Handled scrape_answer(Service *service, Exchange *exchange);
