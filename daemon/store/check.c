/* The integrity check. */
#include <inttypes.h>
#include <zstd.h>

#include "daemon/store/backup.h"
#include "daemon/store/internal.h"
#include "daemon/store/results.h"
#include "daemon/store/source.h"
#include "schema/embedded.h"

struct folder_check {
	FILE *out;
	uint64_t faults, files, frames;
};

/* Passes on what keeps the check from going on. */
static struct ts_error *note(struct folder_check *check, struct ts_error *err, const char *remedy)
{
	if (!err || err->code != TS_ERROR_DAMAGED)
		return err;
	fprintf(check->out, "%s; %s\n", err->message, remedy);
	check->faults++;
	ts_error_destroy(err);
	return NULL;
}

static struct ts_error *check_catalog(struct ts_database *catalog)
{
	struct ts_error *err = ts_check_structure(catalog, "catalog.db");
	if (err)
		return err;
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_READ);
	if (!ts_rows_add_up(&session))
		ts_session_fail(&session, ts_error_format(TS_ERROR_DAMAGED,
							  "catalog.db is damaged: the sizes of a "
							  "space's files do not add up"));
	return ts_session_finish(&session);
}

static struct ts_error *check_file(struct folder_check *check, const struct ts_source *source,
				   const char *digest)
{
	struct ts_error *err = ts_source_read_file(source, digest, -1);
	if (!err || err->code != TS_ERROR_DAMAGED)
		return err;
	struct ts_session session = ts_session_begin(source->catalog, TS_SESSION_READ);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer labels = { 0 };
	ts_rows_describe(&session, digest, &labels);
	if (!session.error)
		err = ts_error_prefix(err, "%s", labels.data);
	ts_session_fail(&session,
			note(check, err,
			     "put it back with --repair BACKUP, upload it again, or delete it"));
	return ts_session_finish(&session);
}

static struct ts_error *check_files(struct folder_check *check, const struct ts_source *source)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	struct ts_error *err = ts_list_data(source->catalog, &digests);
	for (; !err && check->files < ts_string_set_size(&digests); check->files++)
		err = check_file(check, source, ts_string_set_get(&digests, check->files).data);
	return err;
}

/* Takes a query of rowid and bytes. Returns the last rowid, or 0 after the last row. */
static int64_t check_frames(struct folder_check *check, struct ts_session *session,
			    struct ts_query *row)
{
	ts_cleanup_free char *bytes = malloc(TS_MAX_RESULT_SIZE);
	if (!bytes)
		ts_session_fail(session, &ts_enomem);
	int64_t last = 0;
	for (; bytes && ts_next_row(session, row); check->frames++) {
		last = ts_column_int(row, 0);
		const void *frame = ts_column_bytes(row, 1).data;
		if (!frame || ZSTD_isError(ZSTD_decompress(bytes, TS_MAX_RESULT_SIZE, frame,
							   ts_column_bytes(row, 1).size)))
			ts_session_fail(session,
					ts_error_format(TS_ERROR_DAMAGED,
							"cache.db has a damaged index or result"));
	}
	return last;
}

static struct ts_error *check_cache(struct folder_check *check, const char *folder)
{
	if (!ts_sqlite_exists(folder, "cache.db"))
		return NULL;
	ts_cleanup(ts_database_destroyp) struct ts_database *cache = NULL;
	struct ts_error *err;
	if ((err = ts_sqlite_create(folder, "cache.db", ts_cache_migrations, TS_DATABASE_READ_ONLY,
				    &cache)) ||
	    (err = ts_check_structure(cache, "cache.db")))
		return err;
	/* In short sessions, because the daemon's log cannot be emptied during one. */
	for (int64_t block = INT64_MIN, result = INT64_MIN; !err && (block || result);) {
		struct ts_session session = ts_session_begin(cache, TS_SESSION_READ);
		if (block)
			block = check_frames(check, &session,
					     ts_query(&session,
						      "SELECT rowid, bytes FROM index_blocks WHERE "
						      "rowid > ? ORDER BY rowid LIMIT 256",
						      ts_sql_int(block)));
		else
			result = check_frames(check, &session,
					      ts_query(&session,
						       "SELECT id, bytes FROM results WHERE id > ? "
						       "ORDER BY id LIMIT 256",
						       ts_sql_int(result)));
		err = ts_session_finish(&session);
	}
	return err;
}

struct ts_error *ts_store_check(const char *folder, FILE *out)
{
	struct folder_check check = { .out = out };
	ts_cleanup(ts_source_deinit) struct ts_source source;
	struct ts_error *err = ts_source_init(&source, folder);
	if (!err && !(err = check_catalog(source.catalog)) && !source.is_replica)
		err = check_files(&check, &source);
	if ((err = note(&check, err, "restore a backup")) ||
	    (err = note(&check, check_cache(&check, folder),
			"delete cache.db, which loses no data")))
		return err;
	if (check.faults)
		return ts_error_format(TS_ERROR_DAMAGED, "%s is not sound; faults: %" PRIu64,
				       folder, check.faults);
	fprintf(out,
		"%s is sound; files: %" PRIu64 ", blocks of indexes and results: %" PRIu64 "\n",
		folder, check.files, check.frames);
	return NULL;
}
