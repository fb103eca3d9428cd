/* Brings a file's bytes from the bucket to the local disk, where they are only cache. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/log.h"
#include "daemon/store/replica/internal.h"

static struct ts_error *write_to_spool(void *context, const void *bytes, size_t size)
{
	return ts_spool_write(context, bytes, size);
}

static bool has_checksum(const struct ts_spool *spool, const char *checksum)
{
	return ts_checksum_matches(checksum, &spool->digest) ||
	       strcmp(checksum, spool->digest.text) == 0;
}

struct ts_error *ts_replica_download(struct ts_replica *replica, const char *name,
				     const char *checksum, struct ts_spool **ret)
{
	for (int attempt = 0; attempt < TS_MAX_READ_ATTEMPTS; attempt++) {
		ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
		struct ts_error *err;
		if ((err = ts_spool_create(replica->store, &spool)) ||
		    (err = ts_s3_get(replica->s3, name, TS_S3_PATIENT, write_to_spool, spool)) ||
		    (err = ts_spool_finish(spool)))
			return err;
		if (has_checksum(spool, checksum)) {
			*ret = ts_steal(spool);
			return NULL;
		}
		ts_log("the object %s fails its checksum", name);
	}
	return ts_error_format(TS_ERROR_DAMAGED, "it fails its checksum");
}

static struct ts_error *place(struct ts_store *store, struct ts_spool *spool)
{
	TS_HOLD(&store->files_lock);
	/* The row comes first, so that a crash leaves no bytes that the limit does not count. */
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	ts_execute(&session,
		   "INSERT INTO copies (digest, size, used_at) VALUES (?1, ?2, ?3) "
		   "ON CONFLICT (digest) DO UPDATE SET used_at = ?3",
		   ts_sql_text(spool->digest.text), ts_sql_int((int64_t)spool->size),
		   ts_sql_int(ts_sql_now()));
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	ts_soundness_note_new(&store->soundness, spool->fd, &spool->digest);
	if (renameat(store->temporary, spool->name, store->files, spool->digest.text) < 0)
		return ts_error_errno(errno, "cannot move a file into the store");
	ts_spool_note_stored(spool);
	ts_housekeeper_note_write(store->housekeeper);
	return NULL;
}

struct ts_error *ts_replica_cache_bytes(struct ts_store *store, struct ts_spool *spool)
{
	struct ts_error *err = place(store, spool);
	return err ? err : ts_cache_make_room(store);
}

struct ts_error *ts_replica_evict_copy(struct ts_store *store, int64_t copy)
{
	TS_HOLD(&store->files_lock);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	sqlite3_stmt *row =
		ts_query(&session, "SELECT digest FROM copies WHERE id = ?", ts_sql_int(copy));
	while (ts_next_row(&session, row))
		unlinkat(store->files, ts_column_text(row, 0), 0);
	ts_execute(&session, "DELETE FROM copies WHERE id = ?", ts_sql_int(copy));
	return ts_session_finish(&session);
}

/* A damaged copy is condemned, so that the next upload replaces it and it is tried last. */
static struct ts_error *download_any(struct ts_replica *replica, const struct ts_holdings *holdings,
				     struct ts_spool **ret)
{
	struct ts_error *err = ts_error_format(TS_ERROR_NOT_FOUND, "its bytes are not there");
	for (size_t i = holdings->copies.size; i-- > 0;) {
		const struct ts_copy *copy = &holdings->copies.data[i];
		if (!copy->bytes)
			continue;
		ts_error_destroy(err);
		err = ts_replica_download(replica, copy->bytes->name, holdings->digest.text, ret);
		if (err && err->code == TS_ERROR_DAMAGED)
			ts_log_error(ts_copy_condemn(replica, copy));
		else if (!err || err->code != TS_ERROR_NOT_FOUND)
			break;
	}
	return err;
}

struct ts_error *ts_replica_fetch_bytes(struct ts_store *store, const struct ts_file *file,
					int *fd_ret)
{
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = NULL;
	for (int attempt = 0;
	     !attempt || (err && err->code == TS_ERROR_NOT_FOUND && attempt < TS_MAX_READ_ATTEMPTS);
	     attempt++) {
		ts_error_destroy(err);
		if ((err = ts_holdings_read(store->replica, file->digest.text, &holdings)))
			return err;
		err = download_any(store->replica, &holdings, &spool);
	}
	if (!err) {
		ts_log_error(ts_replica_cache_bytes(store, spool));
		*fd_ret = ts_steal_fd(&spool->fd);
		lseek(*fd_ret, 0, SEEK_SET);
		return NULL;
	}
	if (err->code != TS_ERROR_NOT_FOUND && err->code != TS_ERROR_DAMAGED)
		return err;
	/* The record stays: a store that is starting or faulty may well have the bytes after all.
	 */
	ts_cleanup_error struct ts_error *cause = err;
	return ts_error_format(holdings.copies.size ? TS_ERROR_UNAVAILABLE : TS_ERROR_MISSING,
			       "the object store cannot supply the file %s (%s); if that lasts, "
			       "upload that file again",
			       file->digest.text, cause->message);
}
