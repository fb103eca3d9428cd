#include "daemon/store/listing.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/store/internal.h"
#include "daemon/store/rows/pages.h"
#include "daemon/store/rows/uploads.h"

enum {
	PART_SIZE = 32, /* As in the schemas. */
	MAX_CAPTION_SIZE = 2048,
	MAX_PREFIX_SIZE = 2 * TS_MAX_BUILD_ID_BYTES + 16,
};

/* It sorts after any other character. */
#define LAST_CHARACTER "\xf4\x8f\xbf\xbf"

static const char *const sort_columns[] = { [TS_SORT_BY_ID] = "digest",
					    [TS_SORT_BY_TIME] = "uploaded_at",
					    [TS_SORT_BY_NAME] = "caption",
					    [TS_SORT_BY_SIZE] = "size" };

/* The texts that begin with `first`. */
struct prefix {
	char first[MAX_PREFIX_SIZE], end[MAX_PREFIX_SIZE + sizeof(LAST_CHARACTER)];
};

/* Where a page begins. As text, it is the row's digest or number, a dot, and what it is sorted by.
 * A caption need not be UTF-8, so it is in hex. */
struct cursor {
	struct ts_digest digest;
	int64_t id, number;
	char caption[MAX_CAPTION_SIZE];
};

struct lister {
	const struct ts_listing *listing;
	struct cursor cursor;
	char name[MAX_CAPTION_SIZE];
	struct prefix part, digest, build_id;
};

static bool is_given(const char *text)
{
	return text && *text;
}

static void set_prefix(struct prefix *prefix, const char *start, const char *text, size_t size)
{
	snprintf(prefix->first, sizeof(prefix->first), "%s%.*s", start, (int)size, text);
	snprintf(prefix->end, sizeof(prefix->end), "%s" LAST_CHARACTER, prefix->first);
}

static bool parse_number(struct ts_text text, int64_t *ret)
{
	uint64_t number = 0;
	bool is_valid = ts_parse_decimal(text, &number) && number <= INT64_MAX;
	*ret = (int64_t)number;
	return is_valid;
}

static bool parse_caption(struct ts_text hex, char ret[MAX_CAPTION_SIZE])
{
	if (hex.size % 2 || hex.size / 2 >= MAX_CAPTION_SIZE)
		return false;
	for (size_t i = 0; i < hex.size / 2; i++) {
		uint64_t byte;
		if (!ts_parse_hex((struct ts_text){ hex.data + (2 * i), 2 }, &byte))
			return false;
		ret[i] = (char)byte;
	}
	return true;
}

static bool parse_cursor(const struct ts_listing *listing, struct cursor *ret)
{
	struct ts_text row = { listing->after, strcspn(listing->after, ".") };
	snprintf(ret->digest.text, sizeof(ret->digest.text), "%.*s", TS_TEXT_ARGS(row));
	if (!listing->after[row.size] || listing->sort == TS_SORT_BY_ID)
		return !listing->after[row.size] && listing->sort == TS_SORT_BY_ID;
	struct ts_text key = ts_text_of(listing->after + row.size + 1);
	return (listing->type ? ts_id_is_digest(ret->digest.text) : parse_number(row, &ret->id)) &&
	       (listing->sort == TS_SORT_BY_NAME ? parse_caption(key, ret->caption)
						 : parse_number(key, &ret->number));
}

static struct ts_error *lister_init(struct lister *lister, const struct ts_listing *listing)
{
	*lister = (struct lister){ .listing = listing };
	if (is_given(listing->after) && !parse_cursor(listing, &lister->cursor))
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"after cannot be '%.60s'; give the `next` of a page with the "
			"same sort",
			listing->after);
	for (size_t i = 0; listing->name && listing->name[i] && i < MAX_CAPTION_SIZE - 1; i++)
		lister->name[i] = (char)tolower((unsigned char)listing->name[i]);
	size_t size = strnlen(lister->name, PART_SIZE);
	while (size && (lister->name[size] & 0xc0) == 0x80)
		size--;
	set_prefix(&lister->part, "", lister->name, size);
	const char *id = listing->id ? listing->id : "";
	set_prefix(&lister->digest, TS_DIGEST_PREFIX, id, strlen(id));
	set_prefix(&lister->build_id, "", id, strlen(id));
	return NULL;
}

static void append_prefix(struct ts_page_query *query, struct ts_buffer *sql, const char *column,
			  const struct prefix *prefix)
{
	int first = ts_sql_parameter(&query->values, ts_sql_text(prefix->first));
	ts_buffer_format(sql, "%s >= ?%d AND %s < ?%d", column, first, column,
			 ts_sql_parameter(&query->values, ts_sql_text(prefix->end)));
}

static void append_times(struct ts_page_query *query, struct ts_buffer *sql,
			 const struct ts_listing *listing)
{
	if (listing->since)
		ts_buffer_format(sql, " AND uploaded_at >= ?%d",
				 ts_sql_parameter(&query->values, ts_sql_int(listing->since)));
	if (listing->until != INT64_MAX)
		ts_buffer_format(sql, " AND uploaded_at < ?%d",
				 ts_sql_parameter(&query->values, ts_sql_int(listing->until)));
}

static void set_order(struct ts_page_query *query, const struct lister *lister)
{
	const struct ts_listing *listing = lister->listing;
	const struct cursor *cursor = &lister->cursor;
	const char *column = sort_columns[listing->sort], *row = listing->type ? "digest" : "id";
	const char *direction = listing->descends ? " DESC" : "";
	if (listing->sort != TS_SORT_BY_ID)
		ts_buffer_format(&query->order, "%s%s, ", column, direction);
	ts_buffer_format(&query->order, "%s%s", row, direction);
	if (!is_given(listing->after))
		return;
	char sign = listing->descends ? '<' : '>';
	int last = ts_sql_parameter(&query->values, listing->type ? ts_sql_text(cursor->digest.text)
								  : ts_sql_int(cursor->id));
	if (listing->sort == TS_SORT_BY_ID)
		ts_buffer_format(&query->range, " AND digest %c ?%d", sign, last);
	else
		ts_buffer_format(
			&query->range, " AND (%s, %s) %c (?%d, ?%d)", column, row, sign,
			ts_sql_parameter(&query->values, listing->sort == TS_SORT_BY_NAME
								 ? ts_sql_text(cursor->caption)
								 : ts_sql_int(cursor->number)),
			last);
}

/* @p uploads is what turns the column `build` into the ids of the listed rows. */
static void add_build_leads(struct ts_page_query *query, const struct ts_listing *listing,
			    const char *uploads)
{
	for (struct ts_text rest = ts_text_of(listing->labels); rest.size;)
		ts_buffer_format(
			ts_page_add_lead(query),
			"SELECT %s FROM (SELECT build AS chosen FROM labels WHERE space = ?1 "
			"AND label = ?%d) AS l%s",
			*uploads ? "file" : "chosen",
			ts_sql_parameter(&query->values, ts_sql_line(&query->values, &rest)),
			uploads);
	if (is_given(listing->owner))
		ts_buffer_format(ts_page_add_lead(query),
				 "SELECT %s FROM (SELECT id AS chosen FROM builds WHERE space = ?1 "
				 "AND owner = ?%d) AS b%s",
				 *uploads ? "file" : "chosen",
				 ts_sql_parameter(&query->values, ts_sql_text(listing->owner)),
				 uploads);
}

static void filter_by_build(struct ts_page_query *query, const struct ts_listing *listing)
{
	if (!is_given(listing->labels) && !is_given(listing->owner))
		return;
	/* No EXISTS, for which PostgreSQL may read all uploads into a hash table. */
	ts_buffer_string(&query->filter, " AND (SELECT 1 FROM uploads CROSS JOIN builds AS b "
					 "WHERE file = r.id AND b.id = build");
	ts_append_build_condition(&query->filter, &query->values, "b", listing->labels,
				  listing->owner);
	ts_buffer_string(&query->filter, " LIMIT 1) IS NOT NULL");
	add_build_leads(query, listing, " CROSS JOIN uploads WHERE build = chosen");
}

static void filter_by_name(struct ts_page_query *query, const struct lister *lister)
{
	if (!*lister->name)
		return;
	ts_buffer_format(&query->filter, " AND replace(caption, ?%d, '') != caption",
			 ts_sql_parameter(&query->values, ts_sql_text(lister->name)));
	if (lister->listing->listed != TS_LIST_DATA)
		return;
	struct ts_buffer *lead = ts_page_add_lead(query);
	ts_buffer_string(lead, "SELECT f.id FROM caption_parts AS p CROSS JOIN captions AS c CROSS "
			       "JOIN files AS f WHERE p.space = ?1 AND p.type = ?2 AND c.id = "
			       "p.caption AND f.space = ?1 AND f.type = ?2 AND f.caption = "
			       "c.caption AND keep AND ");
	append_prefix(query, lead, "part", &lister->part);
}

static void filter_by_id(struct ts_page_query *query, const struct lister *lister)
{
	if (!is_given(lister->listing->id))
		return;
	struct ts_buffer *lead = ts_page_add_lead(query);
	ts_buffer_string(lead, "SELECT id FROM files WHERE space = ?1 AND type = ?2 AND ");
	append_prefix(query, lead, "digest", &lister->digest);
	ts_buffer_string(lead, " UNION ALL SELECT id FROM files WHERE ");
	append_prefix(query, lead, "build_id", &lister->build_id);
	ts_buffer_string(&query->filter, " AND (");
	append_prefix(query, &query->filter, "digest", &lister->digest);
	ts_buffer_string(&query->filter, " OR ");
	append_prefix(query, &query->filter, "build_id", &lister->build_id);
	ts_buffer_char(&query->filter, ')');
}

static void filter_by_time(struct ts_page_query *query, const struct ts_listing *listing)
{
	append_times(query, &query->filter, listing);
	if (listing->sort == TS_SORT_BY_TIME) {
		append_times(query, &query->range, listing);
	} else if (listing->listed == TS_LIST_DATA &&
		   (listing->since || listing->until != INT64_MAX)) {
		struct ts_buffer *lead = ts_page_add_lead(query);
		ts_buffer_string(lead,
				 "SELECT id FROM files WHERE space = ?1 AND type = ?2 AND keep");
		append_times(query, lead, listing);
	}
}

static void describe_files(struct ts_page_query *query, const struct lister *lister,
			   const char *space)
{
	static const char *const kinds[] = {
		[TS_LIST_DATA] = " AND keep", [TS_LIST_CACHE] = " AND NOT keep", [TS_LIST_BOTH] = ""
	};
	const struct ts_listing *listing = lister->listing;
	query->table = "files";
	ts_sql_parameter(&query->values, ts_sql_text(space));
	ts_sql_parameter(&query->values, ts_sql_text(listing->type));
	ts_buffer_format(&query->range, "space = ?1 AND type = ?2%s", kinds[listing->listed]);
	ts_buffer_string(&query->filter, "NOT lost");
	set_order(query, lister);
	filter_by_id(query, lister);
	filter_by_build(query, listing);
	filter_by_name(query, lister);
	filter_by_time(query, listing);
	if (strcmp(space, listing->space) == 0)
		return;
	/* The caller's own copy hides the shared one. SQLite would evaluate both sides of an AND.
	 */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer filter = query->filter;
	query->filter = (struct ts_buffer){ .failed = filter.failed };
	ts_buffer_format(
		&query->filter,
		"CASE WHEN %.*s THEN (SELECT 1 FROM (SELECT r.digest AS wanted) AS w CROSS "
		"JOIN files AS r WHERE digest = wanted AND space = ?%d AND type = ?2%s AND "
		"%.*s) IS NULL ELSE FALSE END",
		TS_TEXT_ARGS(ts_buffer_view(&filter)),
		ts_sql_parameter(&query->values, ts_sql_text(listing->space)),
		kinds[listing->listed], TS_TEXT_ARGS(ts_buffer_view(&filter)));
}

static void describe_builds(struct ts_page_query *query, const struct lister *lister,
			    const char *space)
{
	const struct ts_listing *listing = lister->listing;
	query->table = "builds";
	ts_sql_parameter(&query->values, ts_sql_text(space));
	ts_buffer_string(&query->range, "space = ?1 AND labels != ''");
	append_times(query, &query->range, listing);
	set_order(query, lister);
	ts_buffer_string(&query->filter, "TRUE");
	ts_append_build_condition(&query->filter, &query->values, "r", listing->labels,
				  listing->owner);
	add_build_leads(query, listing, "");
}

/* Has one row more than the page, if there is another page. ?1 in @p columns is the space. */
static struct ts_query *query_page(struct ts_session *session, const struct ts_listing *listing,
				   const char *columns)
{
	struct lister lister;
	ts_session_fail(session, lister_init(&lister, listing));
	const char *const spaces[] = { listing->space, TS_SHARED_SPACE };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	for (size_t i = strcmp(spaces[0], spaces[1]) == 0; !session->error; i++) {
		ts_cleanup(ts_page_query_deinit) struct ts_page_query query = {
			.limit = listing->limit + 1
		};
		(listing->type ? describe_files : describe_builds)(&query, &lister, spaces[i]);
		ts_page_find(session, &query, &ids);
		if (i)
			return ts_page_read(session, &query, columns, listing->space, &ids);
	}
	return NULL;
}

static void append_cursor(struct ts_buffer *next, const struct ts_file *last, enum ts_sort sort)
{
	ts_buffer_string(next, last->digest.text);
	if (sort == TS_SORT_BY_TIME || sort == TS_SORT_BY_SIZE)
		ts_buffer_format(next, ".%" PRId64,
				 sort == TS_SORT_BY_TIME ? last->uploaded_at : (int64_t)last->size);
	if (sort != TS_SORT_BY_NAME)
		return;
	const char *const parts[] = { last->title, *last->title ? " " : "", last->name };
	ts_buffer_char(next, '.');
	for (size_t i = 0; i < TS_ARRAY_SIZE(parts); i++)
		for (const char *at = parts[i]; *at; at++)
			ts_buffer_format(next, "%02x", tolower((unsigned char)*at));
}

struct ts_error *ts_list_stored_files(struct ts_store *store, const struct ts_listing *listing,
				      struct ts_file_vector *files, struct ts_buffer *next)
{
	struct ts_session session = ts_catalog_begin_reading(store);
	ts_rows_read_files(&session, query_page(&session, listing, TS_FILE_COLUMNS), files);
	if (files->size > listing->limit) {
		ts_file_destroy(files->data[--files->size]);
		append_cursor(next, *ts_vector_last(files), listing->sort);
	}
	ts_session_fail(&session, ts_buffer_check(next));
	return ts_session_finish(&session);
}

void ts_builds_deinit(struct ts_build_vector *builds)
{
	ts_vector_for_each (build, builds)
		free(build->labels);
	ts_build_vector_deinit(builds);
}

static bool read_build(struct ts_query *row, struct ts_build_vector *builds)
{
	if (!ts_build_vector_reserve(builds, 1))
		return false;
	struct ts_build *build = &builds->data[builds->size++];
	*build = (struct ts_build){ .labels = strdup(ts_column_text(row, 1)),
				    .uploaded_at = ts_column_int(row, 4),
				    .file_count = ts_column_int(row, 5),
				    .bytes = ts_column_int(row, 6),
				    .is_exempt = ts_column_int(row, 7) };
	snprintf(build->space, sizeof(build->space), "%s", ts_column_text(row, 2));
	snprintf(build->owner, sizeof(build->owner), "%s", ts_column_text(row, 3));
	return build->labels;
}

struct ts_error *ts_list_stored_builds(struct ts_store *store, const struct ts_listing *listing,
				       struct ts_build_vector *builds, struct ts_buffer *next)
{
	struct ts_session session = ts_catalog_begin_reading(store);
	struct ts_query *row =
		query_page(&session, listing,
			   "id, labels, space, owner, uploaded_at, file_count, bytes, is_exempt");
	for (int64_t last = 0; ts_next_row(&session, row); last = ts_column_int(row, 0))
		if (builds->size == listing->limit)
			ts_buffer_format(next, "%" PRId64 ".%" PRId64, last,
					 ts_vector_last(builds)->uploaded_at);
		else if (!read_build(row, builds))
			ts_session_fail(&session, &ts_enomem);
	ts_session_fail(&session, ts_buffer_check(next));
	return ts_session_finish(&session);
}
