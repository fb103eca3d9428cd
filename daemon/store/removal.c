/* Takes files out of the state folder. */
#include <errno.h>
#include <sys/file.h>

#include "common/log.h"
#include "daemon/store/indexes.h"
#include "daemon/store/internal.h"

void ts_catalog_note_change(struct ts_store *store, bool of_binaries)
{
	store->binaries_version += of_binaries;
	ts_housekeeper_note_write(store->housekeeper);
}

struct ts_error *ts_catalog_release_bytes(struct ts_store *store, const char *digest)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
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
	/* Where indexes are shared, this was only a copy. Otherwise the file is gone whatever
	 * becomes of its indexes, which eviction takes in the end. */
	if (!ts_indexes_are_shared(store))
		ts_log_error(ts_indexes_drop_made_from(store, digest));
	return NULL;
}

struct ts_error *ts_catalog_finish_removal(struct ts_store *store, struct ts_session *session,
					   const struct ts_string_set *digests)
{
	struct ts_error *err = ts_session_finish(session);
	ts_catalog_note_change(store, ts_string_set_size(digests));
	for (size_t i = 0; !err && i < ts_string_set_size(digests); i++)
		ts_log_error(ts_catalog_release_bytes(store, ts_string_set_get(digests, i).data));
	return err;
}

struct ts_error *ts_catalog_evict(struct ts_store *store, int64_t file, int64_t used_at)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	TS_HOLD(&store->files_lock);
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	struct ts_query *row = ts_query(
		&session, "SELECT id, digest FROM files WHERE id = ? AND used_at = ? AND NOT keep",
		ts_sql_int(file), ts_sql_int(used_at));
	ts_rows_delete(&session, row, &digests);
	return ts_catalog_finish_removal(store, &session, &digests);
}

struct ts_error *ts_catalog_expire(struct ts_store *store)
{
	struct ts_error *err = NULL;
	for (bool found = store->settings.limits.retention; found && !err;) {
		ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
		ts_cleanup(ts_buffer_deinit) struct ts_buffer log = { 0 };
		TS_HOLD(&store->files_lock);
		struct ts_session session =
			ts_session_begin(store->local, TS_SESSION_WRITE_DURABLY);
		found = ts_rows_expire(&session, store->settings.limits.retention, &digests, &log);
		if (!(err = ts_catalog_finish_removal(store, &session, &digests)))
			ts_log_expiry(&log);
		store->binaries_version += found;
	}
	return err;
}
