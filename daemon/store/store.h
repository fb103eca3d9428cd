/** @file
 * The state folder: the catalog (catalog.h), the files' bytes (spool.h) and what was computed from
 * them (indexes.h, results.h). Every function may be called from any thread. */
#ifndef TS_STORE_H
#define TS_STORE_H

#include "common/error.h"

/** The space that every caller reads after their own. */
#define TS_SHARED_SPACE "shared"

struct ts_store;

struct ts_store_settings {
	const char *folder;
	uint64_t cache_limit;
	uint64_t work_limit; /* What requests in flight may bring, if that is more. */
	uint64_t data_limit, total_data_limit; /* Of one space, and of all. */
	int64_t retention;		       /* 0: for ever. */

	const char *object_store; /* NULL for a single daemon. */
	int64_t replica_delay, object_store_timeout;
	int64_t shared_cache_age; /* Of what is only cache in the bucket. 0: for ever. */
	bool migrate; /* Open a single daemon's folder as such, for ts_store_migrate(). */
};

/** Open or create the store in its folder, which no other daemon may hold. */
ts_must_check struct ts_error *ts_store_create(const struct ts_store_settings *settings,
					       struct ts_store **ret);
/** Finishes the writes that are queued. Accepts NULL. */
void ts_store_destroy(struct ts_store *store);

/** Fail if what the daemon stores would not be there after a restart. Takes no lock. */
ts_must_check struct ts_error *ts_store_check_health(const struct ts_store *store);

/** A number that grows whenever a damaged part of the cache is thrown away. */
uint64_t ts_store_repairs(struct ts_store *store);

/** An error if the disk has no room even for a small job. */
ts_must_check struct ts_error *ts_store_check_disk(struct ts_store *store);

struct ts_store_usage {
	uint64_t binaries, traces, data_bytes; /* What the space's owner can read. */
	uint64_t lost_files, total_lost_files; /* What the owner could read; of all spaces. */
	uint64_t quota_bytes, quota_limit;     /* Of the space alone. */
	uint64_t total_data_bytes, total_data_limit;
	uint64_t cache_bytes, cache_limit;
	uint64_t result_hits, results;
};

ts_must_check struct ts_error *ts_store_usage(struct ts_store *store, const char *space,
					      struct ts_store_usage *ret);

#endif
