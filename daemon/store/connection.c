#include "daemon/store/connection.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "common/percent.h"
#include "daemon/store/old_sqlite.h"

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

struct ts_error *ts_connection_error(const struct ts_sqlite_connection *connection)
{
	enum ts_error_code code =
		connection->handle ? code_of(connection->handle) : TS_ERROR_NO_MEMORY;
	if (code == TS_ERROR_NO_MEMORY)
		return &ts_enomem;
	return ts_error_format(code, "%s: %s", connection->path,
			       sqlite3_errmsg(connection->handle));
}

void ts_connection_destroy(struct ts_sqlite_connection *connection)
{
	if (!connection)
		return;
	ts_vector_for_each (statement, &connection->statements) {
		sqlite3_finalize((*statement)->prepared);
		free(*statement);
	}
	ts_statement_vector_deinit(&connection->statements);
	sqlite3_close(connection->handle);
	free(connection);
}

/* Even a read-only connection creates the files of a write-ahead log, unless it is immutable; but
 * an immutable one does not see a log that exists. */
static const char *uri_of(struct ts_buffer *uri, const char *path, enum ts_connection_mode mode)
{
	ts_buffer_format(uri, "%s-wal", path);
	bool has_log = ts_buffer_c_string(uri) && access(uri->data, F_OK) == 0;
	uri->size = 0;
	ts_buffer_string(uri, "file:");
	/* Slashes too, since two at the start would name a host. */
	ts_percent_encode(uri, path, TS_SAFE_IN_QUERY);
	ts_buffer_string(uri, has_log || mode >= TS_CONNECTION_WRITE ? "" : "?immutable=1");
	return ts_buffer_c_string(uri);
}

struct ts_error *ts_connection_create(const char *path, enum ts_connection_mode mode,
				      struct ts_sqlite_connection **ret)
{
	/* Large pages suit the blocks of an index. */
	static const char layout[] = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL";
	static const char settings[] =
		"PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;"
		"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -1024;"
		"PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF";
	static const int flags[] = {
		[TS_CONNECTION_READ_HEADER] = SQLITE_OPEN_READONLY,
		[TS_CONNECTION_READ] = SQLITE_OPEN_READONLY,
		[TS_CONNECTION_WRITE] = SQLITE_OPEN_READWRITE,
		[TS_CONNECTION_CREATE] = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
	};
	ts_cleanup(ts_buffer_deinit) struct ts_buffer uri = { 0 };
	ts_cleanup(ts_connection_destroyp) struct ts_sqlite_connection *connection =
		calloc(1, sizeof(*connection));
	if (!connection || !uri_of(&uri, path, mode))
		return &ts_enomem;
	connection->path = path;
	struct stat status;
	bool is_new = mode == TS_CONNECTION_CREATE && (stat(path, &status) < 0 || !status.st_size);
	sqlite3 **handle = &connection->handle;
	if (sqlite3_open_v2(uri.data, handle, flags[mode] | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI,
			    NULL) ||
	    sqlite3_busy_timeout(*handle, TS_BUSY_TIMEOUT_MS) ||
	    (is_new && sqlite3_exec(*handle, layout, NULL, NULL, NULL)) ||
	    (mode != TS_CONNECTION_READ_HEADER && ts_old_sqlite_adapt(handle)) ||
	    (mode >= TS_CONNECTION_WRITE && sqlite3_exec(*handle, settings, NULL, NULL, NULL)))
		return ts_connection_error(connection);
	*ret = ts_steal(connection);
	return NULL;
}

struct ts_error *ts_connection_prepare(struct ts_sqlite_connection *connection, const char *sql,
				       struct ts_statement **ret)
{
	ts_vector_for_each (statement, &connection->statements) {
		if ((*statement)->sql == sql) {
			*ret = *statement;
			return NULL;
		}
	}
	ts_cleanup_free struct ts_statement *statement = calloc(1, sizeof(*statement));
	if (!statement || !ts_statement_vector_reserve(&connection->statements, 1))
		return &ts_enomem;
	if (sqlite3_prepare_v2(connection->handle, sql, -1, &statement->prepared, NULL) !=
	    SQLITE_OK)
		return ts_connection_error(connection);
	statement->sql = sql;
	*ret = connection->statements.data[connection->statements.size++] = ts_steal(statement);
	return NULL;
}
