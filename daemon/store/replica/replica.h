/** @file
 * A store whose truth is a bucket that several daemons share (docs/replicas.md). The catalog then
 * mirrors the part of the bucket that was asked about: each of its reads first *looks* at the
 * bucket. Every function may be called from any thread, also for a store that is no replica. */
#ifndef TS_REPLICA_H
#define TS_REPLICA_H

#include "daemon/s3/s3.h"
#include "daemon/store/catalog.h"

/** How old an answer from the mirror may be. 0 if the store is no replica. */
int64_t ts_replica_delay(const struct ts_store *store);
/** False if the store is no replica. */
bool ts_replica_state(const struct ts_store *store, struct ts_s3_state *ret);
/** End all talk with the bucket, now and from now on. */
void ts_replica_stop(struct ts_store *store);

/** Governs the looks of a thread's reads, from ts_viewpoint_enter() to ts_viewpoint_leave(). Set
 * the first members, and zero the rest. Times are those of ts_now(). */
struct ts_viewpoint {
	int64_t since; /* A look that began at this time or later need not be repeated. */
	enum ts_s3_patience patience;
	bool offline; /* Do not look at all. */

	int64_t oldest_look;	  /* Of those that the reads relied on. 0: one never happened. */
	struct ts_error *failure; /* The reads go on without the bucket. The caller owns it. */
	struct ts_string_set listed_units, crowded_units;
};

void ts_viewpoint_enter(struct ts_viewpoint *viewpoint);
void ts_viewpoint_leave(struct ts_viewpoint *viewpoint);

/** As ts_catalog_find_by_key() into empty @p files, but what it finds may be as old as the delay.
 */
ts_must_check struct ts_error *ts_replica_find_by_key(struct ts_store *store, const char *space,
						      const char *key,
						      struct ts_file_vector *files);

/** The error is TS_ERROR_MISSING unless the bucket has these binaries now, with bytes that are not
 * known to be damaged. */
ts_must_check struct ts_error *ts_replica_confirm(struct ts_store *store, const char *space,
						  const struct ts_file_vector *files);

/** Store the index that another replica has made, if there is one. */
ts_must_check struct ts_error *ts_replica_fetch_index(struct ts_store *store, const char *key,
						      const char *build_id,
						      const struct ts_file_vector *files,
						      bool *found_ret);
/** Offer what the indexer wrote to @p records_fd to the other replicas. */
ts_must_check struct ts_error *ts_replica_share_index(struct ts_store *store, const char *key,
						      const struct ts_file_vector *files,
						      int records_fd);

/** Copy a single daemon's data into the bucket of its settings, and make the folder a replica's.
 * After an error it can be called again, and skips what has arrived. */
ts_must_check struct ts_error *ts_store_migrate(struct ts_store *store);

#endif
