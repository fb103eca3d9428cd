/** @file
 * An SQL database, of SQLite or PostgreSQL, shared by all threads through a pool of connections.
 *
 * Work happens in a session. Its first error sticks and turns the later calls into no-ops, so a
 * function states its queries and checks once, in ts_session_finish(). SQL that may meet
 * PostgreSQL numbers its parameters: ?1, ?2. */
#ifndef TS_DATABASE_H
#define TS_DATABASE_H

#include "common/hash.h"

struct ts_database {
	const struct ts_sql_driver *driver;
};

/** Accepts NULL. */
void ts_database_destroy(struct ts_database *database);
TS_DEFINE_CLEANUP(struct ts_database *, ts_database_destroy)

enum ts_session_mode {
	TS_SESSION_READ,
	TS_SESSION_WRITE,	  /* One transaction, which a power cut may undo. */
	TS_SESSION_WRITE_DURABLY, /* One transaction, on disk when the session is finished. */
	TS_SESSION_MAINTAIN,	  /* Of SQLite: no transaction, and no other writer. */
};

struct ts_session {
	struct ts_database *database;
	void *connection;
	struct ts_error *error;
	enum ts_session_mode mode;
	int64_t now; /* In microseconds, by the database's clock. 0 for a reader of PostgreSQL. */
};

/** Writers take turns, so what one reads holds until it commits. Readers do not wait for them. A
 * thread has one session at a time, but for a copy from one database to another. */
struct ts_session ts_session_begin(struct ts_database *database, enum ts_session_mode mode);
/** Commit, or roll back and return the first error. */
ts_must_check struct ts_error *ts_session_finish(struct ts_session *session);
/** Take @p err as the session's error, unless it has one. Accepts NULL. */
void ts_session_fail(struct ts_session *session, struct ts_error *err);

/** A parameter. What it points to is borrowed until the session ends. */
struct ts_sql_value {
	enum {
		TS_SQL_INTEGER,
		TS_SQL_BOOLEAN,
		TS_SQL_TEXT,
		TS_SQL_BLOB /* Only for SQLite. */
	} type;
	int64_t number; /* Or the size of a blob. */
	const void *bytes;
};

static inline struct ts_sql_value ts_sql_int(int64_t number)
{
	return (struct ts_sql_value){ TS_SQL_INTEGER, number, NULL };
}

static inline struct ts_sql_value ts_sql_bool(bool value)
{
	return (struct ts_sql_value){ TS_SQL_BOOLEAN, value, NULL };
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

/** The rows of a statement. They last until the session ends or starts that statement again. */
struct ts_query {
	const struct ts_sql_driver *driver;
};

struct ts_query *ts_session_query(struct ts_session *session, const char *sql,
				  const struct ts_sql_value *values, size_t count);

#define TS_SQL_VALUES(...) ((const struct ts_sql_value[]){ { 0 }, __VA_ARGS__ })
/** Start a query. @p sql is a literal, by whose address the prepared statement is kept. */
#define ts_query(session, sql, ...)                                                                \
	ts_session_query(session, "" sql, TS_SQL_VALUES(__VA_ARGS__) + 1,                          \
			 (sizeof(TS_SQL_VALUES(__VA_ARGS__)) / sizeof(struct ts_sql_value)) - 1)

enum {
	TS_MAX_SQL_VALUES = 64
};

/** The parameters of a statement that is put together at run time. Zeroed, it has none. */
struct ts_sql_values {
	size_t count, used;
	struct ts_sql_value all[TS_MAX_SQL_VALUES];
	char texts[4096]; /* For ts_sql_line(). */
};

/** Add a parameter, and return its number. */
int ts_sql_parameter(struct ts_sql_values *values, struct ts_sql_value value);
/** Take the next line off @p rest, as a text that lasts as long as @p values. */
struct ts_sql_value ts_sql_line(struct ts_sql_values *values, struct ts_text *rest);
/** As ts_query(), for SQL that is no literal. Its rows last until the next such query. */
struct ts_query *ts_query_built(struct ts_session *session, struct ts_buffer *sql,
				const struct ts_sql_values *values);
/** Append numbers in brackets, as IN takes them. */
void ts_append_sql_list(struct ts_buffer *sql, const uint64_t *numbers, size_t count);
/** Such a query of @p before, a list of some of @p ids, and @p after. The list begins at @p at,
 * which moves past it. */
struct ts_query *ts_query_ids_within(struct ts_session *session, const char *before,
				     const struct ts_u64_vector *ids, size_t *at,
				     const char *after);
#define ts_query_some_ids(session, before, ids, at)                                                \
	ts_query_ids_within(session, before, ids, at, "")

/** Step to the next row. False at the end and after an error. */
bool ts_next_row(struct ts_session *session, struct ts_query *query);
#define ts_execute(session, ...) (void)ts_next_row(session, ts_query(session, __VA_ARGS__))
/** The first column of the next row, or 0 if there is none. */
int64_t ts_next_int(struct ts_session *session, struct ts_query *query);
#define ts_query_int(session, ...) ts_next_int(session, ts_query(session, __VA_ARGS__))

/** Add the first column of every row to a collection. */
void ts_collect_texts(struct ts_session *session, struct ts_query *query,
		      struct ts_string_set *texts);
void ts_collect_ints(struct ts_session *session, struct ts_query *query,
		     struct ts_u64_vector *ints);

/** A table of texts in `column1`, for ts_execute_for_all(). A text may be there twice. */
#define TS_SQL_BATCH                                                                               \
	"(VALUES (?2), (?3), (?4), (?5), (?6), (?7), (?8), (?9), (?10), (?11), (?12), (?13), "     \
	"(?14), (?15), (?16), (?17), (?18), (?19), (?20), (?21), (?22), (?23), (?24), (?25), "     \
	"(?26), (?27), (?28), (?29), (?30), (?31), (?32), (?33)) AS batch"
/** Run the literal @p sql, with @p first as ?1, until its TS_SQL_BATCH has held all @p texts. One
 * statement for each would take thousands of round trips for a program with split DWARF. */
void ts_execute_for_all(struct ts_session *session, const char *sql, struct ts_sql_value first,
			const struct ts_string_set *texts);

/** A boolean reads as 0 or 1, and NULL as 0. */
int64_t ts_column_int(struct ts_query *row, int column);
/** Never NULL: SQL's NULL reads as "". */
const char *ts_column_text(struct ts_query *row, int column);

/** What the functions above are made of. None is called for a query after an error. */
struct ts_sql_driver {
	struct ts_session (*begin)(struct ts_database *database, enum ts_session_mode mode);
	struct ts_error *(*finish)(struct ts_session *session);
	/** Statements that are not @p is_literal take each other's place. */
	struct ts_query *(*start_query)(struct ts_session *session, const char *sql,
					bool is_literal, const struct ts_sql_value *values,
					size_t count);
	bool (*step)(struct ts_session *session, struct ts_query *query);
	void (*end_query)(struct ts_session *session, struct ts_query *query); /* May be NULL. */
	int64_t (*column_int)(struct ts_query *row, int column);
	const char *(*column_text)(struct ts_query *row, int column);
	void (*destroy)(struct ts_database *database);
};

#endif
