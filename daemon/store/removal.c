/* Takes files out of the catalog: on request, by eviction and by retention. */
#include <errno.h>
#include <sys/file.h>

#include "common/log.h"
#include "daemon/store/catalog.h"
#include "daemon/store/internal.h"
#include "daemon/store/replica/hooks.h"

enum {
	MAX_REMOVALS = 1000000
};

struct ts_error *ts_catalog_release_bytes(struct ts_store *store, const char *digest)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	bool in_use =
		ts_query_int(&session, "SELECT 1 FROM files WHERE digest = ?", ts_sql_text(digest));
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		store->has_orphans = true;
	if (err || in_use)
		return err;
	/* A backup holds this lock while it copies the files of its moment. */
	if (flock(store->files, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		store->has_orphans = true;
	} else {
		unlinkat(store->files, digest, 0);
		flock(store->files, LOCK_UN);
	}
	/* The file is gone whatever becomes of its indexes, which eviction takes in the end. */
	ts_log_error(ts_indexes_drop_made_from(store, digest));
	return NULL;
}

struct ts_error *ts_catalog_finish_removal(struct ts_store *store, struct ts_session *session,
					   sqlite3_stmt *row, bool *found_ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	while (ts_next_row(session, row))
		if (!ts_u64_vector_append(&ids, sqlite3_column_int64(row, 0)) ||
		    ts_string_set_add(&digests, ts_text_of(ts_column_text(row, 1))) == TS_NOT_FOUND)
			ts_session_fail(session, &ts_enomem);
	ts_vector_for_each (id, &ids) {
		ts_execute(session,
			   "INSERT INTO removals SELECT digest, space, type, since, ? FROM files "
			   "WHERE id = ? AND keep AND record IS NULL "
			   "ON CONFLICT (digest, space, type) DO UPDATE SET "
			   "since = max(since, excluded.since), removed_at = excluded.removed_at",
			   ts_sql_int(ts_sql_now()), ts_sql_int((int64_t)*id));
		ts_execute(session, "DELETE FROM files WHERE id = ?", ts_sql_int((int64_t)*id));
	}
	struct ts_error *err = ts_session_finish(session);
	*found_ret = ts_string_set_size(&digests) > 0;
	ts_catalog_note_change(store, *found_ret);
	for (size_t i = 0; !err && i < ts_string_set_size(&digests); i++)
		ts_log_error(ts_catalog_release_bytes(store, ts_string_set_get(&digests, i).data));
	return err;
}

struct ts_error *ts_catalog_remove(struct ts_store *store, const char *space, const char *type,
				   const char *id, bool *found_ret)
{
	if (store->replica)
		return ts_replica_remove(store, space, type, id, found_ret);
	TS_HOLD(&store->files_lock);
	ts_disk_draw_on_reserve(store);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE_DURABLY);
	sqlite3_stmt *row = ts_query(
		&session,
		"WITH named AS (SELECT id, digest FROM files "
		"  WHERE space = ?1 AND type = ?2 AND ?3 IN (digest, build_id)), "
		"units AS (SELECT file FROM named JOIN file_keys ON key = 'units-of:' || digest), "
		"still_needed AS (SELECT file FROM units JOIN file_keys USING (file) "
		"  WHERE key LIKE 'dwo:%' OR EXISTS (SELECT 1 FROM files WHERE space = ?1 AND "
		"  digest = substr(key, length('units-of:') + 1) AND id NOT IN (SELECT id FROM "
		"named))) "
		"SELECT id, digest FROM files WHERE id IN (SELECT id FROM named) OR "
		"space = ?1 AND id IN units AND id NOT IN still_needed",
		ts_sql_text(space), ts_sql_text(type), ts_sql_text(id));
	return ts_catalog_finish_removal(store, &session, row, found_ret);
}

struct ts_error *ts_catalog_evict(struct ts_store *store, int64_t file, int64_t used_at)
{
	bool found;
	TS_HOLD(&store->files_lock);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	sqlite3_stmt *row = ts_query(
		&session, "SELECT id, digest FROM files WHERE id = ? AND used_at = ? AND NOT keep",
		ts_sql_int(file), ts_sql_int(used_at));
	return ts_catalog_finish_removal(store, &session, row, &found);
}

/* A few at a time, so that uploads get their turns. */
#define EXPIRED "FROM files WHERE keep AND kept_at < ? ORDER BY kept_at, id LIMIT 32"

static struct ts_error *expire_some(struct ts_store *store, int64_t cutoff, bool *found_ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set labels = { 0 };
	TS_HOLD(&store->files_lock);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE_DURABLY);
	ts_collect_texts(&session,
			 ts_query(&session,
				  "SELECT digest || ', the ' || " TS_FILE_LABEL " " EXPIRED,
				  ts_sql_int(cutoff)),
			 &labels);
	sqlite3_stmt *row = ts_query(&session, "SELECT id, digest " EXPIRED, ts_sql_int(cutoff));
	struct ts_error *err = ts_catalog_finish_removal(store, &session, row, found_ret);
	for (size_t i = 0; !err && i < ts_string_set_size(&labels); i++)
		ts_log("--retention removed %s", ts_string_set_get(&labels, i).data);
	return err;
}

struct ts_error *ts_catalog_expire(struct ts_store *store)
{
	struct ts_error *err = NULL;
	int64_t cutoff = ts_sql_now() - store->settings.retention / 1000;
	for (bool found = store->settings.retention; found && !err;)
		err = expire_some(store, cutoff, &found);
	return err;
}

struct ts_error *ts_catalog_trim_removals(struct ts_store *store)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	int64_t excess = ts_query_int(&session, "SELECT count(*) FROM removals") - MAX_REMOVALS;
	if (excess > 0)
		ts_execute(
			&session,
			"DELETE FROM removals WHERE removed_at < (SELECT removed_at FROM removals "
			"ORDER BY removed_at LIMIT 1 OFFSET ?)",
			ts_sql_int(excess));
	return ts_session_finish(&session);
}
