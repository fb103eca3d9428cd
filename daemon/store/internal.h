/** @file
 * What the files of the store share with one another. */
#ifndef TS_STORE_INTERNAL_H
#define TS_STORE_INTERNAL_H

#include <stdatomic.h>

#include "common/lock.h"
#include "daemon/store/database.h"
#include "daemon/store/housekeeper.h"
#include "daemon/store/store.h"

struct ts_store {
	int folder, files, temporary; /* Descriptors of the state folder, files/ and tmp/. */
	struct ts_database *catalog, *cache;
	struct ts_housekeeper *housekeeper;
	uint64_t cache_limit;

	/** Keeps files/ in step with the catalog. Taken before a session. */
	pthread_mutex_t files_lock;
	atomic_uint_fast64_t binaries_version, spool_count, result_hits;

	/** Keeps an index from being opened while it is being removed. Taken inside a writing
	 * session. */
	pthread_mutex_t removal_lock;
	pthread_mutex_t open_indexes_lock;
	struct ts_stored_index *open_indexes;
};

/** Remove the catalog row of a file that is still cache, and its bytes if no other row has them. */
ts_must_check struct ts_error *ts_catalog_evict(struct ts_store *store, int64_t file);

/** Remove an index and its results, unless a request is reading it. */
ts_must_check struct ts_error *ts_indexes_drop(struct ts_store *store, int64_t generation);
/** The same for every index made from that file. */
ts_must_check struct ts_error *ts_indexes_drop_made_from(struct ts_store *store,
							 const char *digest);

ts_must_check struct ts_error *ts_cache_bytes(struct ts_store *store, uint64_t *ret);
/** Evict until the cache fits its limit, and give the space back to the file system. */
ts_must_check struct ts_error *ts_cache_trim(struct ts_store *store);

#endif
