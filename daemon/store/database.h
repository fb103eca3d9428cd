/** @file
 * One SQLite database in WAL mode, shared by all threads through a pool of connections.
 *
 * Work happens in a session. Its first error sticks and turns the later calls into no-ops, so a
 * function states its queries and checks once, in ts_session_finish(). */
#ifndef TS_DATABASE_H
#define TS_DATABASE_H

#include <sqlite3.h>

#include "common/hash.h"

struct ts_database;

enum ts_database_kind {
	TS_DATABASE_PRECIOUS,
	TS_DATABASE_DISPOSABLE, /* Replaced by an empty one when it is found damaged or gone. */
	TS_DATABASE_READ_ONLY,	/* Neither created nor migrated. A daemon may be using it. */
};

/** Refuse a database that has had more than @p migrations, without writing to its folder. */
ts_must_check struct ts_error *ts_database_check_version(const char *path,
							 const char *const *migrations);
/** Open or create a database and apply the migrations that it lacks. */
ts_must_check struct ts_error *ts_database_create(const char *path, const char *const *migrations,
						  enum ts_database_kind kind,
						  struct ts_database **ret);
/** Accepts NULL. */
void ts_database_destroy(struct ts_database *database);
TS_DEFINE_CLEANUP(struct ts_database *, ts_database_destroy)

/** False if the file has been removed, replaced or emptied since it was opened for writing. */
bool ts_database_is_in_place(const struct ts_database *database);

/** A number that grows when a disposable database is found damaged or gone. */
uint64_t ts_database_losses(const struct ts_database *database);

enum ts_session_mode {
	TS_SESSION_READ,
	TS_SESSION_WRITE,	  /* One transaction, which a power cut may undo. */
	TS_SESSION_WRITE_DURABLY, /* One transaction, on disk when the session is finished. */
	TS_SESSION_MAINTAIN,	  /* No transaction, and no other writer. */
};

struct ts_session {
	struct ts_database *database;
	struct ts_connection *connection;
	struct ts_error *error;
	enum ts_session_mode mode;
};

/** Writers take turns; readers do not wait for them. A thread has one session at a time,
 * but for a copy from one catalog to another. */
struct ts_session ts_session_begin(struct ts_database *database, enum ts_session_mode mode);
/** Commit, or roll back and return the first error. */
ts_must_check struct ts_error *ts_session_finish(struct ts_session *session);
/** Take @p err as the session's error, unless it has one. Accepts NULL. */
void ts_session_fail(struct ts_session *session, struct ts_error *err);

/** Give the space of free pages and of the write-ahead log back. Commits leave this to the
 * caller, so that no request waits for it. */
ts_must_check struct ts_error *ts_database_compact(struct ts_database *database);

/** A parameter. What it points to is borrowed until the session ends. */
struct ts_sql_value {
	enum {
		TS_SQL_INTEGER,
		TS_SQL_TEXT,
		TS_SQL_BLOB
	} type;
	int64_t number; /* Or the size of a blob. */
	const void *bytes;
};

static inline struct ts_sql_value ts_sql_int(int64_t number)
{
	return (struct ts_sql_value){ TS_SQL_INTEGER, number, NULL };
}

/** A NULL @p text is SQL's NULL. */
static inline struct ts_sql_value ts_sql_text(const char *text)
{
	return (struct ts_sql_value){ TS_SQL_TEXT, 0, text };
}

static inline struct ts_sql_value ts_sql_blob(const void *bytes, size_t size)
{
	return (struct ts_sql_value){ TS_SQL_BLOB, (int64_t)size, bytes };
}

sqlite3_stmt *ts_session_prepare(struct ts_session *session, const char *sql,
				 const struct ts_sql_value *values);

/** Start a query. @p sql is a literal, by whose address the prepared statement is kept. */
#define ts_query(session, sql, ...)                                                                \
	ts_session_prepare(session, "" sql, (const struct ts_sql_value[]){ { 0 }, __VA_ARGS__ } + 1)
/** Step to the next row. False at the end and after an error. */
bool ts_next_row(struct ts_session *session, sqlite3_stmt *query);
#define ts_execute(session, ...) (void)ts_next_row(session, ts_query(session, __VA_ARGS__))
/** The first column of the next row, or 0 if there is none. */
int64_t ts_next_int(struct ts_session *session, sqlite3_stmt *query);
#define ts_query_int(session, ...) ts_next_int(session, ts_query(session, __VA_ARGS__))

/** Add the first column of every row to @p texts. */
void ts_collect_texts(struct ts_session *session, sqlite3_stmt *query, struct ts_string_set *texts);

/** Never NULL: SQL's NULL reads as "". */
const char *ts_column_text(sqlite3_stmt *row, int column);

/** The present, as the schemas count it. Only a replica's is the date; see clock.c. */
int64_t ts_sql_now(void);

#endif
