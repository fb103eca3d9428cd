/** @file
 * The first migrations use STRICT tables and an upsert without a target, which SQLite before 3.37
 * cannot parse. Neither has a bearing on the pages of a database, so for such a library they are
 * taken out of the text: of a migration as it is applied, and of a schema that came from another
 * machine. With a later library these functions change nothing. Each returns a code of SQLite. */
#ifndef TS_OLD_SQLITE_H
#define TS_OLD_SQLITE_H

#include <sqlite3.h>

int ts_old_sqlite_run_migration(sqlite3 *handle, const char *sql);

/** Make the schema of a database that was just opened readable. If the handle is read-only, it is
 * replaced by that of a temporary copy. */
int ts_old_sqlite_adapt(sqlite3 **handle);

#endif
