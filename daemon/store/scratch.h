/** @file
 * A file without a name in the state folder, for what is too large for memory. It counts as cache.
 * Any thread may call. */
#ifndef TS_SCRATCH_H
#define TS_SCRATCH_H

#include <stdatomic.h>

#include "daemon/store/store.h"

/** A zeroed one is closed. */
struct ts_scratch {
	struct ts_store *store;
	int fd;
	atomic_uint_fast64_t size; /* As counted. */
};

ts_must_check struct ts_error *ts_scratch_open(struct ts_scratch *scratch, struct ts_store *store);
void ts_scratch_close(struct ts_scratch *scratch);

/** Write at @p offset, where nothing is yet, if the disk has room without any eviction. */
ts_must_check struct ts_error *ts_scratch_write(struct ts_scratch *scratch, const void *bytes,
						size_t size, uint64_t offset, const char *name);
/** Count what another process has written so far, and evict to make room for @p copies times as
 * much again. The holds of @p space are respected. */
ts_must_check struct ts_error *ts_scratch_follow(struct ts_scratch *scratch, const char *space,
						 unsigned copies);

#endif
