#include "daemon/store/database.h"

#include <stdio.h>
#include <sys/time.h>

#include "common/buffer.h"
#include "common/lock.h"
#include "common/vector.h"

enum {
	MAX_IDLE_CONNECTIONS = 8,
	BUSY_TIMEOUT_MS = 10000
};

struct statement {
	const char *sql;
	sqlite3_stmt *prepared;
};
TS_DEFINE_VECTOR(statement_vector, struct statement)

struct ts_connection {
	sqlite3 *handle;
	struct statement_vector statements;
};

struct ts_database {
	char *path;
	pthread_mutex_t write_lock, pool_lock;
	struct ts_connection *idle[MAX_IDLE_CONNECTIONS];
	size_t idle_count;
};

static struct ts_error *sqlite_error(sqlite3 *handle, const char *path)
{
	enum ts_error_code code = TS_ERROR_INTERNAL;
	switch (sqlite3_errcode(handle)) {
	case SQLITE_NOMEM:
		return &ts_enomem;
	case SQLITE_FULL:
		code = TS_ERROR_NO_SPACE;
		break;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		code = TS_ERROR_DAMAGED;
		break;
	case SQLITE_BUSY:
		code = TS_ERROR_UNAVAILABLE;
		break;
	default:
		break;
	}
	return ts_error_format(code, "%s: %s", path, sqlite3_errmsg(handle));
}

static void connection_destroy(struct ts_connection *connection)
{
	if (!connection)
		return;
	ts_vector_for_each (statement, &connection->statements)
		sqlite3_finalize(statement->prepared);
	statement_vector_deinit(&connection->statements);
	sqlite3_close(connection->handle);
	free(connection);
}

static struct ts_error *connection_create(const char *path, struct ts_connection **ret)
{
	/* Large pages suit the blocks of an index. */
	static const char layout[] = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL";
	static const char settings[] =
		"PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;"
		"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -1024;"
		"PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF";
	const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
	struct ts_connection *connection = calloc(1, sizeof(*connection));
	if (!connection)
		return &ts_enomem;
	bool is_new = access(path, F_OK) < 0;
	if (sqlite3_open_v2(path, &connection->handle, flags, NULL) != SQLITE_OK ||
	    sqlite3_busy_timeout(connection->handle, BUSY_TIMEOUT_MS) != SQLITE_OK ||
	    (is_new && sqlite3_exec(connection->handle, layout, NULL, NULL, NULL) != SQLITE_OK) ||
	    sqlite3_exec(connection->handle, settings, NULL, NULL, NULL) != SQLITE_OK) {
		struct ts_error *err = sqlite_error(connection->handle, path);
		connection_destroy(connection);
		return err;
	}
	*ret = connection;
	return NULL;
}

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

static void fail_with_sqlite_error(struct ts_session *session)
{
	ts_session_fail(session,
			sqlite_error(session->connection->handle, session->database->path));
}

static void run_script(struct ts_session *session, const char *sql)
{
	if (!session->error &&
	    sqlite3_exec(session->connection->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
		fail_with_sqlite_error(session);
}

struct ts_session ts_session_begin(struct ts_database *database, enum ts_session_mode mode)
{
	struct ts_session session = { .database = database, .writing = mode != TS_SESSION_READ };
	if (session.writing)
		pthread_mutex_lock(&database->write_lock);
	session.connection = take_idle_connection(database);
	if (!session.connection)
		session.error = connection_create(database->path, &session.connection);
	if (mode == TS_SESSION_WRITE)
		run_script(&session, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE");
	else if (mode == TS_SESSION_WRITE_DURABLY)
		run_script(&session, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
	return session;
}

struct ts_error *ts_session_finish(struct ts_session *session)
{
	struct ts_connection *connection = session->connection;
	if (connection) {
		ts_vector_for_each (statement, &connection->statements)
			sqlite3_reset(statement->prepared);
		if (session->writing)
			run_script(session, "COMMIT");
		if (!sqlite3_get_autocommit(connection->handle))
			sqlite3_exec(connection->handle, "ROLLBACK", NULL, NULL, NULL);
		if (!keep_idle_connection(session->database, connection))
			connection_destroy(connection);
	}
	if (session->writing)
		pthread_mutex_unlock(&session->database->write_lock);
	return session->error;
}

static sqlite3_stmt *find_statement(struct ts_session *session, const char *sql)
{
	struct ts_connection *connection = session->connection;
	ts_vector_for_each (statement, &connection->statements)
		if (statement->sql == sql)
			return statement->prepared;
	sqlite3_stmt *prepared = NULL;
	if (!statement_vector_reserve(&connection->statements, 1))
		ts_session_fail(session, &ts_enomem);
	else if (sqlite3_prepare_v2(connection->handle, sql, -1, &prepared, NULL) != SQLITE_OK)
		fail_with_sqlite_error(session);
	else
		connection->statements.data[connection->statements.size++] =
			(struct statement){ sql, prepared };
	return prepared;
}

static int bind_value(sqlite3_stmt *query, int position, const struct ts_sql_value *value)
{
	if (value->type == TS_SQL_INTEGER)
		return sqlite3_bind_int64(query, position, value->number);
	if (value->type == TS_SQL_TEXT)
		return sqlite3_bind_text(query, position, value->bytes, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(query, position, value->bytes, value->number, SQLITE_STATIC);
}

sqlite3_stmt *ts_session_prepare(struct ts_session *session, const char *sql,
				 const struct ts_sql_value *values)
{
	sqlite3_stmt *query = session->error ? NULL : find_statement(session, sql);
	if (!query)
		return NULL;
	sqlite3_reset(query);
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
	sqlite3_reset(query);
	return number;
}

const char *ts_column_text(sqlite3_stmt *row, int column)
{
	const unsigned char *text = sqlite3_column_text(row, column);
	return text ? (const char *)text : "";
}

int64_t ts_sql_now(void)
{
	struct timeval now;
	gettimeofday(&now, NULL);
	return now.tv_sec * INT64_C(1000000) + now.tv_usec;
}

struct ts_error *ts_database_checkpoint(struct ts_database *database)
{
	struct ts_session session = ts_session_begin(database, TS_SESSION_READ);
	ts_execute(&session, "PRAGMA wal_checkpoint(PASSIVE)");
	return ts_session_finish(&session);
}

static int count_migrations(const char *const *migrations)
{
	int count = 0;
	while (migrations[count])
		count++;
	return count;
}

/* Even a read-only connection creates the files of a write-ahead log, unless it is immutable; but
 * an immutable one does not see a log that exists. */
static const char *untouching_uri(struct ts_buffer *uri, const char *path)
{
	ts_buffer_format(uri, "%s-wal", path);
	bool has_log = ts_buffer_c_string(uri) && access(uri->data, F_OK) == 0;
	uri->size = 0;
	ts_buffer_string(uri, "file:");
	for (const char *c = path; *c; c++)
		ts_buffer_format(uri, "%%%02x", (unsigned char)*c);
	ts_buffer_string(uri, has_log ? "" : "?immutable=1");
	return ts_buffer_c_string(uri);
}

struct ts_error *ts_database_check_version(const char *path, const char *const *migrations)
{
	if (access(path, F_OK) < 0)
		return NULL;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer uri = { 0 };
	if (!untouching_uri(&uri, path))
		return &ts_enomem;
	sqlite3 *handle;
	sqlite3_stmt *query = NULL;
	struct ts_error *err = NULL;
	if (sqlite3_open_v2(uri.data, &handle, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) ||
	    sqlite3_prepare_v2(handle, "PRAGMA user_version", -1, &query, NULL) ||
	    sqlite3_step(query) != SQLITE_ROW)
		err = sqlite_error(handle, path);
	else if (sqlite3_column_int(query, 0) > count_migrations(migrations))
		err = ts_error_format(TS_ERROR_INTERNAL,
				      "%s was written by a newer tracesym (store version %d; this "
				      "one reads up to %d); upgrade, or give another --state-dir",
				      path, sqlite3_column_int(query, 0),
				      count_migrations(migrations));
	sqlite3_finalize(query);
	sqlite3_close(handle);
	return err;
}

static struct ts_error *migrate(struct ts_database *database, const char *const *migrations)
{
	struct ts_session session = ts_session_begin(database, TS_SESSION_WRITE_DURABLY);
	int64_t version = ts_query_int(&session, "PRAGMA user_version");
	for (; version >= 0 && version < count_migrations(migrations); version++) {
		char stamp[48];
		snprintf(stamp, sizeof(stamp), "PRAGMA user_version = %d", (int)version + 1);
		run_script(&session, migrations[version]);
		run_script(&session, stamp);
	}
	return ts_session_finish(&session);
}

struct ts_error *ts_database_create(const char *path, const char *const *migrations,
				    struct ts_database **ret)
{
	struct ts_database *database = malloc(sizeof(*database));
	if (!database)
		return &ts_enomem;
	*database = (struct ts_database){ .path = strdup(path),
					  .write_lock = PTHREAD_MUTEX_INITIALIZER,
					  .pool_lock = PTHREAD_MUTEX_INITIALIZER };
	struct ts_error *err = database->path ? migrate(database, migrations) : &ts_enomem;
	if (err)
		ts_database_destroy(database);
	else
		*ret = database;
	return err;
}

void ts_database_destroy(struct ts_database *database)
{
	if (!database)
		return;
	while (database->idle_count)
		connection_destroy(database->idle[--database->idle_count]);
	free(database->path);
	free(database);
}
