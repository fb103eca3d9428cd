/* Passes finished indexes between replicas, as the indexer wrote them. */
#include <errno.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/index/protocol.h"
#include "daemon/store/indexes.h"
#include "daemon/store/replica/internal.h"

static bool may_serve_others(const struct ts_file *file)
{
	const char *kind = ts_json_member(file->facts, "kind");
	return kind && (strcmp(kind, "dwz") == 0 || json_object_get(file->facts, "dwo_ids"));
}

/* An index lies with the file that most of it comes from, and leaves the bucket with that. */
static struct ts_object_name prefix_of(const char *key, const struct ts_file_vector *files)
{
	const struct ts_file *home = files->data[0];
	ts_vector_for_each (file, files) {
		bool is_larger = (*file)->size != home->size
					 ? (*file)->size > home->size
					 : strcmp((*file)->digest.text, home->digest.text) > 0;
		if (!may_serve_others(*file) && (is_larger || may_serve_others(home)))
			home = *file;
	}
	return ts_index_prefix(home->digest.text, key);
}

struct ts_error *ts_replica_fetch_index(struct ts_store *store, const char *key,
					const char *build_id, const struct ts_file_vector *files,
					bool *found_ret)
{
	*found_ret = false;
	if (!store->replica)
		return NULL;
	struct ts_object_name prefix = prefix_of(key, files);
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = { .prefix = prefix.text };
	struct ts_error *err = ts_s3_list_all(store->replica->s3, &listing);
	for (size_t i = 0; !err && !*found_ret && i < listing.objects.size; i++) {
		const char *name = listing.objects.data[i].name;
		ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
		err = ts_replica_download(store->replica, name, name + strlen(prefix.text), &spool);
		if (!err) {
			*found_ret =
				!(err = ts_indexes_add(store, key, build_id, files, spool->fd));
		} else if (err->code == TS_ERROR_DAMAGED) {
			ts_error_destroy(err);
			err = ts_s3_delete(store->replica->s3, name);
		}
		err = ts_error_unless(err, TS_ERROR_NOT_FOUND);
	}
	return err;
}

static struct ts_error *put_index(struct ts_replica *replica, struct ts_object_name name, int fd,
				  enum ts_s3_patience patience)
{
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing others = { .prefix = name.text,
									 .patience = patience };
	struct stat status;
	struct ts_digest digest;
	if (fstat(fd, &status) < 0)
		return ts_error_errno(errno, "cannot read a new index");
	struct ts_error *err;
	if ((err = ts_s3_list_all(replica->s3, &others)) || others.objects.size ||
	    (err = ts_s3_digest_range(fd, 0, status.st_size, &digest)))
		return err;
	ts_name_append(&name, "%.*s", TS_CHECKSUM_LENGTH, ts_digest_hex(&digest));
	return ts_s3_put_file(replica->s3, name.text, fd, status.st_size);
}

struct ts_error *ts_replica_share_index(struct ts_store *store, const char *key,
					const struct ts_file_vector *files, int records_fd)
{
	if (!store->replica)
		return NULL;
	return ts_error_prefix(
		put_index(store->replica, prefix_of(key, files), records_fd, TS_S3_UNLESS_DOWN),
		"other replicas must make an index again");
}

static struct ts_error *export_records(struct ts_store *store, const char *key, int fd)
{
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(&session,
				     "SELECT number, bytes FROM indexes JOIN index_blocks USING "
				     "(generation) WHERE key = ?1 UNION ALL "
				     "SELECT ?2, summary FROM indexes WHERE key = ?1",
				     ts_sql_text(key), ts_sql_int(TS_INDEX_SUMMARY));
	while (ts_next_row(&session, row)) {
		const void *bytes = sqlite3_column_blob(row, 1);
		struct ts_index_record record = { sqlite3_column_int64(row, 0),
						  sqlite3_column_bytes(row, 1) };
		ts_session_fail(&session, ts_write_all(fd, &record, sizeof(record), "an index"));
		ts_session_fail(&session, ts_write_all(fd, bytes, record.size, "an index"));
	}
	return ts_session_finish(&session);
}

/* Sets @p files only if all that the index was made from are data. */
static struct ts_error *find_sources(struct ts_store *store, const char *key,
				     struct ts_file_vector *files)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	ts_collect_texts(&session,
			 ts_query(&session,
				  "SELECT digest FROM indexes JOIN index_files USING (generation) "
				  "WHERE key = ?",
				  ts_sql_text(key)),
			 &digests);
	struct ts_error *err = ts_session_finish(&session);
	for (size_t i = 0; !err && i < ts_string_set_size(&digests); i++) {
		ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
		if ((err = ts_migration_find(store, ts_string_set_get(&digests, i).data, &file)) ||
		    !file) {
			ts_files_deinit(files);
			break;
		}
		if (!ts_file_vector_append(files, file))
			return &ts_enomem;
		file = NULL;
	}
	return err;
}

struct ts_error *ts_replica_share_stored_indexes(struct ts_replica *replica)
{
	struct ts_store *store = replica->store;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set keys = { 0 };
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	ts_collect_texts(&session, ts_query(&session, "SELECT key FROM indexes"), &keys);
	struct ts_error *err = ts_session_finish(&session);
	for (size_t i = 0; !err && i < ts_string_set_size(&keys); i++) {
		const char *key = ts_string_set_get(&keys, i).data;
		ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
		ts_cleanup_close int fd = -1;
		if (!(err = find_sources(store, key, &files)) && files.size &&
		    !(err = ts_store_scratch_file(store, &fd)) &&
		    !(err = export_records(store, key, fd)) && lseek(fd, 0, SEEK_CUR) > 0)
			err = put_index(replica, prefix_of(key, &files), fd, TS_S3_PATIENT);
	}
	return err;
}
