/* An allowance is kept as the time at which it will be full again. Work moves that time on by its share of a
 * minute, and fits if the time is then no more than a minute away. */
#include "server/keys/allowances.h"

#include "base/clock.h"
#include "base/integers.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Twice the keys of both files, since the searches of keys that have been replaced may still run. */
enum { ACCOUNT_COUNT = 4 * MAX_KEYS };

static const int64_t minute_ns = 60LL * NS_PER_SECOND;

typedef struct {
    KeyHash key;
    int64_t full_ns[WORK_KIND_COUNT];
} Account;

struct Allowances {
    pthread_mutex_t lock;
    Account accounts[ACCOUNT_COUNT];
};

Allowances *allowances_create(void) {
    Allowances *allowances = calloc(1, sizeof *allowances);
    if (allowances)
        pthread_mutex_init(&allowances->lock, NULL);
    return allowances;
}

void allowances_destroy(Allowances *allowances) {
    if (!allowances)
        return;
    pthread_mutex_destroy(&allowances->lock);
    free(allowances);
}

static int64_t wholly_full_ns(const Account *account) {
    return max_i64(account->full_ns[WORK_POSITIONS], account->full_ns[WORK_VISITS]);
}

/* Under the lock. A new key takes the place of the account that has been full for longest. */
static Account *open_account(Allowances *allowances, const KeyHash *key, int64_t now_ns) {
    Account *account = NULL;
    Account *idlest = allowances->accounts;
    for (int i = 0; i < ACCOUNT_COUNT && !account; i++) {
        Account *other = &allowances->accounts[i];
        if (memcmp(&other->key, key, sizeof *key) == 0)
            account = other;
        else if (wholly_full_ns(other) < wholly_full_ns(idlest))
            idlest = other;
    }
    if (!account) {
        account = idlest;
        *account = (Account){.key = *key};
    }

    for (WorkKind kind = 0; kind < WORK_KIND_COUNT; kind++)
        account->full_ns[kind] = max_i64(account->full_ns[kind], now_ns);
    return account;
}

static int64_t cost_ns(const Caller *caller, WorkKind kind, int64_t count) {
    int64_t rate = caller->rates.per_minute[kind];
    if (rate == RATE_UNLIMITED)
        return 0;
    return (int64_t)((double)count / (double)rate * (double)minute_ns);
}

static bool is_unlimited(const Caller *caller) {
    const int64_t *rates = caller->rates.per_minute;
    return rates[WORK_POSITIONS] == RATE_UNLIMITED && rates[WORK_VISITS] == RATE_UNLIMITED;
}

static const char *noun_of(WorkKind kind) {
    return kind == WORK_POSITIONS ? "positions" : "visits";
}

/* What could never fit is too large, not worth a retry. */
static bool check_size(const Caller *caller, Work work, Error *error) {
    for (WorkKind kind = 0; kind < WORK_KIND_COUNT; kind++) {
        int64_t rate = caller->rates.per_minute[kind];
        if (rate != RATE_UNLIMITED && work.counts[kind] > rate)
            return error_set(error, ERROR_TOO_LARGE,
                             "the request has %" PRId64 " %s, and your limit is %" PRId64
                             " a minute; ask for fewer, or have %s raised",
                             work.counts[kind], noun_of(kind), rate, rate_name(kind));
    }
    return true;
}

bool allowances_take(Allowances *allowances, const Caller *caller, Work work, int64_t now_ns,
                     int64_t *wait_seconds, Error *error) {
    if (is_unlimited(caller))
        return true;
    if (!check_size(caller, work, error))
        return false;

    pthread_mutex_lock(&allowances->lock);
    Account *account = open_account(allowances, &caller->key, now_ns);
    Account after = *account;
    int64_t wait_ns = 0;
    WorkKind scarcest = WORK_POSITIONS;
    for (WorkKind kind = 0; kind < WORK_KIND_COUNT; kind++) {
        int64_t cost = cost_ns(caller, kind, work.counts[kind]);
        after.full_ns[kind] += cost;
        int64_t excess_ns = after.full_ns[kind] - now_ns - minute_ns;
        if (cost > 0 && excess_ns > wait_ns) {
            wait_ns = excess_ns;
            scarcest = kind;
        }
    }
    if (wait_ns == 0)
        *account = after;
    pthread_mutex_unlock(&allowances->lock);
    if (wait_ns == 0)
        return true;

    *wait_seconds = (wait_ns + NS_PER_SECOND - 1) / NS_PER_SECOND;
    return error_set(error, ERROR_RATE_LIMITED,
                     "the request would pass your limit of %" PRId64 " %s a minute; retry in %" PRId64 " s",
                     caller->rates.per_minute[scarcest], noun_of(scarcest), *wait_seconds);
}

void allowances_give_back(Allowances *allowances, const Caller *caller, Work work, int64_t now_ns) {
    if (is_unlimited(caller))
        return;
    pthread_mutex_lock(&allowances->lock);
    Account *account = open_account(allowances, &caller->key, now_ns);
    for (WorkKind kind = 0; kind < WORK_KIND_COUNT; kind++)
        account->full_ns[kind] -= cost_ns(caller, kind, work.counts[kind]);
    pthread_mutex_unlock(&allowances->lock);
}

bool allowances_charge(Allowances *allowances, const Caller *caller, WorkKind kind, int64_t count,
                       int64_t now_ns) {
    pthread_mutex_lock(&allowances->lock);
    Account *account = open_account(allowances, &caller->key, now_ns);
    account->full_ns[kind] += cost_ns(caller, kind, count);
    bool has_more = account->full_ns[kind] - now_ns < minute_ns;
    pthread_mutex_unlock(&allowances->lock);
    return has_more;
}
