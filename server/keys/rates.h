/* How much work one key may ask for. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef enum { WORK_POSITIONS, WORK_VISITS, WORK_KIND_COUNT } WorkKind;

enum { RATE_UNLIMITED = 0, RATE_NOT_GIVEN = -1 };

typedef struct {
    int64_t per_minute[WORK_KIND_COUNT];
} Rates;

/* "positions-per-minute" and so on, which name the flags and the settings in a key file. */
const char *rate_name(WorkKind kind);

/* Reads a number, or "unlimited". On failure the message says what was expected. */
bool rate_read(const char *text, size_t length, int64_t *per_minute, Error *error);
