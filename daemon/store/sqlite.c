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
#include "common/percent.h"
#include "daemon/store/old_sqlite.h"

enum {
	MAX_IDLE_CONNECTIONS = 8,
	BUSY_TIMEOUT_MS = 10000,
	/* A log this short is left to be used again, which is cheaper than growing a new one. */
	MAX_IDLE_LOG_SIZE = 128 << 10,
	/* How long writers are held up for the readers of a log that is to be emptied. */
	TRUNCATE_TIMEOUT_MS = 100
};

struct statement {
	struct ts_query query; /* First, so that a pointer to it is one to the whole. */
	const char *sql;
	sqlite3_stmt *prepared;
};
TS_DEFINE_VECTOR(statement_vector, struct statement *)

struct sqlite_connection {
	sqlite3 *handle;
	const char *path; /* Borrowed. */
	struct statement_vector statements;
};

enum open_mode {
	OPEN_TO_READ_HEADER, /* Leaves the folder as it is, and the schema unread. */
	OPEN_TO_READ,	     /* Leaves the folder as it is. */
	OPEN_TO_WRITE,
	OPEN_TO_CREATE,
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
	struct sqlite_connection *idle[MAX_IDLE_CONNECTIONS];
	size_t idle_count;
};

static enum ts_error_code code_of(sqlite3 *handle)
{
	int number = sqlite3_system_errno(handle);
	switch (sqlite3_errcode(handle)) {
	case SQLITE_NOMEM:
		return TS_ERROR_NO_MEMORY;
	case SQLITE_FULL:
		return TS_ERROR_NO_SPACE;
	/* The statements are fixed, so a plain error means that the schema is not what it was. */
	case SQLITE_ERROR:
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return TS_ERROR_DAMAGED;
	case SQLITE_BUSY:
		return TS_ERROR_UNAVAILABLE;
	case SQLITE_IOERR:
	case SQLITE_CANTOPEN:
		if (sqlite3_extended_errcode(handle) == SQLITE_IOERR_SHORT_READ)
			return TS_ERROR_DAMAGED;
		if (number == ENOSPC || number == EDQUOT)
			return TS_ERROR_NO_SPACE;
		return number == ENOMEM ? TS_ERROR_NO_MEMORY : TS_ERROR_INTERNAL;
	default:
		return TS_ERROR_INTERNAL;
	}
}

static struct ts_error *last_error(const struct sqlite_connection *connection)
{
	enum ts_error_code code =
		connection->handle ? code_of(connection->handle) : TS_ERROR_NO_MEMORY;
	if (code == TS_ERROR_NO_MEMORY)
		return &ts_enomem;
	return ts_error_format(code, "%s: %s", connection->path,
			       sqlite3_errmsg(connection->handle));
}

static void disconnect(struct sqlite_connection *connection)
{
	if (!connection)
		return;
	ts_vector_for_each (statement, &connection->statements) {
		sqlite3_finalize((*statement)->prepared);
		free(*statement);
	}
	statement_vector_deinit(&connection->statements);
	sqlite3_close(connection->handle);
	free(connection);
}
TS_DEFINE_CLEANUP(struct sqlite_connection *, disconnect)

/* Even a read-only connection creates the files of a write-ahead log, unless it is immutable; but
 * an immutable one does not see a log that exists. */
static const char *uri_of(struct ts_buffer *uri, const char *path, enum open_mode mode)
{
	ts_buffer_format(uri, "%s-wal", path);
	bool has_log = ts_buffer_c_string(uri) && access(uri->data, F_OK) == 0;
	uri->size = 0;
	ts_buffer_string(uri, "file:");
	/* Slashes too, since two at the start would name a host. */
	ts_percent_encode(uri, path, TS_SAFE_IN_QUERY);
	ts_buffer_string(uri, has_log || mode >= OPEN_TO_WRITE ? "" : "?immutable=1");
	return ts_buffer_c_string(uri);
}

static struct ts_error *open_connection(const char *path, enum open_mode mode,
					struct sqlite_connection **ret)
{
	/* Large pages suit the blocks of an index. */
	static const char layout[] = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL";
	static const char settings[] =
		"PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;"
		"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -1024;"
		"PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF";
	static const int flags[] = {
		[OPEN_TO_READ_HEADER] = SQLITE_OPEN_READONLY,
		[OPEN_TO_READ] = SQLITE_OPEN_READONLY,
		[OPEN_TO_WRITE] = SQLITE_OPEN_READWRITE,
		[OPEN_TO_CREATE] = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
	};
	ts_cleanup(ts_buffer_deinit) struct ts_buffer uri = { 0 };
	ts_cleanup(disconnectp) struct sqlite_connection *connection =
		calloc(1, sizeof(*connection));
	if (!connection || !uri_of(&uri, path, mode))
		return &ts_enomem;
	connection->path = path;
	struct stat status;
	bool is_new = mode == OPEN_TO_CREATE && (stat(path, &status) < 0 || !status.st_size);
	sqlite3 **handle = &connection->handle;
	if (sqlite3_open_v2(uri.data, handle, flags[mode] | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI,
			    NULL) ||
	    sqlite3_busy_timeout(*handle, BUSY_TIMEOUT_MS) ||
	    (is_new && sqlite3_exec(*handle, layout, NULL, NULL, NULL)) ||
	    (mode != OPEN_TO_READ_HEADER && ts_old_sqlite_adapt(handle)) ||
	    (mode >= OPEN_TO_WRITE && sqlite3_exec(*handle, settings, NULL, NULL, NULL)))
		return last_error(connection);
	*ret = ts_steal(connection);
	return NULL;
}

/* The statement is kept under the address of @p sql. */
static struct ts_error *prepare(struct sqlite_connection *connection, const char *sql,
				struct statement **ret)
{
	ts_vector_for_each (statement, &connection->statements) {
		if ((*statement)->sql == sql) {
			*ret = *statement;
			return NULL;
		}
	}
	ts_cleanup_free struct statement *statement = calloc(1, sizeof(*statement));
	if (!statement || !statement_vector_reserve(&connection->statements, 1))
		return &ts_enomem;
	if (sqlite3_prepare_v2(connection->handle, sql, -1, &statement->prepared, NULL) !=
	    SQLITE_OK)
		return last_error(connection);
	statement->sql = sql;
	*ret = connection->statements.data[connection->statements.size++] = ts_steal(statement);
	return NULL;
}

/* Takes the place of the last such statement. */
static struct ts_error *prepare_built(struct sqlite_connection *connection, const char *sql,
				      struct statement **ret)
{
	static const char key[] = "SELECT 'built'";
	struct statement *statement;
	struct ts_error *err = prepare(connection, key, &statement);
	if (err)
		return err;
	sqlite3_finalize(ts_steal(statement->prepared));
	if (sqlite3_prepare_v2(connection->handle, sql, -1, &statement->prepared, NULL) !=
	    SQLITE_OK)
		return last_error(connection);
	*ret = statement;
	return NULL;
}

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

static struct sqlite_connection *take_idle_connection(struct sqlite *database)
{
	TS_HOLD(&database->pool_lock);
	return database->idle_count ? database->idle[--database->idle_count] : NULL;
}

static bool keep_idle_connection(struct sqlite *database, struct sqlite_connection *connection)
{
	TS_HOLD(&database->pool_lock);
	if (database->idle_count == MAX_IDLE_CONNECTIONS)
		return false;
	database->idle[database->idle_count++] = connection;
	return true;
}

static void close_idle_connections(struct sqlite *database)
{
	for (struct sqlite_connection *connection; (connection = take_idle_connection(database));)
		disconnect(connection);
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
		fail_session(session, last_error(session->connection));
}

static sqlite3 *handle_of(const struct ts_session *session)
{
	return ((struct sqlite_connection *)session->connection)->handle;
}

static void run_script(struct ts_session *session, const char *sql)
{
	if (!session->error && sqlite3_exec(handle_of(session), sql, NULL, NULL, NULL) != SQLITE_OK)
		fail_with_sqlite_error(session);
}

/* The caller holds the lock that @p mode needs. */
static struct ts_session begin(struct sqlite *database, enum ts_session_mode mode,
			       enum open_mode connection_mode)
{
	struct ts_session session = { .database = &database->base, .mode = mode };
	struct sqlite_connection *connection = take_idle_connection(database);
	if (!connection)
		fail_session(&session,
			     open_connection(database->path, connection_mode, &connection));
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
	struct sqlite_connection *connection = session->connection;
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
		disconnect(connection);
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
	struct ts_session session = begin(database, TS_SESSION_WRITE_DURABLY, OPEN_TO_CREATE);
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
		     database->kind == TS_DATABASE_READ_ONLY ? OPEN_TO_READ : OPEN_TO_WRITE);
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

static struct ts_query *start_query(struct ts_session *session, const char *sql, bool is_literal,
				    const struct ts_sql_value *values, size_t count)
{
	struct statement *statement = NULL;
	fail_session(session,
		     (is_literal ? prepare : prepare_built)(session->connection, sql, &statement));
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
	return ((struct statement *)query)->prepared;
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
		sqlite3_busy_timeout(handle_of(&session), BUSY_TIMEOUT_MS);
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
	ts_cleanup(disconnectp) struct sqlite_connection *connection = NULL;
	struct statement *statement;
	struct ts_error *err;
	if ((err = open_connection(path, OPEN_TO_READ_HEADER, &connection)) ||
	    (err = prepare(connection, "PRAGMA user_version", &statement)))
		return err;
	if (sqlite3_step(statement->prepared) != SQLITE_ROW)
		return last_error(connection);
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
