/** @file
 * A store that several daemons share (docs/replicas.md): the catalog is in PostgreSQL, the blobs
 * are in a bucket, and the state folder is a cache of both. */
#ifndef TS_REPLICA_H
#define TS_REPLICA_H

#include "daemon/store/store.h"

struct ts_replica;

/** Refuse a folder of another kind of store. A single daemon would miss what only the bucket has,
 * and a replica would evict a single daemon's data. */
ts_must_check struct ts_error *ts_replica_check_folder(struct ts_store *store);
/** Make the store a replica. A server that refuses is an error, and one that is down is not. */
ts_must_check struct ts_error *ts_replica_attach(struct ts_store *store);
/** Start its threads, once the store is complete. */
ts_must_check struct ts_error *ts_replica_start(struct ts_replica *replica);
void ts_replica_stop(struct ts_replica *replica);
/** End its threads, once no request is left. */
void ts_replica_join(struct ts_replica *replica);
/** Accepts NULL. */
void ts_replica_destroy(struct ts_replica *replica);
void ts_replica_states(struct ts_replica *replica, struct ts_remote_state *bucket_ret,
		       struct ts_remote_state *database_ret);

#endif
