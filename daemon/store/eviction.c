/* Keeps the cache (files that are not data, indexes, results and spools) within its limit. */
#include "common/vector.h"
#include "daemon/store/internal.h"
#include "daemon/store/replica/hooks.h"

#define SECOND INT64_C(1000000)
/* A client uploads a file and names it in its next request, so what is this fresh goes last. */
#define GRACE (30 * SECOND)
/* How long a crash is remembered, in case the machine and not the file was at fault. */
#define FAILURE_MEMORY (SECOND * 60 * 60 * 24)

enum {
	BATCH_SIZE = 256,
	/* A trace, a program and its companions. */
	WORKING_SET_SIZE = 4
};

struct entry {
	enum entry_kind {
		CACHED_FILE,
		COPY,
		INDEX,
		RESULT
	} kind;
	int64_t id, used_at;
};
TS_DEFINE_VECTOR(entry_vector, struct entry)

struct goal {
	uint64_t cache_bytes; /* At most. */
	uint64_t disk_room;   /* At least, unless it is 0. */
	int spared;	      /* How many of the newest indexes, and files of each space, stay. */
};

struct ts_error *ts_cache_bytes(struct ts_store *store, uint64_t *ret)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	*ret = store->replica ? ts_query_int(&session, "SELECT copied_bytes FROM object_store")
			      : ts_query_int(&session, "SELECT sum(cache_bytes) FROM spaces");
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	session = ts_session_begin(store->cache, TS_SESSION_READ);
	*ret += ts_query_int(&session, "SELECT bytes FROM usage") + store->ledger.cache_bytes;
	return ts_session_finish(&session);
}

static void collect(struct ts_store *store, struct ts_session *session, sqlite3_stmt *row,
		    enum entry_kind kind, struct entry_vector *entries)
{
	while (ts_next_row(session, row)) {
		struct entry entry = { kind, sqlite3_column_int64(row, 0),
				       sqlite3_column_int64(row, 1) };
		if (kind == CACHED_FILE &&
		    ts_ledger_holds(&store->ledger, ts_column_text(row, 2), ts_column_text(row, 3)))
			continue;
		if (!entry_vector_append(entries, entry))
			ts_session_fail(session, &ts_enomem);
	}
}

static int compare_use(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;
	return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

typedef struct ts_error *list_function(struct ts_store *store, const struct goal *goal,
				       struct entry_vector *entries);

/* A replica keeps its rows, and gives up the bytes of data and cache alike. */
static struct ts_error *list_copies(struct ts_store *store, int64_t used_before, int spared,
				    struct entry_vector *entries)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(
		&session,
		"SELECT id, used_at FROM copies WHERE used_at < ? AND id NOT IN "
		"(SELECT id FROM copies ORDER BY used_at DESC LIMIT ?) ORDER BY used_at LIMIT ?",
		ts_sql_int(used_before), ts_sql_int(spared), ts_sql_int(BATCH_SIZE));
	collect(store, &session, row, COPY, entries);
	return ts_session_finish(&session);
}

static struct ts_error *list_stale_files(struct ts_store *store, const struct goal *goal,
					 struct entry_vector *entries)
{
	(void)goal;
	if (store->replica)
		return list_copies(store, ts_sql_now() - GRACE, 0, entries);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(&session,
				     "SELECT id, used_at, space, digest FROM files "
				     "WHERE NOT keep AND used_at < ? ORDER BY used_at LIMIT ?",
				     ts_sql_int(ts_sql_now() - GRACE), ts_sql_int(BATCH_SIZE));
	collect(store, &session, row, CACHED_FILE, entries);
	return ts_session_finish(&session);
}

static struct ts_error *list_stale(struct ts_store *store, const struct goal *goal,
				   struct entry_vector *entries)
{
	struct ts_error *err = list_stale_files(store, goal, entries);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(&session,
				     "SELECT generation, used_at FROM indexes WHERE used_at < ? "
				     "ORDER BY used_at LIMIT ?",
				     ts_sql_int(ts_sql_now() - GRACE), ts_sql_int(BATCH_SIZE));
	collect(store, &session, row, INDEX, entries);
	row = ts_query(&session, "SELECT id, used_at FROM results ORDER BY used_at LIMIT ?",
		       ts_sql_int(BATCH_SIZE));
	collect(store, &session, row, RESULT, entries);
	if (entries->size)
		qsort(entries->data, entries->size, sizeof(*entries->data), compare_use);
	/* Beyond this, entries that were not listed may be older. */
	if (entries->size > BATCH_SIZE)
		entries->size = BATCH_SIZE;
	return ts_session_finish(&session);
}

/* Of the space that holds most, so that a flood displaces its own files. */
static struct ts_error *list_fresh_files(struct ts_store *store, const struct goal *goal,
					 struct entry_vector *entries)
{
	if (store->replica)
		return list_copies(store, INT64_MAX, goal->spared, entries);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *space = ts_query(
		&session, "SELECT space FROM spaces WHERE cache_bytes ORDER BY cache_bytes DESC");
	while (!entries->size && ts_next_row(&session, space)) {
		sqlite3_stmt *row = ts_query(
			&session,
			"SELECT id, used_at, space, digest FROM files WHERE space = ?1 AND NOT "
			"keep "
			"AND id NOT IN (SELECT id FROM files WHERE space = ?1 AND NOT keep "
			"ORDER BY used_at DESC LIMIT ?2) ORDER BY used_at LIMIT ?3",
			ts_sql_text(ts_column_text(space, 0)), ts_sql_int(goal->spared),
			ts_sql_int(BATCH_SIZE));
		collect(store, &session, row, CACHED_FILE, entries);
	}
	return ts_session_finish(&session);
}

/* An index gets a second in which the request that waited for it can open it. */
static struct ts_error *list_fresh_indexes(struct ts_store *store, const struct goal *goal,
					   struct entry_vector *entries)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(
		&session,
		"SELECT generation, used_at FROM indexes WHERE used_at < ? AND generation NOT IN "
		"(SELECT generation FROM indexes ORDER BY used_at DESC LIMIT ?) "
		"ORDER BY used_at LIMIT ?",
		ts_sql_int(ts_sql_now() - SECOND), ts_sql_int(goal->spared),
		ts_sql_int(BATCH_SIZE));
	collect(store, &session, row, INDEX, entries);
	return ts_session_finish(&session);
}

static struct ts_error *evict(struct ts_store *store, const struct entry *entry)
{
	if (entry->kind == CACHED_FILE)
		return ts_catalog_evict(store, entry->id, entry->used_at);
	if (entry->kind == COPY)
		return ts_replica_evict_copy(store, entry->id);
	if (entry->kind == INDEX)
		return ts_indexes_drop(store, entry->id);
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM results WHERE id = ?", ts_sql_int(entry->id));
	return ts_session_finish(&session);
}

static bool is_met(const struct ts_store *store, const struct goal *goal, uint64_t bytes)
{
	return bytes <= goal->cache_bytes &&
	       !(goal->disk_room && ts_disk_shortfall(store, goal->disk_room));
}

static struct ts_error *pursue(struct ts_store *store, const struct goal *goal, list_function *list)
{
	ts_cleanup(entry_vector_deinit) struct entry_vector entries = { 0 };
	uint64_t bytes, before = UINT64_MAX;
	struct ts_error *err = ts_cache_bytes(store, &bytes);
	while (!err && bytes < before && !is_met(store, goal, bytes)) {
		before = bytes;
		entries.size = 0;
		err = list(store, goal, &entries);
		/* Counted anew each time: a file takes its indexes along, and those their results.
		 */
		for (size_t i = 0; !err && i < entries.size && !is_met(store, goal, bytes); i++) {
			ts_disk_draw_on_reserve(store);
			if (!(err = evict(store, &entries.data[i])))
				err = ts_cache_bytes(store, &bytes);
		}
	}
	return err;
}

struct ts_error *ts_cache_make_room(struct ts_store *store)
{
	const struct goal limit = { store->settings.cache_limit, .spared = WORKING_SET_SIZE },
			  hard_limit = { .cache_bytes = ts_work_room(store) };
	uint64_t bytes;
	struct ts_error *err = ts_cache_bytes(store, &bytes);
	if (err || bytes <= limit.cache_bytes)
		return err;
	TS_HOLD(&store->eviction_lock);
	if ((err = pursue(store, &limit, list_stale)) ||
	    (err = pursue(store, &limit, list_fresh_files)) ||
	    (err = pursue(store, &limit, list_fresh_indexes)) ||
	    (err = pursue(store, &hard_limit, list_fresh_files)))
		return err;
	return pursue(store, &hard_limit, list_fresh_indexes);
}

/* Indexes stay, since a full disk could not take them back and reads need them. */
struct ts_error *ts_cache_yield_disk(struct ts_store *store, uint64_t size)
{
	const struct goal goal = { UINT64_MAX, size, WORKING_SET_SIZE };
	TS_HOLD(&store->eviction_lock);
	struct ts_error *err = pursue(store, &goal, list_stale_files);
	if (err || (err = pursue(store, &goal, list_fresh_files)) ||
	    !ts_disk_shortfall(store, size))
		return err;
	/* A burst of writes leaves logs that the housekeeper has not yet cut back. */
	err = ts_database_compact(store->catalog);
	return err ? err : ts_database_compact(store->cache);
}

struct ts_error *ts_cache_trim(struct ts_store *store)
{
	struct ts_error *err = ts_cache_make_room(store);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM failures WHERE failed_at < ?",
		   ts_sql_int(ts_sql_now() - FAILURE_MEMORY));
	uint64_t bytes;
	if ((err = ts_session_finish(&session)) || (err = ts_cache_bytes(store, &bytes)))
		return err;
	/* What was spared comes of age without any write. */
	if (bytes > store->settings.cache_limit)
		ts_housekeeper_note_write(store->housekeeper);
	return NULL;
}
