/* The play page and the JavaScript client, which are compiled in. */
#pragma once

#include "server/http/http.h"

/* Answers with the file at the exchange's path. */
Handled page_answer(Exchange *exchange);
