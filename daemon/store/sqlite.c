#include "daemon/store/sqlite.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "daemon/store/connection.h"
#include "daemon/store/old_sqlite.h"

enum {
	MAX_IDLE_CONNECTIONS = 8,
	/* A log this short is left to be used again, which is cheaper than growing a new one. */
	MAX_IDLE_LOG_SIZE = 128 << 10,
	/* How long writers are held up for the readers of a log that is to be emptied. */
	TRUNCATE_TIMEOUT_MS = 100
};

struct sqlite {
	struct ts_database base; /* First, so that a pointer to it is one to the whole. */
	char path[PATH_MAX];
	const char *const *migrations;
	enum ts_database_kind kind;
	/* A session holds `write_lock` or shares `read_lock`. Replacing the file takes both. */
	pthread_mutex_t write_lock;
	pthread_rwlock_t read_lock;
	atomic_bool is_damaged;
	atomic_uint_fast64_t inode, losses;

	pthread_mutex_t pool_lock;
	struct ts_sqlite_connection *idle[MAX_IDLE_CONNECTIONS];
	size_t idle_count;
};

/* A process has one store. It is set before any thread starts. */
static int64_t time_at_boot;

int64_t ts_local_time(void)
{
	return time_at_boot + (ts_read_clock(CLOCK_BOOTTIME) / 1000);
}

void ts_set_local_time(int64_t time)
{
	time_at_boot += time - ts_local_time();
}

static struct ts_sqlite_connection *take_idle_connection(struct sqlite *database)
{
	TS_HOLD(&database->pool_lock);
	return database->idle_count ? database->idle[--database->idle_count] : NULL;
}

static bool keep_idle_connection(struct sqlite *database, struct ts_sqlite_connection *connection)
{
	TS_HOLD(&database->pool_lock);
	if (database->idle_count == MAX_IDLE_CONNECTIONS)
		return false;
	database->idle[database->idle_count++] = connection;
	return true;
}

static void close_idle_connections(struct sqlite *database)
{
	for (struct ts_sqlite_connection *connection;
	     (connection = take_idle_connection(database));)
		ts_connection_destroy(connection);
}

static void fail_session(struct ts_session *session, struct ts_error *err)
{
	struct sqlite *database = (struct sqlite *)session->database;
	if (err && err->code == TS_ERROR_DAMAGED && database->kind == TS_DATABASE_DISPOSABLE) {
		database->is_damaged = true;
		database->losses++;
	}
	ts_session_fail(session, err);
}

static void fail_with_sqlite_error(struct ts_session *session)
{
	if (!session->error)
		fail_session(session, ts_connection_error(session->connection));
}

static sqlite3 *handle_of(const struct ts_session *session)
{
	return ((struct ts_sqlite_connection *)session->connection)->handle;
}

static void run_script(struct ts_session *session, const char *sql)
{
	if (!session->error && sqlite3_exec(handle_of(session), sql, NULL, NULL, NULL) != SQLITE_OK)
		fail_with_sqlite_error(session);
}

/* The caller holds the lock that @p mode needs. */
static struct ts_session begin(struct sqlite *database, enum ts_session_mode mode,
			       enum ts_connection_mode connection_mode)
{
	struct ts_session session = { .database = &database->base, .mode = mode };
	struct ts_sqlite_connection *connection = take_idle_connection(database);
	if (!connection)
		fail_session(&session,
			     ts_connection_create(database->path, connection_mode, &connection));
	session.connection = connection;
	if (mode == TS_SESSION_WRITE)
		run_script(&session, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE");
	else if (mode == TS_SESSION_WRITE_DURABLY)
		run_script(&session, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
	session.now = ts_local_time();
	return session;
}

/* A column that could not be read for lack of memory is reported only here. */
static void reset(struct ts_session *session, sqlite3_stmt *query)
{
	if (sqlite3_reset(query) != SQLITE_OK)
		fail_with_sqlite_error(session);
}

static struct ts_error *finish(struct ts_session *session)
{
	struct ts_sqlite_connection *connection = session->connection;
	if (!connection)
		return session->error;
	ts_vector_for_each (statement, &connection->statements)
		reset(session, (*statement)->prepared);
	if (session->mode == TS_SESSION_WRITE || session->mode == TS_SESSION_WRITE_DURABLY)
		run_script(session, "COMMIT");
	if (!sqlite3_get_autocommit(connection->handle))
		sqlite3_exec(connection->handle, "ROLLBACK", NULL, NULL, NULL);
	if (!sqlite3_get_autocommit(connection->handle) ||
	    !keep_idle_connection((struct sqlite *)session->database, connection))
		ts_connection_destroy(connection);
	return session->error;
}

static int count_migrations(const char *const *migrations)
{
	int count = 0;
	while (migrations[count])
		count++;
	return count;
}

static struct ts_error *migrate(struct sqlite *database)
{
	struct ts_session session = begin(database, TS_SESSION_WRITE_DURABLY, TS_CONNECTION_CREATE);
	int64_t version = ts_query_int(&session, "PRAGMA user_version");
	for (; version >= 0 && version < count_migrations(database->migrations); version++) {
		char stamp[48];
		snprintf(stamp, sizeof(stamp), "PRAGMA user_version = %d", (int)version + 1);
		if (!session.error &&
		    ts_old_sqlite_run_migration(handle_of(&session), database->migrations[version]))
			fail_with_sqlite_error(&session);
		run_script(&session, stamp);
	}
	struct stat status;
	if (stat(database->path, &status) == 0)
		database->inode = status.st_ino;
	return finish(&session);
}

bool ts_sqlite_is_in_place(const struct ts_database *base)
{
	const struct sqlite *database = (const struct sqlite *)base;
	struct stat status;
	return stat(database->path, &status) < 0
		       ? errno != ENOENT
		       : status.st_ino == database->inode && status.st_size;
}

static bool is_lost(const struct sqlite *database)
{
	return database->kind == TS_DATABASE_DISPOSABLE &&
	       (database->is_damaged || !ts_sqlite_is_in_place(&database->base));
}

void ts_sqlite_remove(int folder, const char *name)
{
	static const char *const suffixes[] = { "-wal", "-shm", "-journal", "" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(suffixes); i++) {
		char path[PATH_MAX + sizeof("-journal")];
		snprintf(path, sizeof(path), "%s%s", name, suffixes[i]);
		unlinkat(folder, path, 0);
	}
}

static struct ts_error *replace_if_lost(struct sqlite *database)
{
	if (!is_lost(database))
		return NULL;
	TS_HOLD(&database->write_lock);
	if (!is_lost(database))
		return NULL;
	ts_log("%s is damaged or gone; starting with an empty cache", database->path);
	pthread_rwlock_wrlock(&database->read_lock);
	close_idle_connections(database);
	ts_sqlite_remove(AT_FDCWD, database->path);
	struct ts_error *err = migrate(database);
	database->is_damaged = err;
	database->losses++;
	pthread_rwlock_unlock(&database->read_lock);
	return err;
}

static struct ts_session begin_session(struct ts_database *base, enum ts_session_mode mode)
{
	struct sqlite *database = (struct sqlite *)base;
	struct ts_error *err = replace_if_lost(database);
	if (mode == TS_SESSION_READ)
		pthread_rwlock_rdlock(&database->read_lock);
	else
		pthread_mutex_lock(&database->write_lock);
	if (err)
		return (struct ts_session){ .database = base, .mode = mode, .error = err };
	return begin(database, mode,
		     database->kind == TS_DATABASE_READ_ONLY ? TS_CONNECTION_READ
							     : TS_CONNECTION_WRITE);
}

static struct ts_error *finish_session(struct ts_session *session)
{
	struct sqlite *database = (struct sqlite *)session->database;
	struct ts_error *err = finish(session);
	if (session->mode == TS_SESSION_READ)
		pthread_rwlock_unlock(&database->read_lock);
	else
		pthread_mutex_unlock(&database->write_lock);
	return err;
}

static int bind_value(sqlite3_stmt *query, int position, const struct ts_sql_value *value)
{
	if (value->type == TS_SQL_INTEGER || value->type == TS_SQL_BOOLEAN)
		return sqlite3_bind_int64(query, position, value->number);
	if (value->type == TS_SQL_TEXT)
		return sqlite3_bind_text(query, position, value->bytes, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(query, position, value->bytes, value->number, SQLITE_STATIC);
}

static struct ts_query *start_query(struct ts_session *session, const char *sql,
				    const struct ts_sql_value *values, size_t count)
{
	struct ts_statement *statement = NULL;
	fail_session(session, ts_connection_prepare(session->connection, sql, &statement));
	if (!statement)
		return NULL;
	reset(session, statement->prepared);
	for (int i = 0; i < (int)count && i < sqlite3_bind_parameter_count(statement->prepared);
	     i++)
		if (bind_value(statement->prepared, i + 1, &values[i]) != SQLITE_OK)
			fail_with_sqlite_error(session);
	statement->query.driver = session->database->driver;
	return &statement->query;
}

static sqlite3_stmt *prepared(struct ts_query *query)
{
	return ((struct ts_statement *)query)->prepared;
}

static bool step(struct ts_session *session, struct ts_query *query)
{
	int status = sqlite3_step(prepared(query));
	if (status != SQLITE_ROW && status != SQLITE_DONE)
		fail_with_sqlite_error(session);
	return status == SQLITE_ROW;
}

static void end_query(struct ts_session *session, struct ts_query *query)
{
	reset(session, prepared(query));
}

static int64_t column_int(struct ts_query *row, int column)
{
	return sqlite3_column_int64(prepared(row), column);
}

static const char *column_text(struct ts_query *row, int column)
{
	return (const char *)sqlite3_column_text(prepared(row), column);
}

struct ts_text ts_column_bytes(struct ts_query *row, int column)
{
	const char *bytes = sqlite3_column_blob(prepared(row), column);
	return (struct ts_text){ bytes, sqlite3_column_bytes(prepared(row), column) };
}

static void destroy(struct ts_database *base)
{
	struct sqlite *database = (struct sqlite *)base;
	close_idle_connections(database);
	free(database);
}

static const struct ts_sql_driver driver = { begin_session, finish_session, start_query, step,
					     end_query,	    column_int,	    column_text, destroy };

/* SQLite before 3.51.3 loses commits if a writer starts the log anew just as a checkpoint begins,
 * so writers wait. No other checkpoint can meet a writer: the automatic ones are off, the one on
 * closing runs only in the last connection, and other processes open the database read-only. */
static struct ts_error *checkpoint(struct ts_database *database)
{
	struct ts_session session = ts_session_begin(database, TS_SESSION_MAINTAIN);
	ts_query_int(&session, "PRAGMA wal_checkpoint(PASSIVE)");
	char log[PATH_MAX + sizeof("-wal")];
	snprintf(log, sizeof(log), "%s-wal", ((struct sqlite *)database)->path);
	struct stat status;
	if (!session.error && stat(log, &status) == 0 && status.st_size > MAX_IDLE_LOG_SIZE) {
		sqlite3_busy_timeout(handle_of(&session), TRUNCATE_TIMEOUT_MS);
		ts_execute(&session, "PRAGMA wal_checkpoint(TRUNCATE)");
		sqlite3_busy_timeout(handle_of(&session), TS_BUSY_TIMEOUT_MS);
	}
	return ts_session_finish(&session);
}

struct ts_error *ts_sqlite_compact(struct ts_database *database)
{
	/* Pages move through the log, so a few at a time keep it short. */
	for (int64_t free_pages = INT64_MAX, before;;) {
		struct ts_error *err = checkpoint(database);
		if (err)
			return err;
		struct ts_session session = ts_session_begin(database, TS_SESSION_WRITE);
		before = free_pages;
		free_pages = ts_query_int(&session, "PRAGMA freelist_count");
		bool goes_on = free_pages && free_pages < before;
		if (goes_on)
			run_script(&session, "PRAGMA incremental_vacuum(1024)");
		if ((err = ts_session_finish(&session)) || !goes_on)
			return err;
	}
}

uint64_t ts_sqlite_losses(const struct ts_database *database)
{
	return ((const struct sqlite *)database)->losses;
}

bool ts_sqlite_exists(const char *folder, const char *name)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return access(path, F_OK) == 0 || errno != ENOENT;
}

struct ts_error *ts_sqlite_check_version(const char *folder, const char *name,
					 const char *const *migrations)
{
	char path[PATH_MAX];
	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX ||
	    access(path, F_OK) < 0)
		return NULL;
	ts_cleanup(ts_connection_destroyp) struct ts_sqlite_connection *connection = NULL;
	struct ts_statement *statement;
	struct ts_error *err;
	if ((err = ts_connection_create(path, TS_CONNECTION_READ_HEADER, &connection)) ||
	    (err = ts_connection_prepare(connection, "PRAGMA user_version", &statement)))
		return err;
	if (sqlite3_step(statement->prepared) != SQLITE_ROW)
		return ts_connection_error(connection);
	int version = sqlite3_column_int(statement->prepared, 0),
	    known = count_migrations(migrations);
	if (version <= known)
		return NULL;
	return ts_error_format(
		TS_ERROR_INTERNAL,
		"%s was written by a newer tracesym (store version %d; this one reads "
		"up to %d); upgrade, or give another --state-dir",
		path, version, known);
}

struct ts_error *ts_sqlite_create(const char *folder, const char *name,
				  const char *const *migrations, enum ts_database_kind kind,
				  struct ts_database **ret)
{
	struct sqlite *database = malloc(sizeof(*database));
	if (!database)
		return &ts_enomem;
	*database = (struct sqlite){ .base.driver = &driver,
				     .migrations = migrations,
				     .kind = kind,
				     .write_lock = PTHREAD_MUTEX_INITIALIZER,
				     .read_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
				     .pool_lock = PTHREAD_MUTEX_INITIALIZER };
	ts_cleanup(ts_database_destroyp) struct ts_database *base = &database->base;
	if (snprintf(database->path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
		return ts_error_errno(ENAMETOOLONG, "cannot open %s", name);
	struct ts_error *err = kind == TS_DATABASE_READ_ONLY
				       ? ts_sqlite_check_version(folder, name, migrations)
				       : migrate(database);
	if (database->is_damaged) {
		ts_log_error(err);
		err = replace_if_lost(database);
	}
	if (!err)
		*ret = ts_steal(base);
	return err;
}
