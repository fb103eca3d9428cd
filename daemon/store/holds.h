/** @file
 * Keeps cached files from eviction while work needs them. Any thread may call. */
#ifndef TS_HOLDS_H
#define TS_HOLDS_H

#include "daemon/store/catalog.h"

enum {
	TS_HOLD_ID_SIZE = 8 /* In bytes; it is written in hex. */
};

/** For a job that takes many requests: from now on, what @p space sends or uses stays, beyond the
 * cache's limit, until the hold is removed or an hour has passed. Only another space's need for
 * the disk evicts it. */
ts_must_check struct ts_error *ts_hold_add(struct ts_store *store, const char *space,
					   char id_ret[2 * TS_HOLD_ID_SIZE + 1]);
/** Accepts an id that is unknown. */
void ts_hold_remove(struct ts_store *store, const char *space, const char *id);

/** Files that the daemon itself is working on. Members are private. */
struct ts_pin {
	LIST_ENTRY(ts_pin) siblings;
	struct ts_store *store;
	const struct ts_file_vector *files;
};

/** @p files is borrowed. */
void ts_pin_init(struct ts_pin *pin, struct ts_store *store, const struct ts_file_vector *files);
/** The files count as just used, so that they are still there for whoever waited for the work. */
void ts_pin_deinit(struct ts_pin *pin);

#endif
