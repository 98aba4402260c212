#include "server/keys/search_bill.h"

#include "base/clock.h"
#include "base/integers.h"

/* With less than a usual search left, a 429 serves the caller better than a weak move. */
enum { DEPOSIT_VISITS = 800 };

Work search_bill_advance(const SearchRequest *request, const Caller *caller) {
    int64_t count = request->envelope.count;
    int64_t share = caller->rates.per_minute[WORK_VISITS] / max_i64(count, 1);
    int64_t deposit = clamp_i64(share, 1, DEPOSIT_VISITS);

    Work work = {.counts[WORK_POSITIONS] = count};
    for (int64_t i = 0; i < count; i++) {
        const SearchSettings *settings = &request->entries[i].settings;
        int64_t visits = settings->options.visits;
        if (settings->time_ns > 0 && (visits == 0 || visits > deposit))
            visits = deposit;
        work.counts[WORK_VISITS] += visits;
    }
    return work;
}

static bool is_limited(const SearchBill *bill) {
    return bill->caller.rates.per_minute[WORK_VISITS] != RATE_UNLIMITED;
}

bool search_bill_keep_up(SearchBill *bill, const SearchTask *task) {
    if (!is_limited(bill))
        return true;
    int64_t owed = search_task_visits(task) - bill->paid_visits;
    if (owed <= 0)
        return true;
    bill->paid_visits += owed;
    return allowances_charge(bill->allowances, &bill->caller, WORK_VISITS, owed, clock_now_ns());
}

void search_bill_settle(SearchBill *bill, const SearchTask *task) {
    if (!is_limited(bill))
        return;
    search_bill_keep_up(bill, task);
    Work unused = {.counts[WORK_VISITS] = bill->paid_visits - search_task_visits(task)};
    allowances_give_back(bill->allowances, &bill->caller, unused, clock_now_ns());
}
