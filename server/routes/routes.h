/* What each URL does, and who may call it. */
#pragma once

#include "server/routes/service.h"

HttpHandler routes_handler(Service *service);
