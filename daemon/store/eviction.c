/* Keeps the cache (files that are not data, indexes, results, spools and scratch files) within its
 * limit and its disk.
 *
 * It evicts in this order: results, and files and indexes unused for TS_CACHE_GRACE, least recently
 * used first; then fresh files of the space that has most; then fresh indexes. The WORKING_SET_SIZE
 * newest indexes, and newest files of each space, may stay over the limit during the grace, up to
 * the size of one file, so that a job still fits. */
#include "common/log.h"
#include "common/vector.h"
#include "daemon/store/internal.h"

#define SECOND INT64_C(1000000)
/* How long a file must have been unused to make way for other programs. */
#define IDLE_TIME (SECOND * 60 * 60)
/* How long a crash is remembered, in case the machine and not the file was at fault. */
#define FAILURE_MEMORY (SECOND * 60 * 60 * 24)

enum {
	BATCH_SIZE = 256,
	/* A trace, a program and its companions. */
	WORKING_SET_SIZE = 4
};

struct victim {
	enum victim_kind {
		CACHED_FILE,
		INDEX,
		RESULT
	} kind;
	int64_t id, used_at;
};
TS_DEFINE_VECTOR(victim_vector, struct victim)

struct goal {
	uint64_t cache_bytes; /* At most. */
	int spared;	      /* How many of the newest indexes, and files of each space, stay. */
	int64_t age;	      /* From which a file is stale, if that is not TS_CACHE_GRACE. */
	const char *holder;   /* If set, the holds of other spaces do not count. */
};

static void append(struct ts_session *session, struct ts_query *row, enum victim_kind kind,
		   struct victim_vector *victims)
{
	struct victim victim = { kind, ts_column_int(row, 0), ts_column_int(row, 1) };
	if (!victim_vector_append(victims, victim))
		ts_session_fail(session, &ts_enomem);
}

static void collect(struct ts_session *session, struct ts_query *row, enum victim_kind kind,
		    struct victim_vector *victims)
{
	while (ts_next_row(session, row))
		append(session, row, kind, victims);
}

#define CACHED_FILES                                                                               \
	"SELECT id, used_at, space, digest, " TS_IS_HELD(                                          \
		"used_at") " FROM files AS f WHERE NOT keep "

/* Takes rows of CACHED_FILES, and leaves out the files that are in use. */
static void collect_files(struct ts_store *store, const struct goal *goal,
			  struct ts_session *session, struct ts_query *row,
			  struct victim_vector *victims)
{
	while (victims->size < BATCH_SIZE && ts_next_row(session, row)) {
		const char *space = ts_column_text(row, 2);
		bool is_held = ts_column_int(row, 4) &&
			       (!goal->holder || strcmp(goal->holder, space) == 0);
		if (!is_held && !ts_is_pinned(store, ts_column_text(row, 3)) &&
		    !ts_ledger_holds(&store->ledger, space, ts_column_text(row, 3)))
			append(session, row, CACHED_FILE, victims);
	}
}

static int compare_use(const void *first, const void *second)
{
	const struct victim *a = first, *b = second;
	return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

typedef struct ts_error *list_function(struct ts_store *store, const struct goal *goal,
				       struct victim_vector *victims);

static struct ts_error *list_stale_files(struct ts_store *store, const struct goal *goal,
					 struct victim_vector *victims)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	struct ts_query *row = ts_query(
		&session, CACHED_FILES "AND used_at < ?1 - ?2 ORDER BY used_at",
		ts_sql_int(session.now), ts_sql_int(goal->age ? goal->age : TS_CACHE_GRACE));
	collect_files(store, goal, &session, row, victims);
	return ts_session_finish(&session);
}

static struct ts_error *list_stale(struct ts_store *store, const struct goal *goal,
				   struct victim_vector *victims)
{
	struct ts_error *err = list_stale_files(store, goal, victims);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	struct ts_query *row =
		ts_query(&session,
			 "SELECT generation, used_at FROM indexes WHERE used_at < ? "
			 "ORDER BY used_at LIMIT ?",
			 ts_sql_int(ts_local_time() - TS_CACHE_GRACE), ts_sql_int(BATCH_SIZE));
	collect(&session, row, INDEX, victims);
	row = ts_query(&session, "SELECT id, used_at FROM results ORDER BY used_at LIMIT ?",
		       ts_sql_int(BATCH_SIZE));
	collect(&session, row, RESULT, victims);
	ts_vector_sort(victims, compare_use);
	/* Beyond this, victims that were not listed may be older. */
	if (victims->size > BATCH_SIZE)
		victims->size = BATCH_SIZE;
	return ts_session_finish(&session);
}

/* Of the space that holds most, so that a flood displaces its own files. */
static struct ts_error *list_fresh_files(struct ts_store *store, const struct goal *goal,
					 struct victim_vector *victims)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	struct ts_query *space = ts_query(
		&session, "SELECT space FROM spaces WHERE cache_bytes ORDER BY cache_bytes DESC");
	while (!victims->size && ts_next_row(&session, space)) {
		struct ts_query *row = ts_query(
			&session,
			CACHED_FILES
			"AND space = ?2 AND id NOT IN (SELECT id FROM files WHERE space = ?2 "
			"AND NOT keep ORDER BY used_at DESC LIMIT ?3) ORDER BY used_at",
			ts_sql_int(session.now), ts_sql_text(ts_column_text(space, 0)),
			ts_sql_int(goal->spared));
		collect_files(store, goal, &session, row, victims);
	}
	return ts_session_finish(&session);
}

/* An index gets a second in which the request that waited for it can open it. */
static struct ts_error *list_fresh_indexes(struct ts_store *store, const struct goal *goal,
					   struct victim_vector *victims)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	struct ts_query *row = ts_query(
		&session,
		"SELECT generation, used_at FROM indexes WHERE used_at < ? AND generation NOT IN "
		"(SELECT generation FROM indexes ORDER BY used_at DESC LIMIT ?) "
		"ORDER BY used_at LIMIT ?",
		ts_sql_int(ts_local_time() - SECOND), ts_sql_int(goal->spared),
		ts_sql_int(BATCH_SIZE));
	collect(&session, row, INDEX, victims);
	return ts_session_finish(&session);
}

static struct ts_error *evict(struct ts_store *store, const struct victim *victim)
{
	if (victim->kind == CACHED_FILE)
		return ts_catalog_evict(store, victim->id, victim->used_at);
	if (victim->kind == INDEX)
		return ts_indexes_drop(store, victim->id);
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM results WHERE id = ?", ts_sql_int(victim->id));
	return ts_session_finish(&session);
}

static struct ts_error *pursue(struct ts_store *store, const struct goal *goal, list_function *list)
{
	ts_cleanup(victim_vector_deinit) struct victim_vector victims = { 0 };
	uint64_t bytes, before = UINT64_MAX;
	struct ts_error *err = ts_cache_bytes(store, &bytes);
	while (!err && bytes < before && bytes > goal->cache_bytes) {
		before = bytes;
		victims.size = 0;
		err = list(store, goal, &victims);
		/* Counted anew each time: a file takes its indexes along, and those their results.
		 */
		for (size_t i = 0; !err && i < victims.size && bytes > goal->cache_bytes; i++) {
			ts_disk_draw_on_reserve(store);
			if (!(err = evict(store, &victims.data[i])))
				err = ts_cache_bytes(store, &bytes);
		}
	}
	return err;
}

struct ts_error *ts_cache_make_room(struct ts_store *store)
{
	uint64_t bytes;
	struct ts_error *err = ts_cache_bytes(store, &bytes);
	if (err || bytes <= store->settings.cache_limit)
		return err;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	uint64_t held =
		ts_query_int(&session,
			     "SELECT sum(charge) FROM files AS f WHERE NOT keep AND space IN "
			     "(SELECT space FROM holds) AND " TS_IS_HELD("used_at"),
			     ts_sql_int(session.now));
	if ((err = ts_session_finish(&session)))
		return err;
	/* What is held comes on top, so that one large job does not empty the cache of all. */
	const struct goal limit = { store->settings.cache_limit + held,
				    .spared = WORKING_SET_SIZE },
			  hard_limit = { .cache_bytes = ts_work_room(store) + held };
	TS_HOLD(&store->eviction_lock);
	if ((err = pursue(store, &limit, list_stale)) ||
	    (err = pursue(store, &limit, list_fresh_files)) ||
	    (err = pursue(store, &limit, list_fresh_indexes)) ||
	    (err = pursue(store, &hard_limit, list_fresh_files)))
		return err;
	return pursue(store, &hard_limit, list_fresh_indexes);
}

/* Free pages, and logs that the housekeeper has not yet cut back, still take the disk. */
static struct ts_error *compact(struct ts_store *store, uint64_t free_bytes)
{
	struct ts_error *err = NULL;
	if (ts_disk_shortfall(store, free_bytes) && !(err = ts_sqlite_compact(store->local)))
		err = ts_sqlite_compact(store->cache);
	return err;
}

/* In rounds, since bytes that two spaces have are counted twice and freed once. */
static struct ts_error *free_disk(struct ts_store *store, uint64_t free_bytes, struct goal goal,
				  list_function *list)
{
	for (uint64_t lacking; (lacking = ts_disk_shortfall(store, free_bytes));) {
		uint64_t before, after;
		struct ts_error *err = ts_cache_bytes(store, &before);
		if (err)
			return err;
		goal.cache_bytes = before > lacking ? before - lacking : 0;
		if ((err = pursue(store, &goal, list)) || (err = ts_cache_bytes(store, &after)) ||
		    after >= before || (err = compact(store, free_bytes)))
			return err;
	}
	return NULL;
}

/* Until the disk has @p needed bytes free, and if that costs little, @p spare more. */
static struct ts_error *yield_disk(struct ts_store *store, const char *space, uint64_t needed,
				   uint64_t spare)
{
	/* Files go before the indexes of data, which a full disk could not take back. */
	static const struct {
		list_function *list;
		int spared;
	} stages[] = { { list_stale_files, 0 },
		       { list_stale, 0 },
		       { list_fresh_files, WORKING_SET_SIZE },
		       { list_fresh_indexes, WORKING_SET_SIZE },
		       { list_fresh_files, 0 } };
	TS_HOLD(&store->eviction_lock);
	struct ts_error *err = NULL;
	ts_log_error(compact(store, needed));
	for (size_t i = 0; !err && i < TS_ARRAY_SIZE(stages); i++) {
		uint64_t lacking = ts_disk_shortfall(store, needed), bytes;
		/* If the whole cache would not do, it is better kept. */
		if (!lacking || (err = ts_cache_bytes(store, &bytes)) || lacking > bytes)
			break;
		bool is_last = i + 1 == TS_ARRAY_SIZE(stages);
		err = free_disk(store, needed + (is_last ? 0 : spare),
				(struct goal){ .spared = stages[i].spared, .holder = space },
				stages[i].list);
	}
	return err;
}

struct ts_error *ts_disk_require(struct ts_store *store, const char *space, uint64_t size,
				 uint64_t growth)
{
	if (!growth || ts_disk_has_room(store, size, growth))
		return NULL;
	uint64_t spare, needed = ts_disk_needed(store, size, growth, &spare);
	ts_log_error(yield_disk(store, space, needed, spare));
	return ts_disk_shortfall(store, needed) ? ts_disk_is_full() : NULL;
}

/* Other programs fill the disk too. They get files, but not the indexes that lookups need. */
static struct ts_error *leave_room(struct ts_store *store)
{
	TS_HOLD(&store->eviction_lock);
	uint64_t target = ts_disk_target(store);
	struct goal goal = { .age = ts_disk_has_room(store, 0, 0) ? IDLE_TIME : 0 };
	return free_disk(store, target, goal, list_stale_files);
}

struct ts_error *ts_cache_trim(struct ts_store *store)
{
	struct ts_error *err;
	if ((err = ts_cache_make_room(store)) || (err = leave_room(store)))
		return err;
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM failures WHERE failed_at < ?",
		   ts_sql_int(ts_local_time() - FAILURE_MEMORY));
	uint64_t bytes;
	if ((err = ts_session_finish(&session)) || (err = ts_cache_bytes(store, &bytes)))
		return err;
	/* What was spared comes of age without any write. */
	if (bytes > store->settings.cache_limit)
		ts_housekeeper_note_write(store->housekeeper);
	return NULL;
}
