/** @file
 * What the files of the store share with one another. */
#ifndef TS_STORE_INTERNAL_H
#define TS_STORE_INTERNAL_H

#include <stdatomic.h>

#include "common/lock.h"
#include "daemon/store/backend.h"
#include "daemon/store/housekeeper.h"
#include "daemon/store/soundness.h"
#include "daemon/store/spool.h"
#include "daemon/store/sqlite.h"
#include "daemon/store/store.h"

/** In catalog.db, the space of the files that a replica has from its bucket. All are cache. */
#define TS_COPIES_SPACE "copies"

/** The spools of one space. */
struct ts_spool_account {
	LIST_ENTRY(ts_spool_account) siblings;
	LIST_HEAD(, ts_spool) spools;
	uint64_t data_bytes, cache_bytes;
	char space[];
};

struct ts_ledger {
	pthread_mutex_t lock; /* Nothing else is taken under it. */
	LIST_HEAD(, ts_spool_account) accounts;
	atomic_uint_fast64_t data_bytes, cache_bytes, scratch_bytes;
	LIST_HEAD(, ts_pin) pins;
};

struct ts_store {
	int folder, files, temporary;	   /* Descriptors of the state folder, files/ and tmp/. */
	struct ts_database *local, *cache; /* catalog.db and cache.db */
	struct ts_database *catalog;	   /* `local`, or the server's. */
	const struct ts_catalog_ops *catalog_ops;
	const struct ts_blob_ops *blob_ops;
	struct ts_housekeeper *housekeeper;
	struct ts_replica *replica; /* NULL for a single daemon. */
	struct ts_store_settings settings;
	struct ts_soundness soundness;
	struct ts_ledger ledger;
	/** Keeps two threads from making the same room. Taken before the files' lock. */
	pthread_mutex_t eviction_lock;

	/** Keeps files/ in step with the catalog. Taken before a session. */
	pthread_mutex_t files_lock;
	atomic_uint_fast64_t binaries_version, spool_count, result_hits, discarded_indexes;
	atomic_bool has_orphans; /* files/ may hold what no row refers to. */
	atomic_bool has_lost_files;
	int64_t review_at, scan_cursor; /* Of the housekeeper. */

	/** Keeps an index from being opened while it is being removed. Taken inside a session. */
	pthread_mutex_t removal_lock;
	pthread_mutex_t open_indexes_lock;
	LIST_HEAD(, ts_stored_index) open_indexes;
};

/** How many bytes the disk lacks to have @p free_bytes free. */
uint64_t ts_disk_shortfall(const struct ts_store *store, uint64_t free_bytes);
/** How much of the disk the cache leaves free at rest. */
uint64_t ts_disk_target(const struct ts_store *store);
/** Whether a file may grow by @p growth to @p size bytes, without any eviction. */
bool ts_disk_has_room(const struct ts_store *store, uint64_t size, uint64_t growth);
/** What must be free for that, and how much more an eviction should free so that the next write
 * need not evict again. */
uint64_t ts_disk_needed(const struct ts_store *store, uint64_t size, uint64_t growth,
			uint64_t *spare_ret);
/** Evict until it may, or refuse. The holds of @p space are respected. */
ts_must_check struct ts_error *ts_disk_require(struct ts_store *store, const char *space,
					       uint64_t size, uint64_t growth);
ts_must_check struct ts_error *ts_disk_is_full(void);
/** Refuse a file of @p size bytes for which no eviction could make room. */
ts_must_check struct ts_error *ts_disk_expect(struct ts_store *store, uint64_t size);
/** How much more data the disk takes, with that which is arriving, if the cache makes way. */
ts_must_check struct ts_error *ts_disk_room_for_data(struct ts_store *store, uint64_t *ret);
/** If the disk is full, free the few blocks that were set aside for a removal. */
void ts_disk_draw_on_reserve(const struct ts_store *store);
void ts_disk_refill_reserve(const struct ts_store *store);

/** The most that the cache may take while requests need more than its limit. */
uint64_t ts_work_room(const struct ts_store *store);
ts_must_check struct ts_error *ts_ledger_add(struct ts_ledger *ledger, struct ts_spool *spool,
					     const char *space);
void ts_ledger_remove(struct ts_ledger *ledger, struct ts_spool *spool);
/** Count @p size more bytes, against the quota if they may be data and fit it, else as cache. */
ts_must_check struct ts_error *ts_ledger_charge(struct ts_store *store, struct ts_spool *spool,
						uint64_t size);
void ts_ledger_note_finished(struct ts_ledger *ledger, struct ts_spool *spool);
/** Whether a request that is still in flight has brought this file. */
bool ts_ledger_holds(struct ts_ledger *ledger, const char *space, const char *digest);
/** Say that the catalog now accounts for the spool's bytes. */
void ts_spool_note_stored(struct ts_spool *spool);

/** Make ts_local_time() go on from the catalog's last reading. Call it before any thread starts. */
ts_must_check struct ts_error *ts_clock_resume(struct ts_database *catalog);
ts_must_check struct ts_error *ts_clock_save(struct ts_database *catalog);
/** Take times in the future as now, since their entries would outstay all others. */
ts_must_check struct ts_error *ts_clock_clamp_cache(struct ts_database *cache);

/** Open a file in files/. Fails like ts_catalog_open(). */
ts_must_check struct ts_error *ts_local_open(struct ts_store *store, const struct ts_file *file,
					     int *fd_ret);
ts_must_check struct ts_error *ts_local_verify(struct ts_store *store, const struct ts_file *file);
ts_must_check struct ts_error *ts_file_is_gone(const struct ts_file *file);
/** Notice the lost files that have been put back into files/. */
ts_must_check struct ts_error *ts_lost_take_back(struct ts_store *store);
/** See whether the next few thousand files of data are there and have their size. @p cursor is 0
 * before the first and after the last, when the number of lost files is logged. */
ts_must_check struct ts_error *ts_lost_scan(struct ts_store *store, int64_t *cursor);

/** For reading the catalog itself, and not what a replica remembers of it. */
struct ts_session ts_catalog_begin_reading(struct ts_store *store);
void ts_catalog_note_change(struct ts_store *store, bool of_binaries);
/** Finish a session that has deleted rows with these @p digests, and free what no row refers to
 * any more. Call it under the files' lock. */
ts_must_check struct ts_error *ts_catalog_finish_removal(struct ts_store *store,
							 struct ts_session *session,
							 const struct ts_string_set *digests);
/** Remove the data that has outlived the retention. */
ts_must_check struct ts_error *ts_catalog_expire(struct ts_store *store);
/** Remove the file @p digest from files/, with its indexes, unless a row refers to it. Call it
 * under the files' lock. */
ts_must_check struct ts_error *ts_catalog_release_bytes(struct ts_store *store, const char *digest);

/** Remove the catalog row of a file that is still cache and was not used since @p used_at, and its
 * bytes if no other row has them. */
ts_must_check struct ts_error *ts_catalog_evict(struct ts_store *store, int64_t file,
						int64_t used_at);

/** As ts_indexes_add(), without making room. */
ts_must_check struct ts_error *ts_indexes_insert(struct ts_store *store, const char *key,
						 const char *build_id,
						 const struct ts_file_vector *files,
						 int records_fd);
/** Remove an index and its results, unless a request is reading it. */
ts_must_check struct ts_error *ts_indexes_drop(struct ts_store *store, int64_t generation);
/** The same for every index made from that file. */
ts_must_check struct ts_error *ts_indexes_drop_made_from(struct ts_store *store,
							 const char *digest);

/** In microseconds. A client uploads a file and names it in its next request, so what is this fresh
 * is evicted last. */
#define TS_CACHE_GRACE INT64_C(30000000)

/** SQL: whether a hold is on the row `f` of `files` at the time ?1. @p column dates its use. */
#define TS_IS_HELD(column)                                                                         \
	"EXISTS (SELECT 1 FROM holds WHERE space = f.space AND since <= f." column " AND "         \
	"expires_at > ?1)"

bool ts_is_pinned(struct ts_store *store, const char *digest);

ts_must_check struct ts_error *ts_cache_bytes(struct ts_store *store, uint64_t *ret);
/** Evict until the cache fits its limit. */
ts_must_check struct ts_error *ts_cache_make_room(struct ts_store *store);
/** Make room, and forget old failures. */
ts_must_check struct ts_error *ts_cache_trim(struct ts_store *store);

typedef struct ts_error *ts_name_visitor(void *context, const char *name);
/** Visit each entry of @p folder, up to the first error. */
ts_must_check struct ts_error *ts_visit_folder(int folder, const char *label,
					       ts_name_visitor *visit, void *context);
/** Only while there is no spool. */
ts_must_check struct ts_error *ts_sweep_temporary_files(struct ts_store *store);
ts_must_check struct ts_error *ts_sweep_orphans(struct ts_store *store);
/** Move files/ away if the catalog is new, for with the catalog lost all would pass for orphans. */
ts_must_check struct ts_error *ts_set_unclaimed_files_aside(struct ts_store *store);

/** Create @p path if need be, and take the lock that a daemon holds on its state folder. */
ts_must_check struct ts_error *ts_lock_folder(const char *path, int *fd_ret);
/** Open the folder @p name in @p folder, which is created if need be. */
ts_must_check struct ts_error *ts_open_subfolder(int folder, const char *name, int *fd_ret);

#endif
