/** @file
 * A thread for what no request should wait for, such as storing results or evicting. */
#ifndef TS_HOUSEKEEPER_H
#define TS_HOUSEKEEPER_H

#include "daemon/store/store.h"

struct ts_housekeeper;

/** Returns how long it can wait until it is called again. */
typedef int64_t ts_tidy_function(struct ts_store *store);

/** @p tidy is first called after @p delay. */
ts_must_check struct ts_error *ts_housekeeper_create(struct ts_store *store, ts_tidy_function *tidy,
						     int64_t delay, struct ts_housekeeper **ret);
/** Finishes the chores that are queued. Accepts NULL. */
void ts_housekeeper_destroy(struct ts_housekeeper *housekeeper);

typedef struct ts_error *ts_chore_function(struct ts_store *store, const void *argument);

/** Call @p function later with a copy of @p argument. A chore is dropped when the queue is full,
 * so only the speed of later requests may depend on it. */
void ts_housekeeper_defer(struct ts_housekeeper *housekeeper, ts_chore_function *function,
			  const void *argument, size_t size);
/** Have it tidy after @p delay at the latest. */
void ts_housekeeper_wake(struct ts_housekeeper *housekeeper, int64_t delay);
/** Say that the store was written to, so that it is trimmed and checkpointed soon. */
void ts_housekeeper_note_write(struct ts_housekeeper *housekeeper);

/** How often to look for what lasts @p lifetime, which is 0 for ever. */
int64_t ts_interval_for(int64_t lifetime, int64_t longest);

#endif
