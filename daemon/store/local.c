/* A single daemon's catalog and blobs: catalog.db and files/. A replica has them too, as a cache.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/store/internal.h"
#include "daemon/store/quota.h"

#define REVIEW_INTERVAL (3600 * TS_SECOND)

static struct ts_error *search(struct ts_store *store, const struct ts_search *search,
			       struct ts_file_vector *files)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	ts_rows_search(&session, search, files);
	return ts_session_finish(&session);
}

static struct ts_error *count(struct ts_store *store, const char *space,
			      struct ts_store_usage *usage)
{
	usage->quota_limit = store->settings.limits.data_limit;
	usage->total_data_limit = store->settings.limits.total_data_limit;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	ts_rows_count(&session, space, usage);
	return ts_session_finish(&session);
}

static struct ts_error *read_quota(struct ts_store *store, const char *space, struct ts_quota *ret)
{
	uint64_t disk;
	struct ts_error *err = ts_disk_room_for_data(store, &disk);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	*ret = ts_quota_read(&session, &store->settings.limits, disk, space);
	return ts_session_finish(&session);
}

/* Under the files' lock, which keeps the answer true. */
static struct ts_error *admit(struct ts_store *store, const struct ts_new_row *row)
{
	uint64_t disk;
	struct ts_error *err = ts_disk_room_for_data(store, &disk);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	ts_quota_admit(&session, &store->settings.limits, disk, row);
	return ts_session_finish(&session);
}

static bool has_bytes(struct ts_store *store, const struct ts_spool *spool)
{
	struct stat status;
	return fstatat(store->files, spool->digest.text, &status, 0) == 0 &&
	       (uint64_t)status.st_size == spool->size;
}

/* Cache is not synced, so it must not replace a copy that is. */
static struct ts_error *place_bytes(struct ts_store *store, struct ts_spool *spool, bool keep)
{
	if (!keep && has_bytes(store, spool))
		return NULL;
	ts_soundness_note_new(&store->soundness, spool->fd, &spool->digest);
	if (renameat(store->temporary, spool->name, store->files, spool->digest.text) < 0 ||
	    (keep && fsync(store->files) < 0))
		return ts_error_errno(errno, "cannot move a file into the store");
	return NULL;
}

static struct ts_error *insert_row(struct ts_store *store, const struct ts_new_row *row)
{
	struct ts_session session = ts_session_begin(
		store->local, row->file->keep ? TS_SESSION_WRITE_DURABLY : TS_SESSION_WRITE);
	ts_rows_insert(&session, row);
	return ts_session_finish(&session);
}

/* The bytes come before the row, so that a crash leaves at worst a file that nothing refers to. */
static struct ts_error *enter(struct ts_store *store, struct ts_spool *spool,
			      const struct ts_new_file *file)
{
	struct ts_new_row row = { file, spool->digest, .size = spool->size };
	TS_HOLD(&store->files_lock);
	struct ts_error *err = file->keep ? admit(store, &row) : NULL;
	if (err)
		return err;
	if ((err = place_bytes(store, spool, file->keep)) || (err = insert_row(store, &row)))
		ts_log_error(ts_catalog_release_bytes(store, spool->digest.text));
	ts_catalog_note_change(store,
			       strcmp(file->type, TS_FILE_BINARY) == 0 || store->has_lost_files);
	return err;
}

static struct ts_error *add(struct ts_store *store, struct ts_spool *spool,
			    const struct ts_new_file *file)
{
	if (file->keep && fsync(spool->fd) < 0)
		return ts_error_errno(errno, "cannot write to the state folder");
	struct ts_error *err = enter(store, spool, file);
	if (err)
		return err;
	ts_spool_note_stored(spool);
	if (!file->keep)
		ts_log_error(ts_cache_make_room(store));
	return file->keep ? ts_store_check_health(store) : NULL;
}

static struct ts_error *keep(struct ts_store *store, const struct ts_file *file,
			     const struct ts_origin *origin)
{
	ts_cleanup_close int fd = -1;
	struct ts_error *err = file->keep ? NULL : ts_local_open(store, file, &fd);
	if (fd >= 0 && (fsync(fd) < 0 || fsync(store->files) < 0))
		return ts_error_errno(errno, "cannot write to the state folder");
	struct ts_new_file kept = { .space = file->space, .info = file->info };
	TS_HOLD(&store->files_lock);
	if (err || (err = admit(store, &(struct ts_new_row){ &kept, file->digest,
							     .size = file->size, .id = file->id })))
		return err;
	/* Without a retention, the time matters only to one that is set later. But a new upload is
	 * what keeps the file when another is removed. */
	bool is_renewal = file->keep && !file->build_count &&
			  (!origin || (!origin->trace && !origin->serves &&
				       !(origin->labels && *origin->labels)));
	struct ts_session session =
		ts_session_begin(store->local, is_renewal && !store->settings.limits.retention
						       ? TS_SESSION_WRITE
						       : TS_SESSION_WRITE_DURABLY);
	ts_rows_keep(&session, file, origin);
	err = ts_session_finish(&session);
	ts_catalog_note_change(store, !is_renewal);
	return err;
}

static struct ts_error *change(struct ts_store *store, ts_row_changer *change_rows, void *context)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	TS_HOLD(&store->files_lock);
	ts_disk_draw_on_reserve(store);
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE_DURABLY);
	change_rows(&session, context, &digests);
	struct ts_error *err = ts_catalog_finish_removal(store, &session, &digests);
	ts_catalog_note_change(store, true);
	return err;
}

static struct ts_error *remove_files(struct ts_store *store, const struct ts_removal *removal,
				     bool *found_ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	TS_HOLD(&store->files_lock);
	ts_disk_draw_on_reserve(store);
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE_DURABLY);
	*found_ret = ts_rows_remove(&session, removal, &digests);
	return ts_error_unless(ts_catalog_finish_removal(store, &session, &digests), TS_DRY_RUN);
}

/* What is due at the start and then hourly. A large store takes several tidyings. */
static void review(struct ts_store *store)
{
	ts_log_error(ts_lost_scan(store, &store->scan_cursor));
	if (store->scan_cursor) {
		ts_housekeeper_note_write(store->housekeeper);
		return;
	}
	ts_log_error(ts_clock_save(store->local));
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	ts_rows_trim_removals(&session);
	ts_log_error(ts_session_finish(&session));
	store->review_at = ts_now() + REVIEW_INTERVAL;
}

static void tidy(struct ts_store *store)
{
	ts_log_error(ts_catalog_expire(store));
	ts_log_error(ts_lost_take_back(store));
	if (ts_now() >= store->review_at)
		review(store);
}

const struct ts_catalog_ops ts_local_catalog = { .search = search,
						 .add = add,
						 .keep = keep,
						 .change = change,
						 .remove = remove_files,
						 .read_quota = read_quota,
						 .count = count,
						 .tidy = tidy };
const struct ts_blob_ops ts_local_blobs = { .open = ts_local_open, .verify = ts_local_verify };
