#include "daemon/store/database.h"

#include <stdio.h>

enum {
	BATCH_SIZE = 32, /* As in TS_SQL_BATCH. */
	IDS_AT_ONCE = 256,
};

void ts_database_destroy(struct ts_database *database)
{
	if (database)
		database->driver->destroy(database);
}

struct ts_session ts_session_begin(struct ts_database *database, enum ts_session_mode mode)
{
	return database->driver->begin(database, mode);
}

struct ts_error *ts_session_finish(struct ts_session *session)
{
	return session->database->driver->finish(session);
}

void ts_session_fail(struct ts_session *session, struct ts_error *err)
{
	if (session->error)
		ts_error_destroy(err);
	else
		session->error = err;
}

struct ts_query *ts_session_query(struct ts_session *session, const char *sql,
				  const struct ts_sql_value *values, size_t count)
{
	return session->error
		       ? NULL
		       : session->database->driver->start_query(session, sql, true, values, count);
}

int ts_sql_parameter(struct ts_sql_values *values, struct ts_sql_value value)
{
	if (values->count < TS_MAX_SQL_VALUES)
		values->all[values->count] = value;
	return (int)++values->count;
}

struct ts_sql_value ts_sql_line(struct ts_sql_values *values, struct ts_text *rest)
{
	struct ts_text line = ts_text_next_line(rest);
	if (line.size >= sizeof(values->texts) - values->used) {
		values->count += TS_MAX_SQL_VALUES; /* So that the query fails. */
		return ts_sql_text(NULL);
	}
	char *text = values->texts + values->used;
	values->used += snprintf(text, line.size + 1, "%.*s", TS_TEXT_ARGS(line)) + 1;
	return ts_sql_text(text);
}

struct ts_query *ts_query_built(struct ts_session *session, struct ts_buffer *sql,
				const struct ts_sql_values *values)
{
	if (!ts_buffer_c_string(sql))
		ts_session_fail(session, &ts_enomem);
	if (values && values->count > TS_MAX_SQL_VALUES)
		ts_session_fail(session, ts_error_format(TS_ERROR_INTERNAL,
							 "a query has too many parameters"));
	return session->error ? NULL
			      : session->database->driver->start_query(session, sql->data, false,
								       values ? values->all : NULL,
								       values ? values->count : 0);
}

void ts_append_sql_list(struct ts_buffer *sql, const uint64_t *numbers, size_t count)
{
	ts_buffer_string(sql, count ? "(" : "(NULL");
	for (size_t i = 0; i < count; i++) {
		ts_buffer_string(sql, i ? "," : "");
		ts_buffer_decimal(sql, numbers[i]);
	}
	ts_buffer_char(sql, ')');
}

struct ts_query *ts_query_ids_within(struct ts_session *session, const char *before,
				     const struct ts_u64_vector *ids, size_t *at, const char *after)
{
	size_t count = ids->size - *at < IDS_AT_ONCE ? ids->size - *at : IDS_AT_ONCE;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer sql = { 0 };
	ts_buffer_string(&sql, before);
	ts_append_sql_list(&sql, ids->data + *at, count);
	ts_buffer_string(&sql, after);
	*at += count;
	return ts_query_built(session, &sql, NULL);
}

bool ts_next_row(struct ts_session *session, struct ts_query *query)
{
	return !session->error && query->driver->step(session, query);
}

int64_t ts_next_int(struct ts_session *session, struct ts_query *query)
{
	int64_t number = ts_next_row(session, query) ? ts_column_int(query, 0) : 0;
	if (query && query->driver->end_query)
		query->driver->end_query(session, query);
	return number;
}

void ts_collect_texts(struct ts_session *session, struct ts_query *query,
		      struct ts_string_set *texts)
{
	while (ts_next_row(session, query))
		if (ts_string_set_add(texts, ts_text_of(ts_column_text(query, 0))) == TS_NOT_FOUND)
			ts_session_fail(session, &ts_enomem);
}

void ts_collect_ints(struct ts_session *session, struct ts_query *query, struct ts_u64_vector *ints)
{
	while (ts_next_row(session, query))
		if (!ts_u64_vector_append(ints, ts_column_int(query, 0)))
			ts_session_fail(session, &ts_enomem);
}

void ts_execute_for_all(struct ts_session *session, const char *sql, struct ts_sql_value first,
			const struct ts_string_set *texts)
{
	struct ts_sql_value values[1 + BATCH_SIZE] = { first };
	for (size_t start = 0, count = ts_string_set_size(texts); start < count;
	     start += BATCH_SIZE) {
		for (size_t i = 0; i < BATCH_SIZE; i++)
			values[1 + i] = ts_sql_text(
				ts_string_set_get(texts, start + i < count ? start + i : start)
					.data);
		ts_next_int(session, ts_session_query(session, sql, values, 1 + BATCH_SIZE));
	}
}

int64_t ts_column_int(struct ts_query *row, int column)
{
	return row->driver->column_int(row, column);
}

const char *ts_column_text(struct ts_query *row, int column)
{
	const char *text = row->driver->column_text(row, column);
	return text ? text : "";
}
