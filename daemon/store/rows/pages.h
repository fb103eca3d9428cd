/** @file
 * Finds the first rows, in some order, that pass a filter.
 *
 * If many rows pass, it is quickest to walk the table in that order. If few do, it is quickest to
 * follow a *lead*: an index that yields them all, among others. No planner knows which holds for a
 * given text, so both are tried in turns, with a budget of rows that grows. The work is then within
 * a fixed factor of the better way's. */
#ifndef TS_PAGES_H
#define TS_PAGES_H

#include "daemon/store/database.h"
#include "daemon/store/labels.h"

/** Set `table` and `limit`, and zero the rest. In the SQL, the table is called `r`. */
struct ts_page_query {
	const char *table;
	size_t limit;
	struct ts_sql_values values;
	struct ts_buffer range, order; /* A condition and an order that one index serves. */
	struct ts_buffer filter;       /* Any other condition. */
	struct ts_buffer leads[TS_MAX_LABELS + 4]; /* Queries for ids. */
	size_t lead_count;
};

void ts_page_query_deinit(struct ts_page_query *query);

static inline struct ts_buffer *ts_page_add_lead(struct ts_page_query *query)
{
	return &query->leads[query->lead_count++];
}

/** Append the ids of rows that pass, among which are the first `limit`. */
void ts_page_find(struct ts_session *session, struct ts_page_query *query,
		  struct ts_u64_vector *ids);
/** The first `limit` of the rows with @p ids, in order. ?1 in @p columns is @p text. */
struct ts_query *ts_page_read(struct ts_session *session, struct ts_page_query *query,
			      const char *columns, const char *text,
			      const struct ts_u64_vector *ids);

#endif
