/* Keeps the answers to a replica's searches, so that a binary in use needs no database.
 *
 * The database logs the keys and digests that each transaction changes, under a time that grows in
 * the order of the commits. The cache notes the time up to which it has read that log. A
 * notification only says when to read on, so nothing is lost with one. If the log no longer has the
 * noted time, it was trimmed or the database was restored, and no answer counts as current.
 *
 * An answer that is not current is still given while the database is down. */
#include "common/log.h"
#include "daemon/store/replica/internal.h"

enum {
	MAX_CACHE_SIZE = 256 << 20,
	MAX_CHANGES = 100000, /* Of more, it is cheaper to doubt every answer. */
	RENEWALS_AT_ONCE = 64
};

/* Removes the state folder's own row of a digest, in the space that follows its zero byte. */
static struct ts_error *drop_row(struct ts_store *store, const void *argument)
{
	const char *digest = argument, *space = digest + strlen(digest) + 1;
	bool found;
	struct ts_error *err =
		ts_local_catalog.remove(store, &(struct ts_removal){ space, .id = digest }, &found);
	return err || strcmp(space, TS_COPIES_SPACE) != 0
		       ? err
		       : ts_indexes_drop_made_from(store, digest);
}

static void mark_changed(struct ts_replica *replica, struct ts_session *cache,
			 struct ts_session *database, int64_t from, int64_t to)
{
	struct ts_query *row = ts_query(
		database, "SELECT DISTINCT key, space FROM changes WHERE time > ?1 AND time <= ?2",
		ts_sql_int(from), ts_sql_int(to));
	while (ts_next_row(database, row)) {
		const char *key = ts_column_text(row, 0), *space = ts_column_text(row, 1);
		ts_execute(cache,
			   "UPDATE searches SET state = 'changed' WHERE key = ? AND ? IN (space, "
			   "'shared')",
			   ts_sql_text(key), ts_sql_text(space));
		/* A copy goes with its last row. A stranded file gives way to the database's. */
		char names[256];
		int size = snprintf(names, sizeof(names), "%.80s%c%.80s", key, 0,
				    *space ? space : TS_COPIES_SPACE);
		if (ts_id_is_digest(key) && (!*space || replica->has_stranded_files))
			ts_housekeeper_defer(replica->store->housekeeper, drop_row, names,
					     size + 1);
	}
}

static void invalidate(struct ts_replica *replica, struct ts_session *database, int64_t from,
		       int64_t to, bool can_follow)
{
	struct ts_session cache = ts_session_begin(replica->cache, TS_SESSION_WRITE);
	replica->invalidations++;
	if (can_follow)
		mark_changed(replica, &cache, database, from, to);
	else
		ts_execute(&cache, "UPDATE searches SET state = 'doubtful'");
	if (!database->error)
		ts_execute(&cache, "UPDATE progress SET time = ?", ts_sql_int(to));
	ts_cleanup_error struct ts_error *err = ts_session_finish(&cache);
	if (!atomic_exchange(&replica->cache_is_behind, err != NULL) && err)
		ts_log("%s", err->message);
	replica->store->binaries_version++;
	ts_housekeeper_note_write(replica->store->housekeeper);
}

static void note_limits(struct ts_replica *replica, struct ts_limits limits)
{
	TS_HOLD(&replica->lock);
	if (memcmp(&limits, &replica->limits, sizeof(limits)) != 0)
		ts_replica_wake_upkeep(replica);
	replica->limits = limits;
}

struct ts_error *ts_changes_follow(struct ts_replica *replica, int64_t time)
{
	if (replica->synced_at >= time)
		return NULL;
	int64_t arrived_at = ts_now();
	TS_HOLD(&replica->sync_lock);
	if (replica->synced_at >= time)
		return NULL;
	/* Or each of those who wait would add a time-out of its own. */
	if (replica->sync_failed_at > arrived_at)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the database has just failed; try again");
	struct ts_session session = ts_session_begin(replica->cache, TS_SESSION_READ);
	int64_t known = ts_query_int(&session, "SELECT time FROM progress"), began_at = ts_now();
	ts_error_destroy(ts_session_finish(&session));

	session = ts_session_begin(replica->database, TS_SESSION_READ);
	struct ts_query *row = ts_query(
		&session,
		"SELECT " TS_LIMIT_COLUMNS ", id, (SELECT max(time) FROM changes), "
		"EXISTS (SELECT 1 FROM changes WHERE time = ?1) AND NOT EXISTS "
		"(SELECT 1 FROM changes WHERE time > ?1 ORDER BY time OFFSET ?2) FROM store",
		ts_sql_int(known), ts_sql_int(MAX_CHANGES));
	if (ts_next_row(&session, row)) {
		note_limits(replica, ts_limits_of(row));
		replica->database_id = ts_column_int(row, 5);
		if (ts_column_int(row, 6) != known)
			invalidate(replica, &session, known, ts_column_int(row, 6),
				   ts_column_int(row, 7));
	}
	struct ts_error *err = ts_session_finish(&session);
	if (!err)
		replica->synced_at = began_at;
	else
		replica->sync_failed_at = ts_now();
	return err;
}

#define IS_THE_SEARCH "key = ?1 AND space = ?2 AND type = ?3"
#define SEARCH_VALUES(search)                                                                      \
	ts_sql_text((search)->key), ts_sql_text((search)->space),                                  \
		ts_sql_text((search)->type ? (search)->type : "")

/* @p invalidations is their number before the database was asked. A later one may have been for
 * this search, and have missed it. */
static struct ts_error *save(struct ts_replica *replica, const struct ts_search *search,
			     const struct ts_file_vector *files, uint64_t invalidations)
{
	struct ts_session session = ts_session_begin(replica->cache, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM searches WHERE " IS_THE_SEARCH, SEARCH_VALUES(search));
	if (files->size || !search->type)
		ts_execute(&session, "INSERT INTO searches VALUES (NULL, ?1, ?2, ?3, ?4)",
			   SEARCH_VALUES(search),
			   ts_sql_text(invalidations == replica->invalidations ? "current"
									       : "changed"));
	int64_t id = ts_query_int(&session, "SELECT last_insert_rowid()");
	for (size_t i = 0; i < files->size; i++) {
		const struct ts_file *file = files->data[i];
		ts_execute(&session,
			   "INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
			   "?, ?, ?, ?)",
			   ts_sql_int(id), ts_sql_int(file->id), ts_sql_text(file->digest.text),
			   ts_sql_text(file->name), ts_sql_int((int64_t)file->size),
			   ts_sql_bool(file->keep), ts_sql_bool(file->own), ts_sql_int(file->since),
			   ts_sql_text(file->info->json), ts_sql_int(file->info->version),
			   ts_sql_text(file->space), ts_sql_text(file->owner),
			   ts_sql_int(file->uploaded_at), ts_sql_int((int64_t)file->build_count),
			   ts_sql_text(file->builds), ts_sql_text(file->title),
			   ts_sql_text(file->bindings), ts_sql_bool(file->has_link),
			   ts_sql_int(file->shared_at));
	}
	ts_housekeeper_note_write(replica->store->housekeeper);
	return ts_session_finish(&session);
}

/* Fills the empty @p files. */
static struct ts_error *ask_database(struct ts_replica *replica, const struct ts_search *search,
				     struct ts_file_vector *files)
{
	uint64_t invalidations = replica->invalidations;
	/* Another store's answers must not take the place of this one's. */
	struct ts_error *err = ts_format_check(replica);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_READ);
	ts_rows_search(&session, search, files);
	if ((err = ts_session_finish(&session)))
		ts_files_deinit(files);
	else
		ts_log_error(save(replica, search, files, invalidations));
	return err;
}

/* Fills the empty @p files. The first query stays open, so that the second sees the same moment. */
static bool recall(struct ts_replica *replica, const struct ts_search *search, bool if_current,
		   struct ts_file_vector *files)
{
	struct ts_session session = ts_session_begin(replica->cache, TS_SESSION_READ);
	struct ts_query *known = ts_query(&session,
					  "SELECT id FROM searches WHERE " IS_THE_SEARCH
					  " AND (state = 'current' OR NOT ?4)",
					  SEARCH_VALUES(search), ts_sql_bool(if_current));
	bool found = ts_next_row(&session, known);
	if (found)
		ts_rows_read_files(
			&session,
			ts_query(&session,
				 "SELECT id, digest, name, size, keep, own, since, facts, "
				 "facts_version, space, owner, uploaded_at, build_count, builds, "
				 "title, "
				 "bindings, has_link, shared_at FROM found WHERE search = ? ORDER "
				 "BY rowid",
				 ts_sql_int(ts_column_int(known, 0))),
			files);
	ts_cleanup_error struct ts_error *err = ts_session_finish(&session);
	if (err)
		ts_files_deinit(files);
	return found && !err;
}

struct ts_error *ts_cached_search(struct ts_replica *replica, const struct ts_search *search,
				  struct ts_file_vector *files)
{
	/* A job on a trace is long beside one statement, and so sees a deletion at once. */
	bool may_lag = !search->type || strcmp(search->type, TS_FILE_BINARY) == 0;
	if (may_lag && !replica->cache_is_behind && recall(replica, search, true, files))
		return NULL;
	struct ts_error *err = ask_database(replica, search, files);
	ts_cleanup_error struct ts_error *outage = err ? ts_replica_require_servers(replica) : NULL;
	if (outage && recall(replica, search, false, files))
		ts_error_destroy(ts_steal(err));
	return err;
}

struct ts_error *ts_cached_searches_renew(struct ts_replica *replica)
{
	/* Of each search its key, space and type, with a zero byte after each. */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer texts = { 0 };
	struct ts_session session = ts_session_begin(replica->cache, TS_SESSION_READ);
	struct ts_query *row = ts_query(
		&session, "SELECT key, space, type FROM searches WHERE state = 'changed' LIMIT ?",
		ts_sql_int(RENEWALS_AT_ONCE));
	while (ts_next_row(&session, row))
		ts_buffer_format(&texts, "%s%c%s%c%s%c", ts_column_text(row, 0), 0,
				 ts_column_text(row, 1), 0, ts_column_text(row, 2), 0);
	ts_session_fail(&session, ts_buffer_check(&texts));
	struct ts_error *err = ts_session_finish(&session);
	for (size_t at = 0; !err && at < texts.size;) {
		ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
		const char *key = texts.data + at, *space = key + strlen(key) + 1,
			   *type = space + strlen(space) + 1;
		err = ask_database(replica, &(struct ts_search){ space, *type ? type : NULL, key },
				   &files);
		at = type + strlen(type) + 1 - texts.data;
	}
	return err;
}

struct ts_error *ts_cached_searches_trim(struct ts_replica *replica)
{
	struct ts_session session = ts_session_begin(replica->cache, TS_SESSION_WRITE);
	if (ts_query_int(&session, "PRAGMA page_count") *
		    ts_query_int(&session, "PRAGMA page_size") >
	    MAX_CACHE_SIZE) {
		ts_execute(&session, "DELETE FROM searches WHERE id IN (SELECT id FROM searches "
				     "ORDER BY id LIMIT (SELECT 1 + count(*) / 4 FROM searches))");
		ts_execute(&session, "DELETE FROM counts");
		ts_housekeeper_note_write(replica->store->housekeeper);
	}
	struct ts_error *err = ts_session_finish(&session);
	return err ? err : ts_sqlite_compact(replica->cache);
}
