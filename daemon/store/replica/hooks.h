/** @file
 * What the rest of the store calls when it is a replica. */
#ifndef TS_REPLICA_HOOKS_H
#define TS_REPLICA_HOOKS_H

#include "daemon/store/catalog.h"

struct ts_replica;

/** Check that the folder and the settings agree, and set the store's `replica` if they call for
 * one. A bucket that refuses is an error, and one that is down is not. */
ts_must_check struct ts_error *ts_replica_attach(struct ts_store *store);
/** Start its threads, once the store is complete. */
ts_must_check struct ts_error *ts_replica_start(struct ts_store *store);
/** Accepts NULL. */
void ts_replica_destroy(struct ts_replica *replica);

/* Each of these brings the catalog up to date for the read of the same kind, in a space and the
 * shared one. They do nothing if the store is no replica. */

ts_must_check struct ts_error *ts_replica_look_at_file(struct ts_store *store, const char *space,
						       const char *type, const char *digest);
ts_must_check struct ts_error *ts_replica_look_at_key(struct ts_store *store, const char *space,
						      const char *key);
ts_must_check struct ts_error *ts_replica_look_at_page(struct ts_store *store, const char *space,
						       const char *type, const char *after,
						       size_t limit);

/* Each of these stands in for the catalog's function of the same name. */

ts_must_check struct ts_error *ts_replica_add(struct ts_store *store, struct ts_spool *spool,
					      const struct ts_new_file *file);
ts_must_check struct ts_error *ts_replica_keep(struct ts_store *store, const char *space,
					       const struct ts_file *file);
ts_must_check struct ts_error *ts_replica_remove(struct ts_store *store, const char *space,
						 const char *type, const char *id, bool *found_ret);

/** Download a file's bytes into files/, and open them. */
ts_must_check struct ts_error *ts_replica_fetch_bytes(struct ts_store *store,
						      const struct ts_file *file, int *fd_ret);
/** Remove a row of `copies` and its bytes. The bucket still has them. */
ts_must_check struct ts_error *ts_replica_evict_copy(struct ts_store *store, int64_t copy);

struct ts_tally {
	int64_t binaries, traces, data_bytes;
	int64_t charged_bytes; /* Against the limits. */
	int64_t largest_file;  /* Of the data. */
};

struct ts_tallies {
	struct ts_tally own, shared, all; /* `shared` is zero if it is the caller's own space. */
};

/** What the bucket held when it was last counted. */
struct ts_tallies ts_replica_tallies(struct ts_store *store, const char *space);

#endif
