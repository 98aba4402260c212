/* How the parts of the stand-in driver reach each other. All need the lock. */
#pragma once

#include "tests/gpu/stand_in/stand_in.h"

#define DEVICE_BYTES ((size_t)16 << 30)

bool device_is_initialised(void);
bool device_context_is_current(void);
int device_max_shared_bytes(void);

/* Whether that setting is the start of the name. */
bool stand_in_names(const char *key, const char *name);

/* What events read: the real time, or under the setting `ticks`, a count of what has run. */
int64_t stand_in_clock_ns(void);

/* Device memory can be touched only while it is open. */
void memory_set_open(bool is_open);
void memory_check_guards(const char *culprit);
size_t memory_free_bytes(void);

/* Spoils whatever changes between the two. */
void memory_remember(void);
void memory_spoil_changes(void);

/* A copy waits for a wait on its own stream, whatever else is waited for. */
void streams_enqueue_copy(CUstream stream, void *to, const void *from, size_t bytes);
void streams_forbid_during_capture(const char *call);
void streams_drop_all(void);

/* After a hang no more work runs, and a call that waits for the device never returns. */
void streams_hang(void);
void streams_block_if_hung(void);

/* Lets go of the lock, so that other threads' calls go on. */
_Noreturn void stand_in_block_forever(void);

/* The second dimension of the latest launch's grid, which is a batch's count of positions. */
unsigned module_latest_positions(void);

/* When the context goes. These log what was left. */
void memory_release_all(void);
void streams_release_all(void);
