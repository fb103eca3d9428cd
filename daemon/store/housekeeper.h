/** @file
 * The thread that does what no request should wait for: it stores results, records use, evicts,
 * and checkpoints the databases. */
#ifndef TS_HOUSEKEEPER_H
#define TS_HOUSEKEEPER_H

#include "daemon/store/store.h"

struct ts_housekeeper;

/** Called soon after writes, and at least once a minute. */
typedef void ts_tidy_function(struct ts_store *store);

ts_must_check struct ts_error *ts_housekeeper_create(struct ts_store *store, ts_tidy_function *tidy,
						     struct ts_housekeeper **ret);
/** Finishes the chores that are queued. Accepts NULL. */
void ts_housekeeper_destroy(struct ts_housekeeper *housekeeper);

typedef struct ts_error *ts_chore_function(struct ts_store *store, const void *argument,
					   size_t size);

/** Call @p function later with a copy of @p argument. A chore is dropped when the queue is full,
 * so only the speed of later requests may depend on it. */
void ts_housekeeper_defer(struct ts_housekeeper *housekeeper, ts_chore_function *function,
			  const void *argument, size_t size);
/** Say that the store was written to, so that it is trimmed and checkpointed soon. */
void ts_housekeeper_note_write(struct ts_housekeeper *housekeeper);

#endif
