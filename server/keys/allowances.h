/* What each key has left of its rates. An allowance holds a minute's worth, and refills evenly. It outlasts a
 * reading of the key files. Any thread may call in. */
#pragma once

#include "server/keys/keys.h"

typedef struct Allowances Allowances;

/* Who sent a request. Zeros are a caller with no key and no limit. */
typedef struct {
    KeyHash key;
    Rates rates;
} Caller;

typedef struct {
    int64_t counts[WORK_KIND_COUNT];
} Work;

Allowances *allowances_create(void);
void allowances_destroy(Allowances *allowances);

/* Takes all of the work or none. After ERROR_RATE_LIMITED, it would fit in `*wait_seconds`. */
bool allowances_take(Allowances *allowances, const Caller *caller, Work work, int64_t now_ns,
                     int64_t *wait_seconds, Error *error);

void allowances_give_back(Allowances *allowances, const Caller *caller, Work work, int64_t now_ns);

/* For work that has been done, so it may run into debt. Returns whether any is left. */
bool allowances_charge(Allowances *allowances, const Caller *caller, WorkKind kind, int64_t count,
                       int64_t now_ns);
