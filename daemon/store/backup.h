/** @file
 * Copies, checks and migrations of a store, made by a process other than the daemon. A backup is a
 * catalog and its files, laid out as in a state folder, and holds data but no cache. */
#ifndef TS_BACKUP_H
#define TS_BACKUP_H

#include <stdio.h>

#include "daemon/store/store.h"

/* Each prints what it did, and every fault that it met, to @p out. A fault is also an error. */

/** Copy the data of one moment to @p backup, which is empty or holds an earlier backup. A daemon
 * may be running. Unless @p prune is set, the backup drops only what was removed on purpose, and
 * never all that it has. */
ts_must_check struct ts_error *ts_store_back_up(const char *folder, const char *backup, bool prune,
						FILE *out);
/** Fill @p folder, which holds no data and no daemon, from @p backup. */
ts_must_check struct ts_error *ts_store_restore(const char *folder, const char *backup, FILE *out);
/** Put the data that @p folder has lost back from @p backup. A daemon may be running, unless the
 * catalog lacks rows. */
ts_must_check struct ts_error *ts_store_repair(const char *folder, const char *backup, FILE *out);
/** Read all of a state folder or a backup, and change nothing. A daemon may be running. */
ts_must_check struct ts_error *ts_store_check(const char *folder, FILE *out);

/* For a store that has a database and a bucket. Replicas may be running. */

/** Compare the database with the bucket, and print every fault. Changes nothing. */
ts_must_check struct ts_error *ts_store_check_remotes(const struct ts_store_settings *settings,
						      FILE *out);
/** Write the limits that were given to the database, and print all. */
ts_must_check struct ts_error *ts_store_set_limits(const struct ts_store_settings *settings,
						   FILE *out);
/** Take in a bucket of format 1, and a single daemon's folder. After an error it can be called
 * again, and skips what has arrived. */
ts_must_check struct ts_error *ts_store_migrate(const struct ts_store_settings *settings);

#endif
