#include "daemon/store/database.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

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

struct ts_database {
	char *path;
	const char *const *migrations;
	enum ts_database_kind kind;
	/* A session holds `write_lock` or shares `read_lock`. Replacing the file takes both. */
	pthread_mutex_t write_lock;
	pthread_rwlock_t read_lock;
	atomic_bool is_damaged;
	atomic_uint_fast64_t inode, losses;

	pthread_mutex_t pool_lock;
	struct ts_connection *idle[MAX_IDLE_CONNECTIONS];
	size_t idle_count;
};

static struct ts_connection *take_idle_connection(struct ts_database *database)
{
	TS_HOLD(&database->pool_lock);
	return database->idle_count ? database->idle[--database->idle_count] : NULL;
}

static bool keep_idle_connection(struct ts_database *database, struct ts_connection *connection)
{
	TS_HOLD(&database->pool_lock);
	if (database->idle_count == MAX_IDLE_CONNECTIONS)
		return false;
	database->idle[database->idle_count++] = connection;
	return true;
}

void ts_session_fail(struct ts_session *session, struct ts_error *err)
{
	if (session->error)
		ts_error_destroy(err);
	else
		session->error = err;
}

static void close_idle_connections(struct ts_database *database)
{
	for (struct ts_connection *connection; (connection = take_idle_connection(database));)
		ts_connection_destroy(connection);
}

static void fail_session(struct ts_session *session, struct ts_error *err)
{
	struct ts_database *database = session->database;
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

static void run_script(struct ts_session *session, const char *sql)
{
	if (!session->error &&
	    sqlite3_exec(session->connection->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
		fail_with_sqlite_error(session);
}

/* The caller holds the lock that @p mode needs. */
static struct ts_session begin(struct ts_database *database, enum ts_session_mode mode,
			       enum ts_connection_mode connection_mode)
{
	struct ts_session session = { .database = database, .mode = mode };
	session.connection = take_idle_connection(database);
	if (!session.connection)
		fail_session(&session, ts_connection_create(database->path, connection_mode,
							    &session.connection));
	if (mode == TS_SESSION_WRITE)
		run_script(&session, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE");
	else if (mode == TS_SESSION_WRITE_DURABLY)
		run_script(&session, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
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
	struct ts_connection *connection = session->connection;
	if (!connection)
		return session->error;
	ts_vector_for_each (statement, &connection->statements)
		reset(session, statement->prepared);
	if (session->mode == TS_SESSION_WRITE || session->mode == TS_SESSION_WRITE_DURABLY)
		run_script(session, "COMMIT");
	if (!sqlite3_get_autocommit(connection->handle))
		sqlite3_exec(connection->handle, "ROLLBACK", NULL, NULL, NULL);
	if (!sqlite3_get_autocommit(connection->handle) ||
	    !keep_idle_connection(session->database, connection))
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

static struct ts_error *migrate(struct ts_database *database)
{
	struct ts_session session = begin(database, TS_SESSION_WRITE_DURABLY, TS_CONNECTION_CREATE);
	int64_t version = ts_query_int(&session, "PRAGMA user_version");
	for (; version >= 0 && version < count_migrations(database->migrations); version++) {
		char stamp[48];
		snprintf(stamp, sizeof(stamp), "PRAGMA user_version = %d", (int)version + 1);
		if (!session.error && ts_old_sqlite_run_migration(session.connection->handle,
								  database->migrations[version]))
			fail_with_sqlite_error(&session);
		run_script(&session, stamp);
	}
	struct stat status;
	if (stat(database->path, &status) == 0)
		database->inode = status.st_ino;
	return finish(&session);
}

bool ts_database_is_in_place(const struct ts_database *database)
{
	struct stat status;
	return stat(database->path, &status) < 0
		       ? errno != ENOENT
		       : status.st_ino == database->inode && status.st_size;
}

static bool is_lost(const struct ts_database *database)
{
	return database->kind == TS_DATABASE_DISPOSABLE &&
	       (database->is_damaged || !ts_database_is_in_place(database));
}

static void remove_file(const struct ts_database *database, const char *suffix)
{
	char path[PATH_MAX + sizeof("-wal")];
	snprintf(path, sizeof(path), "%s%s", database->path, suffix);
	unlink(path);
}

static struct ts_error *replace_if_lost(struct ts_database *database)
{
	if (!is_lost(database))
		return NULL;
	TS_HOLD(&database->write_lock);
	if (!is_lost(database))
		return NULL;
	ts_log("%s is damaged or gone; starting with an empty cache", database->path);
	pthread_rwlock_wrlock(&database->read_lock);
	close_idle_connections(database);
	remove_file(database, "");
	remove_file(database, "-wal");
	remove_file(database, "-shm");
	struct ts_error *err = migrate(database);
	database->is_damaged = err;
	database->losses++;
	pthread_rwlock_unlock(&database->read_lock);
	return err;
}

struct ts_session ts_session_begin(struct ts_database *database, enum ts_session_mode mode)
{
	struct ts_error *err = replace_if_lost(database);
	if (mode == TS_SESSION_READ)
		pthread_rwlock_rdlock(&database->read_lock);
	else
		pthread_mutex_lock(&database->write_lock);
	if (err)
		return (struct ts_session){ .database = database, .mode = mode, .error = err };
	return begin(database, mode,
		     database->kind == TS_DATABASE_READ_ONLY ? TS_CONNECTION_READ
							     : TS_CONNECTION_WRITE);
}

struct ts_error *ts_session_finish(struct ts_session *session)
{
	struct ts_error *err = finish(session);
	if (session->mode == TS_SESSION_READ)
		pthread_rwlock_unlock(&session->database->read_lock);
	else
		pthread_mutex_unlock(&session->database->write_lock);
	return err;
}

static int bind_value(sqlite3_stmt *query, int position, const struct ts_sql_value *value)
{
	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): one for each `?`.
	if (value->type == TS_SQL_INTEGER)
		return sqlite3_bind_int64(query, position, value->number);
	if (value->type == TS_SQL_TEXT)
		return sqlite3_bind_text(query, position, value->bytes, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(query, position, value->bytes, value->number, SQLITE_STATIC);
}

sqlite3_stmt *ts_session_prepare(struct ts_session *session, const char *sql,
				 const struct ts_sql_value *values)
{
	sqlite3_stmt *query = NULL;
	if (!session->error)
		fail_session(session, ts_connection_prepare(session->connection, sql, &query));
	if (!query)
		return NULL;
	reset(session, query);
	for (int i = 0; i < sqlite3_bind_parameter_count(query); i++)
		if (bind_value(query, i + 1, &values[i]) != SQLITE_OK)
			fail_with_sqlite_error(session);
	return query;
}

bool ts_next_row(struct ts_session *session, sqlite3_stmt *query)
{
	if (session->error)
		return false;
	int status = sqlite3_step(query);
	if (status != SQLITE_ROW && status != SQLITE_DONE)
		fail_with_sqlite_error(session);
	return status == SQLITE_ROW;
}

int64_t ts_next_int(struct ts_session *session, sqlite3_stmt *query)
{
	int64_t number = ts_next_row(session, query) ? sqlite3_column_int64(query, 0) : 0;
	reset(session, query);
	return number;
}

void ts_collect_texts(struct ts_session *session, sqlite3_stmt *query, struct ts_string_set *texts)
{
	while (ts_next_row(session, query))
		if (ts_string_set_add(texts, ts_text_of(ts_column_text(query, 0))) == TS_NOT_FOUND)
			ts_session_fail(session, &ts_enomem);
}

const char *ts_column_text(sqlite3_stmt *row, int column)
{
	const unsigned char *text = sqlite3_column_text(row, column);
	return text ? (const char *)text : "";
}

/* SQLite before 3.51.3 loses commits if a writer starts the log anew just as a checkpoint begins,
 * so writers wait. No other checkpoint can meet a writer: the automatic ones are off, the one on
 * closing runs only in the last connection, and other processes open the database read-only. */
static struct ts_error *checkpoint(struct ts_database *database)
{
	struct ts_session session = ts_session_begin(database, TS_SESSION_MAINTAIN);
	ts_query_int(&session, "PRAGMA wal_checkpoint(PASSIVE)");
	char log[PATH_MAX + sizeof("-wal")];
	snprintf(log, sizeof(log), "%s-wal", database->path);
	struct stat status;
	if (!session.error && stat(log, &status) == 0 && status.st_size > MAX_IDLE_LOG_SIZE) {
		sqlite3_busy_timeout(session.connection->handle, TRUNCATE_TIMEOUT_MS);
		ts_execute(&session, "PRAGMA wal_checkpoint(TRUNCATE)");
		sqlite3_busy_timeout(session.connection->handle, TS_BUSY_TIMEOUT_MS);
	}
	return ts_session_finish(&session);
}

struct ts_error *ts_database_compact(struct ts_database *database)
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

uint64_t ts_database_losses(const struct ts_database *database)
{
	return database->losses;
}

struct ts_error *ts_database_check_version(const char *path, const char *const *migrations)
{
	if (access(path, F_OK) < 0)
		return NULL;
	ts_cleanup(ts_connection_destroyp) struct ts_connection *connection = NULL;
	sqlite3_stmt *query;
	struct ts_error *err;
	if ((err = ts_connection_create(path, TS_CONNECTION_READ_HEADER, &connection)) ||
	    (err = ts_connection_prepare(connection, "PRAGMA user_version", &query)))
		return err;
	if (sqlite3_step(query) != SQLITE_ROW)
		return ts_connection_error(connection);
	int version = sqlite3_column_int(query, 0), known = count_migrations(migrations);
	if (version <= known)
		return NULL;
	return ts_error_format(
		TS_ERROR_INTERNAL,
		"%s was written by a newer tracesym (store version %d; this one reads "
		"up to %d); upgrade, or give another --state-dir",
		path, version, known);
}

struct ts_error *ts_database_create(const char *path, const char *const *migrations,
				    enum ts_database_kind kind, struct ts_database **ret)
{
	ts_cleanup(ts_database_destroyp) struct ts_database *database = malloc(sizeof(*database));
	if (!database)
		return &ts_enomem;
	*database = (struct ts_database){ .path = strdup(path),
					  .migrations = migrations,
					  .kind = kind,
					  .write_lock = PTHREAD_MUTEX_INITIALIZER,
					  .read_lock =
						  PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
					  .pool_lock = PTHREAD_MUTEX_INITIALIZER };
	if (!database->path)
		return &ts_enomem;
	struct ts_error *err = kind == TS_DATABASE_READ_ONLY
				       ? ts_database_check_version(path, migrations)
				       : migrate(database);
	if (database->is_damaged) {
		ts_log_error(err);
		err = replace_if_lost(database);
	}
	if (!err)
		*ret = ts_steal(database);
	return err;
}

void ts_database_destroy(struct ts_database *database)
{
	if (!database)
		return;
	close_idle_connections(database);
	free(database->path);
	free(database);
}
