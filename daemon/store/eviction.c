/* Keeps the cache (files that are not data, indexes and results) within its limit. */
#include "common/vector.h"
#include "daemon/store/internal.h"

/* A client uploads a file and names it in its next request, so what is this fresh must stay. */
#define GRACE_MICROSECONDS INT64_C(30000000)
/* How long a crash is remembered, in case the machine and not the file was at fault. */
#define FAILURE_MICROSECONDS (INT64_C(1000000) * 60 * 60 * 24)

struct entry {
	enum entry_kind {
		CACHED_FILE,
		INDEX,
		RESULT
	} kind;
	int64_t id, used_at;
};
TS_DEFINE_VECTOR(entry_vector, struct entry)

struct ts_error *ts_cache_bytes(struct ts_store *store, uint64_t *ret)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	uint64_t bytes = ts_query_int(&session, "SELECT sum(size) FROM files WHERE NOT keep");
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	session = ts_session_begin(store->cache, TS_SESSION_READ);
	*ret = bytes + ts_query_int(&session, "SELECT sum(size) FROM indexes") +
	       ts_query_int(&session, "SELECT sum(size) FROM results");
	return ts_session_finish(&session);
}

static void collect(struct ts_session *session, sqlite3_stmt *row, enum entry_kind kind,
		    struct entry_vector *entries)
{
	while (ts_next_row(session, row)) {
		struct entry entry = { kind, sqlite3_column_int64(row, 0),
				       sqlite3_column_int64(row, 1) };
		if (!entry_vector_append(entries, entry))
			ts_session_fail(session, &ts_enomem);
	}
}

static int compare_use(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;
	return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

static struct ts_error *list_oldest_first(struct ts_store *store, struct entry_vector *entries)
{
	struct ts_sql_value cutoff = ts_sql_int(ts_sql_now() - GRACE_MICROSECONDS);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	collect(&session,
		ts_query(&session, "SELECT id, used_at FROM files WHERE NOT keep AND used_at < ?",
			 cutoff),
		CACHED_FILE, entries);
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	session = ts_session_begin(store->cache, TS_SESSION_READ);
	collect(&session,
		ts_query(&session, "SELECT generation, used_at FROM indexes WHERE used_at < ?",
			 cutoff),
		INDEX, entries);
	collect(&session, ts_query(&session, "SELECT id, used_at FROM results"), RESULT, entries);
	if (entries->size)
		qsort(entries->data, entries->size, sizeof(*entries->data), compare_use);
	return ts_session_finish(&session);
}

static struct ts_error *evict(struct ts_store *store, const struct entry *entry)
{
	if (entry->kind == CACHED_FILE)
		return ts_catalog_evict(store, entry->id);
	if (entry->kind == INDEX)
		return ts_indexes_drop(store, entry->id);
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM results WHERE id = ?", ts_sql_int(entry->id));
	return ts_session_finish(&session);
}

struct ts_error *ts_cache_make_room(struct ts_store *store)
{
	uint64_t bytes;
	struct ts_error *err = ts_cache_bytes(store, &bytes);
	if (err || bytes <= store->settings.cache_limit)
		return err;
	ts_cleanup(entry_vector_deinit) struct entry_vector entries = { 0 };
	if ((err = list_oldest_first(store, &entries)))
		return err;
	/* Counted anew each time, because a file takes its indexes along, and those their results.
	 */
	for (size_t i = 0; i < entries.size && bytes > store->settings.cache_limit; i++)
		if ((err = evict(store, &entries.data[i])) || (err = ts_cache_bytes(store, &bytes)))
			return err;
	return NULL;
}

struct ts_error *ts_cache_trim(struct ts_store *store)
{
	struct ts_error *err = ts_cache_make_room(store);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM failures WHERE failed_at < ?",
		   ts_sql_int(ts_sql_now() - FAILURE_MICROSECONDS));
	sqlite3_stmt *page = ts_query(&session, "PRAGMA incremental_vacuum");
	while (ts_next_row(&session, page))
		continue;
	return ts_session_finish(&session);
}
