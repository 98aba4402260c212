#include "base/clock.h"
#include "server/keys/allowances.h"

#include <criterion/criterion.h>

static const int64_t start_ns = 5LL * NS_PER_SECOND;

static Caller caller_numbered(int number, int64_t positions, int64_t visits) {
    Caller caller = {.rates = {{positions, visits}}};
    caller.key.bytes[0] = number & 0xff;
    caller.key.bytes[1] = number >> 8;
    return caller;
}

/* The seconds to wait, or 0 if the work was taken. */
static int64_t ask(Allowances *allowances, const Caller *caller, Work work, int64_t ms) {
    Error error;
    int64_t wait_seconds = -1;
    if (allowances_take(allowances, caller, work, start_ns + ms * NS_PER_MS, &wait_seconds, &error))
        return 0;
    return wait_seconds;
}

Test(allowances, refill_evenly_up_to_a_minutes_worth) {
    Allowances *allowances = allowances_create();
    Caller caller = caller_numbered(1, 120, RATE_UNLIMITED);
    cr_assert_eq(ask(allowances, &caller, (Work){{120}}, 0), 0);
    cr_assert_eq(ask(allowances, &caller, (Work){{20}}, 0), 10);
    cr_assert_eq(ask(allowances, &caller, (Work){{20}}, 9999), 1);
    cr_assert_eq(ask(allowances, &caller, (Work){{20}}, 10000), 0);
    cr_assert_eq(ask(allowances, &caller, (Work){{120}}, 3600000), 0);
    cr_assert_eq(ask(allowances, &caller, (Work){{1}}, 3600000), 1);
    allowances_destroy(allowances);
}

Test(allowances, take_both_kinds_or_neither) {
    Allowances *allowances = allowances_create();
    Caller caller = caller_numbered(1, 3, 600);
    cr_assert_eq(ask(allowances, &caller, (Work){{1, 600}}, 0), 0);
    cr_assert_eq(ask(allowances, &caller, (Work){{2, 100}}, 0), 10);
    allowances_give_back(allowances, &caller, (Work){{0, 100}}, start_ns);
    cr_assert_eq(ask(allowances, &caller, (Work){{2, 100}}, 0), 0);
    allowances_destroy(allowances);
}

Test(allowances, a_debt_of_visits_delays_only_searches) {
    Allowances *allowances = allowances_create();
    Caller caller = caller_numbered(1, 10, 60);
    cr_assert(allowances_charge(allowances, &caller, WORK_VISITS, 30, start_ns));
    cr_assert(!allowances_charge(allowances, &caller, WORK_VISITS, 60, start_ns));
    cr_assert_eq(ask(allowances, &caller, (Work){{1, 1}}, 0), 31);
    cr_assert_eq(ask(allowances, &caller, (Work){{1, 0}}, 0), 0);
    allowances_destroy(allowances);
}

Test(allowances, ever_new_keys_do_not_free_a_spent_one) {
    Allowances *allowances = allowances_create();
    Caller spent = caller_numbered(1, 60, RATE_UNLIMITED);
    cr_assert_eq(ask(allowances, &spent, (Work){{60}}, 0), 0);
    for (int number = 2; number < 1000; number++) {
        Caller other = caller_numbered(number, 60, RATE_UNLIMITED);
        cr_assert_eq(ask(allowances, &other, (Work){{1}}, 0), 0);
    }
    cr_assert_eq(ask(allowances, &spent, (Work){{1}}, 0), 1);
    allowances_destroy(allowances);
}
