#include "server/keys/rates.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_DIGITS = 10 }; /* so that one of them takes some nanoseconds */

const char *rate_name(WorkKind kind) {
    static const char *const names[WORK_KIND_COUNT] = {"positions-per-minute", "visits-per-minute"};
    return names[kind];
}

bool rate_read(const char *text, size_t length, int64_t *per_minute, Error *error) {
    if (length == strlen("unlimited") && strncasecmp(text, "unlimited", length) == 0) {
        *per_minute = RATE_UNLIMITED;
        return true;
    }
    bool is_number = length <= MAX_DIGITS && strspn(text, "0123456789") == length;
    *per_minute = is_number ? strtoll(text, NULL, 10) : 0;
    if (*per_minute < 1)
        return error_set(error, ERROR_BAD_VALUE, "a whole number from 1, of up to %d digits, or unlimited",
                         MAX_DIGITS);
    return true;
}
