/** @file
 * The state folder: the catalog (catalog.h), the files' bytes (spool.h) and what was computed from
 * them (indexes.h, results.h). Every function may be called from any thread. */
#ifndef TS_STORE_H
#define TS_STORE_H

#include "common/error.h"

/** The space that every caller reads after their own. */
#define TS_SHARED_SPACE "shared"

struct ts_store;

/** What all who share a catalog must agree on. */
struct ts_limits {
	uint64_t data_limit, total_data_limit; /* Of one space, and of all. */
	int64_t retention;		       /* 0: for ever. */
	/* Of the files in a bucket that are not kept. */
	int64_t cache_age; /* 0: for ever. */
	uint64_t cache_limit;
};

struct ts_store_settings {
	const char *folder;
	uint64_t cache_limit;
	uint64_t work_limit; /* What requests in flight may bring, if that is more. */
	struct ts_limits limits;
	unsigned
		given_limits; /* A bit for each member of `limits`, in order, that is no default. */

	const char *object_store, *database; /* NULL for a single daemon. */
	int64_t object_store_timeout, database_timeout;
};

/** Open or create the store in its folder, which no other daemon may hold. */
ts_must_check struct ts_error *ts_store_create(const struct ts_store_settings *settings,
					       struct ts_store **ret);
/** End all talk with servers, now and from now on, so that no request waits any longer. */
void ts_store_stop(struct ts_store *store);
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

/** Of a server that the store depends on. */
struct ts_remote_state {
	bool up;
	char problem[320]; /* Why it is not, or empty. */
	uint64_t requests, failures;
	uint64_t bytes_sent, bytes_received; /* Only of a bucket. */
};

/** False if the store needs no servers. */
bool ts_store_remotes(const struct ts_store *store, struct ts_remote_state *bucket_ret,
		      struct ts_remote_state *database_ret);

#endif
