/* Moves a single daemon's data into the database and the bucket. */
#include <inttypes.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/index/protocol.h"
#include "daemon/store/replica/internal.h"
#include "daemon/store/rows/whole.h"
#include "daemon/store/scratch.h"
#include "daemon/store/source.h"

/* Between two clocks that differ less, times stay as they are. */
#define LEAST_SHIFT (60 * TS_CATALOG_SECOND)
#define FILES_A_LOG_LINE 1000

struct migration {
	struct ts_replica *replica;
	struct ts_store *store;
	int64_t shift; /* From the folder's clock to the database's, so that ages stay the same. */
	struct ts_u64_vector ids;
	atomic_uint_fast64_t files, lost;
};

static void migration_deinit(struct migration *migration)
{
	ts_u64_vector_deinit(&migration->ids);
	ts_store_destroy(migration->store);
	ts_replica_destroy(migration->replica);
}

static void write_row(struct ts_session *session, const void *whole)
{
	ts_rows_write_whole(session, whole);
}

static struct ts_error *move_row(void *context, __attribute__((unused)) size_t thread,
				 size_t number)
{
	struct migration *migration = context;
	if (number % FILES_A_LOG_LINE == 0)
		ts_log("moving file %zu of %zu", number + 1, migration->ids.size);
	ts_cleanup(ts_whole_row_deinit) struct ts_whole_row moved = { 0 };
	ts_cleanup_close int fd = -1;
	struct ts_session session = ts_session_begin(migration->store->local, TS_SESSION_READ);
	ts_rows_read_whole(&session, (int64_t)migration->ids.data[number], &moved);
	struct ts_error *err;
	if ((err = ts_session_finish(&session)) ||
	    (err = ts_error_unless(ts_local_open(migration->store, moved.files.data[0], &fd),
				   TS_ERROR_MISSING)))
		return err;
	moved.row.since += migration->shift;
	moved.row.stored_at += migration->shift;
	moved.row.kept_at += migration->shift;
	ts_vector_for_each (upload, &moved.uploads)
		upload->kept_at += upload->kept_at ? migration->shift : 0;
	if (fd >= 0) {
		struct ts_new_copy copy = { &moved.row.digest, fd, .size = moved.row.size };
		migration->files++;
		return ts_objects_add(migration->replica, &copy, write_row, &moved);
	}
	migration->lost++;
	session = ts_session_begin(migration->replica->database, TS_SESSION_WRITE_DURABLY);
	write_row(&session, &moved);
	ts_objects_note_if_lost(&session, moved.row.digest.text);
	return ts_session_finish(&session);
}

static struct ts_error *move_rows(struct migration *migration)
{
	struct ts_session session = ts_session_begin(migration->store->local, TS_SESSION_READ);
	ts_collect_ints(&session,
			ts_query(&session, "SELECT id FROM files WHERE +keep ORDER BY id"),
			&migration->ids);
	struct ts_error *err = ts_session_finish(&session);
	return err ? err : ts_run_tasks(TS_S3_THREADS, migration->ids.size, move_row, migration);
}

/* Writes the index as the indexer did, and adds the digests of its files to @p sources. */
static struct ts_error *export_index(struct ts_store *store, const char *key, int fd,
				     struct ts_string_set *sources)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	struct ts_query *row = ts_query(&session,
					"SELECT number, bytes FROM indexes JOIN index_blocks USING "
					"(generation) WHERE key = ?1 UNION ALL "
					"SELECT ?2, summary FROM indexes WHERE key = ?1",
					ts_sql_text(key), ts_sql_int(TS_INDEX_SUMMARY));
	while (ts_next_row(&session, row)) {
		struct ts_text bytes = ts_column_bytes(row, 1);
		struct ts_index_record record = { ts_column_int(row, 0), bytes.size };
		ts_session_fail(&session, ts_write_all(fd, &record, sizeof(record), "an index"));
		ts_session_fail(&session, ts_write_all(fd, bytes.data, bytes.size, "an index"));
	}
	row = ts_query(
		&session,
		"SELECT digest FROM indexes JOIN index_files USING (generation) WHERE key = ?",
		ts_sql_text(key));
	ts_collect_texts(&session, row, sources);
	return ts_session_finish(&session);
}

/* An index moves if all its files are data, and stays for as long as the largest does. */
static struct ts_error *move_index(const struct migration *migration, const char *key)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set sources = { 0 };
	ts_cleanup(ts_scratch_close) struct ts_scratch records = { 0 };
	struct ts_error *err;
	if ((err = ts_scratch_open(&records, migration->store)) ||
	    (err = export_index(migration->store, key, records.fd, &sources)))
		return err;
	struct ts_digest home;
	int64_t largest = 0;
	bool is_data = true;
	struct ts_session session = ts_session_begin(migration->store->local, TS_SESSION_READ);
	for (size_t i = 0; i < ts_string_set_size(&sources); i++) {
		const char *digest = ts_string_set_get(&sources, i).data;
		int64_t size =
			ts_query_int(&session, "SELECT size FROM files WHERE digest = ? AND keep",
				     ts_sql_text(digest));
		is_data &= size > 0;
		if (size > largest)
			snprintf(home.text, sizeof(home.text), "%s", digest);
		largest = size > largest ? size : largest;
	}
	err = ts_session_finish(&session);
	return err || !is_data || !largest
		       ? err
		       : ts_objects_add_index(migration->replica, key, &home, records.fd);
}

static struct ts_error *move_indexes(const struct migration *migration)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set keys = { 0 };
	struct ts_session session = ts_session_begin(migration->store->cache, TS_SESSION_READ);
	ts_collect_texts(&session, ts_query(&session, "SELECT key FROM indexes ORDER BY used_at"),
			 &keys);
	struct ts_error *err = ts_session_finish(&session);
	for (size_t i = 0; !err && i < ts_string_set_size(&keys); i++)
		err = move_index(migration, ts_string_set_get(&keys, i).data);
	return err;
}

/* From here on the folder is only a cache, and eviction gives its disk back. */
static struct ts_error *convert_folder(const struct migration *migration)
{
	struct ts_session session =
		ts_session_begin(migration->store->local, TS_SESSION_WRITE_DURABLY);
	ts_replica_claim_folder(&session, migration->replica->settings);
	ts_execute(
		&session,
		"INSERT INTO files (space, type, digest, name, size, keep, facts, facts_version, "
		"since, stored_at, used_at, kept_at) SELECT ?, 'copy', digest, '', size, 0, '{}', "
		"0, 0, 0, max(used_at), 0 FROM files WHERE keep AND NOT lost GROUP BY digest",
		ts_sql_text(TS_COPIES_SPACE));
	ts_execute(&session, "DELETE FROM files WHERE space != ?", ts_sql_text(TS_COPIES_SPACE));
	return ts_session_finish(&session);
}

static struct ts_error *move_folder(struct migration *migration)
{
	/* Nothing expires by this command's flags. */
	struct ts_store_settings alone = *migration->replica->settings;
	alone.object_store = alone.database = NULL;
	alone.limits.retention = 0;
	struct ts_error *err = ts_store_create(&alone, &migration->store);
	if (err)
		return err;
	struct ts_session session =
		ts_session_begin(migration->replica->database, TS_SESSION_WRITE);
	migration->shift = session.now - ts_local_time();
	if (llabs(migration->shift) < LEAST_SHIFT)
		migration->shift = 0;
	if ((err = ts_session_finish(&session)) || (err = move_rows(migration)) ||
	    (err = move_indexes(migration)) || (err = convert_folder(migration)))
		return ts_error_prefix(err, "the move is incomplete, and goes on when run again");
	ts_log("moved %" PRIuFAST64 " files, and %" PRIuFAST64
	       " that are lost; %s is now a replica's cache",
	       (uint_fast64_t)migration->files, (uint_fast64_t)migration->lost, alone.folder);
	return NULL;
}

static struct ts_error *is_a_single_daemons(const char *folder, bool *ret)
{
	ts_cleanup(ts_source_deinit) struct ts_source source;
	struct ts_error *err = ts_source_init(&source, folder);
	*ret = !source.is_replica;
	return err;
}

struct ts_error *ts_store_migrate(const struct ts_store_settings *settings)
{
	ts_cleanup(migration_deinit) struct migration migration = { 0 };
	bool has_folder = ts_sqlite_exists(settings->folder, "catalog.db"), has_data = false,
	     refused;
	struct ts_error *err;
	if ((has_folder && (err = is_a_single_daemons(settings->folder, &has_data))) ||
	    (err = ts_replica_create(settings, &migration.replica)) ||
	    (err = ts_replica_connect(migration.replica, true, &refused)) ||
	    (err = ts_format_read(migration.replica, TS_S3_RETRY)))
		return err;
	struct ts_replica *replica = migration.replica;
	enum ts_bucket_format format = replica->format;
	bool is_old = format == TS_FORMAT_1 || format == TS_FORMAT_1_TO_2;
	/* With a mistyped folder or prefix, a move of nothing would pass for a success. */
	if (format == TS_FORMAT_ABSENT && !has_data)
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"%s holds no daemon's data to move, and %s is empty; give its "
			"--state-dir, or the replicas' --object-store",
			settings->folder, settings->object_store);
	if ((err = is_old ? ts_format1_migrate(replica) : ts_format_claim(replica, TS_S3_RETRY)) ||
	    (err = ts_format_check(replica)))
		return err;
	if (has_data)
		err = move_folder(&migration);
	else if (!is_old)
		ts_log("%s has been migrated already, and %s %s", settings->object_store,
		       settings->folder,
		       has_folder ? "is a replica's cache" : "holds no daemon's data to move");
	return err ? err : ts_objects_collect(replica);
}
