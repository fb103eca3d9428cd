/** @file
 * A database that is one SQLite file in WAL mode. */
#ifndef TS_SQLITE_H
#define TS_SQLITE_H

#include "daemon/store/database.h"

enum ts_database_kind {
	TS_DATABASE_PRECIOUS,
	TS_DATABASE_DISPOSABLE, /* Replaced by an empty one when it is found damaged or gone. */
	TS_DATABASE_READ_ONLY,	/* Neither created nor migrated. A daemon may be using it. */
};

/** False only if it is known not to. */
bool ts_sqlite_exists(const char *folder, const char *name);
/** Refuse a database that has had more than @p migrations, without writing to its folder. */
ts_must_check struct ts_error *ts_sqlite_check_version(const char *folder, const char *name,
						       const char *const *migrations);
/** Open or create a database and apply the migrations that it lacks. */
ts_must_check struct ts_error *ts_sqlite_create(const char *folder, const char *name,
						const char *const *migrations,
						enum ts_database_kind kind,
						struct ts_database **ret);

/** Remove a database that is closed, with its logs. */
void ts_sqlite_remove(int folder, const char *name);

/** False if the file has been removed, replaced or emptied since it was opened for writing. */
bool ts_sqlite_is_in_place(const struct ts_database *base);
/** A number that grows when a disposable database is found damaged or gone. */
uint64_t ts_sqlite_losses(const struct ts_database *database);
/** Give the space of free pages and of the write-ahead log back. Commits leave this to the
 * caller, so that no request waits for it. */
ts_must_check struct ts_error *ts_sqlite_compact(struct ts_database *database);

/** A column that holds a blob. */
struct ts_text ts_column_bytes(struct ts_query *row, int column);

/** The present in microseconds, by which the state folder's rows are dated; see clock.c. */
int64_t ts_local_time(void);
void ts_set_local_time(int64_t time);

#endif
