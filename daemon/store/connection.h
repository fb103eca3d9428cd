/** @file
 * One connection to a SQLite database, with the statements that were prepared on it. */
#ifndef TS_CONNECTION_H
#define TS_CONNECTION_H

#include <sqlite3.h>

#include "daemon/store/database.h"

enum {
	TS_BUSY_TIMEOUT_MS = 10000
};

struct ts_statement {
	struct ts_query query; /* First, so that a pointer to it is one to the whole. */
	const char *sql;
	sqlite3_stmt *prepared;
};
TS_DEFINE_VECTOR(ts_statement_vector, struct ts_statement *)

struct ts_sqlite_connection {
	sqlite3 *handle;
	const char *path; /* Borrowed. */
	struct ts_statement_vector statements;
};

enum ts_connection_mode {
	TS_CONNECTION_READ_HEADER, /* Leaves the folder as it is, and the schema unread. */
	TS_CONNECTION_READ,	   /* Leaves the folder as it is. */
	TS_CONNECTION_WRITE,
	TS_CONNECTION_CREATE,
};

ts_must_check struct ts_error *ts_connection_create(const char *path, enum ts_connection_mode mode,
						    struct ts_sqlite_connection **ret);
/** Accepts NULL. */
void ts_connection_destroy(struct ts_sqlite_connection *connection);
TS_DEFINE_CLEANUP(struct ts_sqlite_connection *, ts_connection_destroy)

/** Why the last call of SQLite failed. */
ts_must_check struct ts_error *ts_connection_error(const struct ts_sqlite_connection *connection);

/** The statement is kept under the address of @p sql, and belongs to the connection. */
ts_must_check struct ts_error *ts_connection_prepare(struct ts_sqlite_connection *connection,
						     const char *sql, struct ts_statement **ret);

#endif
