/** @file
 * A temporary file in the state folder, digested as it is written. It disappears with its spool,
 * unless the catalog has taken it. One thread uses a spool at a time. */
#ifndef TS_SPOOL_H
#define TS_SPOOL_H

#include <sys/queue.h>

#include "daemon/store/digester.h"
#include "daemon/store/store.h"

enum ts_spool_purpose {
	TS_SPOOL_CACHE,
	TS_SPOOL_DATA,
	TS_SPOOL_EITHER, /* What follows it in the request may still decide. */
};

struct ts_quota {
	struct ts_limits limits;
	uint64_t left, total_left; /* Under the limit of the space, and of all spaces. */
	uint64_t disk_left;
	uint64_t left_for_guests;
	uint64_t largest_file; /* Of the space's data. */
};

struct ts_spool {
	int fd;
	uint64_t size;
	struct ts_digest digest; /* Set by ts_spool_finish(). */

	struct ts_store *store;
	struct ts_digester digester;
	char name[24];
	enum ts_spool_purpose purpose;
	struct ts_quota quota; /* As it was when the spool was created. */

	/* Under the ledger's lock. */
	struct ts_spool_account *account;
	LIST_ENTRY(ts_spool) siblings;
	uint64_t data_bytes, cache_bytes;
	bool is_finished;
};

/** Create a spool that counts against the limits of @p space. While it lives, eviction spares the
 * file that it became. */
ts_must_check struct ts_error *ts_spool_create_for(struct ts_store *store, const char *space,
						   enum ts_spool_purpose purpose,
						   struct ts_spool **ret);
/** The same, for the shared cache. */
ts_must_check struct ts_error *ts_spool_create(struct ts_store *store, struct ts_spool **ret);
/** Accepts NULL. */
void ts_spool_destroy(struct ts_spool *spool);
TS_DEFINE_CLEANUP(struct ts_spool *, ts_spool_destroy)

/** Refuse a file of @p size bytes if it could never be taken, before any of it is written. */
ts_must_check struct ts_error *ts_spool_expect(const struct ts_spool *spool, uint64_t size);
/** Grow by @p size bytes that the caller writes to the descriptor, as to a scratch file. */
ts_must_check struct ts_error *ts_spool_claim(struct ts_spool *spool, size_t size);
ts_must_check struct ts_error *ts_spool_write(struct ts_spool *spool, const void *bytes,
					      size_t size);
ts_must_check struct ts_error *ts_spool_finish(struct ts_spool *spool);
/** Write all of the file @p fd, which errors call @p name, and finish. */
ts_must_check struct ts_error *ts_spool_fill(struct ts_spool *spool, int fd, const char *name);

#endif
