/** @file
 * A database on a PostgreSQL server. Once a connection breaks or times out, the server counts as
 * down, and every session fails at once until ts_postgres_connect() has succeeded. Whatever the
 * server does wrong is TS_ERROR_UNAVAILABLE. No message quotes the connection string. */
#ifndef TS_POSTGRES_H
#define TS_POSTGRES_H

#include "daemon/store/database.h"
#include "daemon/store/store.h"

/** Sends nothing yet, and so counts as down. @p conninfo is borrowed. */
ts_must_check struct ts_error *ts_postgres_create(const char *conninfo, int64_t timeout,
						  struct ts_database **ret);
/** Make every session fail, now and from now on. */
void ts_postgres_stop(struct ts_database *database);
struct ts_remote_state ts_postgres_state(struct ts_database *database);

/* Only one thread may call the next two. */

/** If the server is down, connect, and apply the migrations that it lacks or, without @p migrates,
 * refuse it for that. @p refused_ret says that the settings are to blame for an error. */
ts_must_check struct ts_error *ts_postgres_connect(struct ts_database *database, bool migrates,
						   bool *refused_ret);
/** Wait until a change is announced, or for @p duration. */
void ts_postgres_await_change(struct ts_database *database, int64_t duration);

#endif
