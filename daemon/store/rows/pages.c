#include "daemon/store/rows/pages.h"

enum {
	LEAST_BUDGET = 128,
	GROWTH = 4,
};

#define SQL(buffer) TS_TEXT_ARGS(ts_buffer_view(buffer))

void ts_page_query_deinit(struct ts_page_query *query)
{
	ts_buffer_deinit(&query->range);
	ts_buffer_deinit(&query->order);
	ts_buffer_deinit(&query->filter);
	for (size_t i = 0; i < query->lead_count; i++)
		ts_buffer_deinit(&query->leads[i]);
}

/* Takes rows of an id and whether it passes, until @p wanted have. Returns how many it has read. */
static size_t take_passing(struct ts_session *session, struct ts_query *row, size_t wanted,
			   struct ts_u64_vector *ids)
{
	size_t count = 0;
	for (size_t first = ids->size; ids->size - first < wanted && ts_next_row(session, row);
	     count++)
		if (ts_column_int(row, 1) && !ts_u64_vector_append(ids, ts_column_int(row, 0)))
			ts_session_fail(session, &ts_enomem);
	return count;
}

/* The conditions are columns, so that no planner can choose an index for them. */
static bool follow_lead(struct ts_session *session, struct ts_page_query *query,
			const struct ts_buffer *lead, size_t budget, struct ts_u64_vector *ids)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector found = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer sql = { .failed = lead->failed };
	ts_buffer_format(&sql, "%.*s LIMIT %zu", SQL(lead), budget);
	ts_collect_ints(session, ts_query_built(session, &sql, &query->values), &found);
	if (!found.size || found.size == budget)
		return !found.size;
	sql.size = 0;
	ts_buffer_format(&sql, "SELECT id, %.*s AND %.*s FROM %s AS r WHERE id IN ",
			 SQL(&query->range), SQL(&query->filter), query->table);
	ts_append_sql_list(&sql, found.data, found.size);
	take_passing(session, ts_query_built(session, &sql, &query->values), SIZE_MAX, ids);
	return true;
}

/* If the budget is too small, @p passed_ret says how many rows it sufficed for. */
static bool walk(struct ts_session *session, struct ts_page_query *query, size_t budget,
		 struct ts_u64_vector *ids, size_t *passed_ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer sql = { 0 };
	ts_buffer_format(&sql, "SELECT id, %.*s FROM %s AS r WHERE %.*s ORDER BY %.*s LIMIT %zu",
			 SQL(&query->filter), query->table, SQL(&query->range), SQL(&query->order),
			 budget);
	size_t first = ids->size;
	if (take_passing(session, ts_query_built(session, &sql, &query->values), query->limit,
			 ids) < budget ||
	    ids->size - first == query->limit)
		return true;
	*passed_ret = ids->size - first;
	ids->size = first;
	return false;
}

void ts_page_find(struct ts_session *session, struct ts_page_query *query,
		  struct ts_u64_vector *ids)
{
	if (query->range.failed || query->order.failed || query->filter.failed)
		ts_session_fail(session, &ts_enomem);
	for (size_t budget = query->limit + LEAST_BUDGET; !session->error; budget *= GROWTH) {
		for (size_t i = 0; i < query->lead_count; i++)
			if (follow_lead(session, query, &query->leads[i], budget, ids))
				return;
		size_t passed;
		if (walk(session, query, budget, ids, &passed))
			return;
		/* Where rows pass that often, any lead is long. */
		size_t estimate = passed ? budget * query->limit / passed : SIZE_MAX;
		if (estimate <= budget * GROWTH * GROWTH &&
		    walk(session, query, estimate + (estimate / 2), ids, &passed))
			return;
	}
}

struct ts_query *ts_page_read(struct ts_session *session, struct ts_page_query *query,
			      const char *columns, const char *text,
			      const struct ts_u64_vector *ids)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer sql = { 0 };
	struct ts_sql_values values = { .count = 0 };
	ts_sql_parameter(&values, ts_sql_text(text));
	ts_buffer_format(&sql, "SELECT %s FROM %s WHERE id IN ", columns, query->table);
	ts_append_sql_list(&sql, ids->data, ids->size);
	ts_buffer_format(&sql, " ORDER BY %.*s LIMIT %zu", SQL(&query->order), query->limit);
	return ts_query_built(session, &sql, &values);
}
