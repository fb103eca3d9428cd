#include "daemon/store/old_sqlite.h"

#include <stdbool.h>
#include <stddef.h>

#define PLAIN(text)                                                                                \
	"replace(replace(replace(" text ", ') STRICT,', ')'), ') STRICT', ')'), "                  \
	"'ON CONFLICT DO UPDATE SET data_bytes', 'ON CONFLICT (space) DO UPDATE SET data_bytes')"

static bool is_old(void)
{
	return sqlite3_libversion_number() < 3037000;
}

static int run(sqlite3 *handle, const char *sql)
{
	return sqlite3_exec(handle, sql, NULL, NULL, NULL);
}

int ts_old_sqlite_run_migration(sqlite3 *handle, const char *sql)
{
	if (!is_old())
		return run(handle, sql);
	sqlite3_stmt *query = NULL;
	int status = sqlite3_prepare_v2(handle, "SELECT " PLAIN("?"), -1, &query, NULL);
	if (!status && !(status = sqlite3_bind_text(query, 1, sql, -1, SQLITE_STATIC)))
		sqlite3_step(query);
	char *plain = status ? NULL : sqlite3_mprintf("%s", sqlite3_column_text(query, 0));
	if (!status && !(status = sqlite3_finalize(query)))
		status = plain && *plain ? run(handle, plain) : SQLITE_NOMEM;
	sqlite3_free(plain);
	return status;
}

/* With writable_schema, SQLite passes over what it cannot parse. */
static int needs_rewrite(sqlite3 *handle, bool *ret)
{
	sqlite3_stmt *query = NULL;
	int status;
	if ((status = run(handle, "PRAGMA writable_schema = ON")) ||
	    (status = sqlite3_prepare_v2(handle,
					 "SELECT 1 FROM sqlite_master WHERE sql != " PLAIN("sql"),
					 -1, &query, NULL)))
		return status;
	*ret = sqlite3_step(query) == SQLITE_ROW;
	return sqlite3_finalize(query);
}

static int replace_by_copy(sqlite3 **handle)
{
	sqlite3 *original = *handle;
	int status = sqlite3_open_v2("", handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	if (!status) {
		sqlite3_backup *copy = sqlite3_backup_init(*handle, "main", original, "main");
		if (copy)
			sqlite3_backup_step(copy, -1);
		status = copy ? sqlite3_backup_finish(copy) : sqlite3_errcode(*handle);
	}
	sqlite3_close(original);
	return status;
}

int ts_old_sqlite_adapt(sqlite3 **handle)
{
	if (!is_old() || run(*handle, "SELECT 1 FROM sqlite_master LIMIT 0") == SQLITE_OK)
		return SQLITE_OK;
	bool is_needed = false;
	int status = needs_rewrite(*handle, &is_needed);
	if (!status && is_needed && sqlite3_db_readonly(*handle, "main"))
		status = replace_by_copy(handle);
	if (!status && is_needed)
		status = run(*handle, "PRAGMA writable_schema = ON;"
				      "UPDATE sqlite_master SET sql = " PLAIN("sql"));
	/* The rollback of a change to the schema makes the connection read it anew. */
	return status ? status
		      : run(*handle, "PRAGMA writable_schema = OFF;"
				     "BEGIN; CREATE TEMP TABLE unused (unused); ROLLBACK");
}
