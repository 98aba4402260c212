/* What one request's searches take of their caller's allowance.
 *
 * Visits that are asked for are paid in advance, and those that are not made are given back. A search on the
 * clock may make any number, so it pays a deposit, and the rest as it goes. */
#pragma once

#include "server/api/search_task.h"
#include "server/keys/allowances.h"

typedef struct {
    Allowances *allowances;
    Caller caller;
    int64_t paid_visits;
} SearchBill;

/* What to take before the searches start. */
Work search_bill_advance(const SearchRequest *request, const Caller *caller);

/* Pays for the visits so far. Returns false if the searches must stop. */
bool search_bill_keep_up(SearchBill *bill, const SearchTask *task);

/* Once the task has ended, in any way. */
void search_bill_settle(SearchBill *bill, const SearchTask *task);
