/* The integrity check. */
#include <inttypes.h>
#include <zstd.h>

#include "daemon/store/backup.h"
#include "daemon/store/results.h"
#include "daemon/store/rows/files.h"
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

/* The literal @p sql gives rowid and bytes of some rows after a rowid. The sessions are short,
 * because the daemon's log cannot be emptied during one. */
static struct ts_error *check_frames(struct folder_check *check, struct ts_database *cache,
				     const char *sql)
{
	ts_cleanup_free char *bytes = malloc(TS_MAX_RESULT_SIZE);
	struct ts_error *err = bytes ? NULL : &ts_enomem;
	for (int64_t last = INT64_MIN, before = 0; !err && last != before;) {
		struct ts_session session = ts_session_begin(cache, TS_SESSION_READ);
		struct ts_sql_value after = ts_sql_int(before = last);
		for (struct ts_query *row = ts_session_query(&session, sql, &after, 1);
		     ts_next_row(&session, row); check->frames++) {
			last = ts_column_int(row, 0);
			struct ts_text frame = ts_column_bytes(row, 1);
			if (!frame.data || ZSTD_isError(ZSTD_decompress(bytes, TS_MAX_RESULT_SIZE,
									frame.data, frame.size)))
				ts_session_fail(
					&session,
					ts_error_format(TS_ERROR_DAMAGED,
							"cache.db has a damaged index or result"));
		}
		err = ts_session_finish(&session);
	}
	return err;
}

#define FRAMES_OF(table)                                                                           \
	"SELECT rowid, bytes FROM " table " WHERE rowid > ? ORDER BY rowid LIMIT 256"

static struct ts_error *check_cache(struct folder_check *check, const char *folder)
{
	if (!ts_sqlite_exists(folder, "cache.db"))
		return NULL;
	ts_cleanup(ts_database_destroyp) struct ts_database *cache = NULL;
	struct ts_error *err;
	if ((err = ts_sqlite_create(folder, "cache.db", ts_cache_migrations, TS_DATABASE_READ_ONLY,
				    &cache)) ||
	    (err = ts_check_structure(cache, "cache.db")) ||
	    (err = check_frames(check, cache, FRAMES_OF("index_blocks"))))
		return err;
	return check_frames(check, cache, FRAMES_OF("results"));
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
