/** @file
 * A temporary file in the state folder, digested as it is written. It disappears with its spool,
 * unless the catalog has taken it. One thread uses a spool at a time. */
#ifndef TS_SPOOL_H
#define TS_SPOOL_H

#include "daemon/store/digester.h"
#include "daemon/store/store.h"

struct ts_spool {
	int fd;
	uint64_t size;
	struct ts_digest digest; /* Set by ts_spool_finish(). */

	struct ts_store *store;
	struct ts_digester digester;
	char name[24];
	bool is_stored;
};

ts_must_check struct ts_error *ts_spool_create(struct ts_store *store, struct ts_spool **ret);
/** Accepts NULL. */
void ts_spool_destroy(struct ts_spool *spool);
TS_DEFINE_CLEANUP(struct ts_spool *, ts_spool_destroy)

ts_must_check struct ts_error *ts_spool_write(struct ts_spool *spool, const void *bytes,
					      size_t size);
ts_must_check struct ts_error *ts_spool_finish(struct ts_spool *spool);

/** Open a file without a name, for what is too large for memory. */
ts_must_check struct ts_error *ts_store_scratch_file(struct ts_store *store, int *fd_ret);

#endif
