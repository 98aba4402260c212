/* The compute threads, shared by every model.
 *
 * Work has two levels. pool_run hands out whole tasks, such as a few positions through a whole
 * network. Inside a task, pool_share offers one loop to whichever threads have no task left. So a
 * lone position is split layer by layer, and a thread that the system delayed is helped to catch
 * up. There are no locks: work is claimed with atomics, and idle threads sleep on a futex. When other
 * processes take the cores, so that sharing loses time, tasks stop sharing for a while. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Pool Pool;

/* Does the items [begin, end) on the thread numbered `worker`. */
typedef void (*PoolWork)(void *context, int64_t begin, int64_t end, int worker);

/* The caller of pool_run counts as one of `threads`. Returns NULL if they cannot be started. */
Pool *pool_create(int threads);
void pool_destroy(Pool *pool);
int pool_threads(const Pool *pool);

/* Runs one or more tasks, one item each, and returns when all are done. Any thread may call it; calls
 * take turns. Tasks run with denormals flushed to zero, as they would cost a hundred cycles each. */
void pool_run(Pool *pool, int64_t count, PoolWork work, void *context);

/* The calling task's share of the threads, itself included. Only a task may ask. */
int64_t pool_team(const Pool *pool);

/* Does `count` items, with help if there is any and each piece would be worth the hand-off.
 * `item_cost` is in multiply-adds. Only a task may call it, with its own `worker`. */
void pool_share(Pool *pool, int worker, int64_t count, int64_t item_cost, PoolWork work, void *context);
