/* The routes that look at the models' files, and so wait for the reloader. */
#pragma once

#include "server/routes/service.h"

Handled post_reload(Service *service, Exchange *exchange);

/* Triton's model repository extension. */
Handled post_repository_index(Service *service, Exchange *exchange);
Handled post_repository_load(Service *service, Exchange *exchange);
Handled post_repository_unload(Service *service, Exchange *exchange);
