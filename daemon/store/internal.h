/** @file
 * What the files of the store share with one another. */
#ifndef TS_STORE_INTERNAL_H
#define TS_STORE_INTERNAL_H

#include <stdatomic.h>

#include "common/lock.h"
#include "daemon/store/database.h"
#include "daemon/store/housekeeper.h"
#include "daemon/store/soundness.h"
#include "daemon/store/spool.h"
#include "daemon/store/store.h"

struct ts_store {
	int folder, files, temporary; /* Descriptors of the state folder, files/ and tmp/. */
	struct ts_database *catalog, *cache;
	struct ts_housekeeper *housekeeper;
	struct ts_store_settings settings;
	struct ts_soundness soundness;

	/** Keeps files/ in step with the catalog. Taken before a session. */
	pthread_mutex_t files_lock;
	atomic_uint_fast64_t binaries_version, spool_count, result_hits;
	atomic_bool has_orphans; /* files/ may hold what no row refers to. */

	/** Keeps an index from being opened while it is being removed. Taken inside a writing
	 * session. */
	pthread_mutex_t removal_lock;
	pthread_mutex_t open_indexes_lock;
	struct ts_stored_index *open_indexes;
};

enum {
	TS_LEAST_CHARGE = 4096 /* As in the catalog's schema. */
};

struct ts_quota {
	uint64_t left, total_left; /* Under the limit of the space, and of all spaces. */
	uint64_t largest_file;	   /* Of the space's data. */
};

ts_must_check struct ts_error *ts_quota_read(struct ts_store *store, const char *space,
					     struct ts_quota *ret);
/** Refuse @p size more bytes unless they fit. */
ts_must_check struct ts_error *ts_quota_require(const struct ts_store *store,
						const struct ts_quota *quota, uint64_t size);
/** Refuse a file as data unless it fits or is data already. Call it under the files' lock. */
ts_must_check struct ts_error *ts_quota_admit(struct ts_store *store, const char *space,
					      const char *digest, uint64_t size);

/** How many bytes the disk lacks for a file to grow by @p size. */
uint64_t ts_disk_shortfall(const struct ts_store *store, uint64_t size);
/** If the disk is full, free the few blocks that were set aside for a removal. */
void ts_disk_draw_on_reserve(const struct ts_store *store);
void ts_disk_refill_reserve(const struct ts_store *store);

/** Say that the catalog now accounts for the spool's bytes. */
void ts_spool_note_stored(struct ts_spool *spool);

/** Remove the data that has outlived the retention. */
ts_must_check struct ts_error *ts_catalog_expire(struct ts_store *store);
/** Remove the file @p digest from files/, with its indexes, unless a row refers to it. Call it
 * under the files' lock. */
ts_must_check struct ts_error *ts_catalog_release_bytes(struct ts_store *store, const char *digest);

/** Remove the catalog row of a file that is still cache, and its bytes if no other row has them. */
ts_must_check struct ts_error *ts_catalog_evict(struct ts_store *store, int64_t file);

/** Remove an index and its results, unless a request is reading it. */
ts_must_check struct ts_error *ts_indexes_drop(struct ts_store *store, int64_t generation);
/** The same for every index made from that file. */
ts_must_check struct ts_error *ts_indexes_drop_made_from(struct ts_store *store,
							 const char *digest);

ts_must_check struct ts_error *ts_cache_bytes(struct ts_store *store, uint64_t *ret);
/** Evict until the cache fits its limit. */
ts_must_check struct ts_error *ts_cache_make_room(struct ts_store *store);
/** The same, and give the space back to the file system. */
ts_must_check struct ts_error *ts_cache_trim(struct ts_store *store);

#endif
