/* Moves a single daemon's data into a bucket. */
#include <inttypes.h>
#include <stdio.h>

#include "common/log.h"
#include "daemon/store/replica/internal.h"

enum {
	BATCH_SIZE = 1000
};

struct migration {
	struct ts_replica *replica;
	struct ts_u64_vector rows;
	atomic_uint_fast64_t files, bytes, lost;
};

struct ts_error *ts_migration_find(struct ts_store *store, const char *digest, struct ts_file **ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set spaces = { 0 };
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	ts_collect_texts(&session,
			 ts_query(&session,
				  "SELECT space FROM files WHERE digest = ? AND keep AND "
				  "type = 'binary' LIMIT 1",
				  ts_sql_text(digest)),
			 &spaces);
	struct ts_error *err = ts_session_finish(&session);
	*ret = NULL;
	if (err || !ts_string_set_size(&spaces))
		return err;
	return ts_catalog_find(store, ts_string_set_get(&spaces, 0).data, TS_FILE_BINARY, digest,
			       ret);
}

/* Leaves the time of the latest upload in the record, or 0 if the row has gone. */
static struct ts_error *read_row(struct ts_store *store, int64_t id, struct ts_record *ret)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(
		&session,
		"SELECT digest, space, type, size, max(stored_at, kept_at) FROM files WHERE id = ?",
		ts_sql_int(id));
	*ret = (struct ts_record){ .owner = "-", .keep = true };
	if (ts_next_row(&session, row)) {
		snprintf(ret->digest.text, sizeof(ret->digest.text), "%s", ts_column_text(row, 0));
		snprintf(ret->space, sizeof(ret->space), "%s", ts_column_text(row, 1));
		snprintf(ret->type, sizeof(ret->type), "%s", ts_column_text(row, 2));
		ret->size = sqlite3_column_int64(row, 3);
		ret->time = sqlite3_column_int64(row, 4);
	}
	return ts_session_finish(&session);
}

/* The latest upload comes first: alone, the earliest might count as expired. */
static struct ts_error *publish_both_times(struct ts_replica *replica,
					   struct ts_publication publication, int64_t since)
{
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	struct ts_error *err;
	if ((err = ts_holdings_read(replica, publication.record.digest.text, &holdings)) ||
	    (err = ts_publish(replica, &publication, &holdings, &body)) ||
	    since >= publication.record.time)
		return err;
	publication.record.time = since;
	publication.keys = NULL;
	return ts_publish(replica, &publication, &holdings, &body);
}

/* A split unit has records for each binary that it was sent for, and for none if it came alone. */
static struct ts_error *publish_for_owners(struct ts_replica *replica,
					   const struct ts_publication *publication, int64_t since)
{
	bool has_owner = false, came_alone = false;
	for (size_t i = 0; i < ts_string_set_size(publication->keys); i++) {
		const char *key = ts_string_set_get(publication->keys, i).data;
		struct ts_publication owned = *publication;
		came_alone |= strncmp(key, "dwo:", strlen("dwo:")) == 0;
		if (!ts_record_take_owner(&owned.record, key))
			continue;
		if (has_owner)
			owned.keys = NULL;
		has_owner = true;
		struct ts_error *err = publish_both_times(replica, owned, since);
		if (err)
			return err;
	}
	return has_owner && !came_alone ? NULL : publish_both_times(replica, *publication, since);
}

static struct ts_error *move_row(void *context, size_t number)
{
	struct migration *migration = context;
	struct ts_store *store = migration->replica->store;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set keys = { 0 };
	ts_cleanup_close int fd = -1;
	struct ts_record record;
	struct ts_error *err;
	if ((err = read_row(store, (int64_t)migration->rows.data[number], &record)) ||
	    !record.time ||
	    (err = ts_catalog_find(store, record.space, record.type, record.digest.text, &file)) ||
	    !file || (err = ts_mirror_keys(store, file->id, &keys)))
		return err;
	if ((err = ts_catalog_open(store, file, &fd))) {
		if (err->code != TS_ERROR_MISSING)
			return err;
		ts_log_error(ts_error_prefix(err, "skipping %s of %s", file->name, record.space));
		migration->lost++;
		return NULL;
	}
	struct ts_publication publication = { record, file->name, file->facts, file->facts_version,
					      &keys,  fd };
	migration->files++;
	migration->bytes += record.size;
	return publish_for_owners(migration->replica, &publication, file->since);
}

static struct ts_error *move_rows(struct migration *migration)
{
	struct ts_store *store = migration->replica->store;
	for (int64_t after = 0;; after = (int64_t)*ts_vector_last(&migration->rows)) {
		struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
		sqlite3_stmt *row = ts_query(
			&session, "SELECT id FROM files WHERE id > ? AND +keep ORDER BY id LIMIT ?",
			ts_sql_int(after), ts_sql_int(BATCH_SIZE));
		for (migration->rows.size = 0; ts_next_row(&session, row);)
			if (!ts_u64_vector_append(&migration->rows, sqlite3_column_int64(row, 0)))
				ts_session_fail(&session, &ts_enomem);
		struct ts_error *err;
		if ((err = ts_session_finish(&session)) || !migration->rows.size ||
		    (err = ts_s3_for_each(migration->rows.size, move_row, migration)))
			return err;
		ts_log("%" PRIuFAST64 " files of %" PRIuFAST64 " bytes are in the bucket",
		       (uint_fast64_t)migration->files, (uint_fast64_t)migration->bytes);
	}
}

/* From here on the folder is only a cache, and eviction gives its disk back. */
static struct ts_error *convert_folder(const struct ts_replica *replica)
{
	struct ts_session session =
		ts_session_begin(replica->store->catalog, TS_SESSION_WRITE_DURABLY);
	ts_replica_claim_folder(replica, &session);
	ts_execute(&session, "DELETE FROM files WHERE lost");
	ts_execute(&session, "INSERT INTO copies (digest, size, used_at) "
			     "SELECT digest, size, max(used_at) FROM files GROUP BY digest");
	ts_execute(&session, "UPDATE files SET born = since, looked_at = ?",
		   ts_sql_int(ts_sql_now()));
	return ts_session_finish(&session);
}

struct ts_error *ts_store_migrate(struct ts_store *store)
{
	if (store->replica) {
		ts_log("%s has moved into the bucket already", store->settings.folder);
		return NULL;
	}
	struct migration migration = { 0 };
	struct ts_error *err = ts_replica_create(store, &migration.replica);
	if (!err && ((err = move_rows(&migration)) ||
		     (err = ts_replica_share_stored_indexes(migration.replica)) ||
		     (err = convert_folder(migration.replica))))
		err = ts_error_prefix(err, "the move is incomplete, and goes on when run again");
	if (!err)
		ts_log("moved %" PRIuFAST64 " files, and skipped %" PRIuFAST64
		       " damaged ones; %s is now a replica's cache",
		       (uint_fast64_t)migration.files, (uint_fast64_t)migration.lost,
		       store->settings.folder);
	ts_u64_vector_deinit(&migration.rows);
	ts_replica_destroy(migration.replica);
	return err;
}
