/* Bodies that come compressed, with gzip or deflate. */
#pragma once

#include "server/http/http.h"

/* On the headers. It refuses any other compression. */
bool content_encoding_check(const Exchange *exchange, Error *error);

/* Replaces a compressed body with what it holds, which counts against the limits as if it had been sent. */
bool content_encoding_decode(Exchange *exchange, int64_t max_bytes, Error *error);
