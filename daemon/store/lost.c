/* Opens the files in files/, and watches for those that have gone or come back, and for a state
 * folder that has gone. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/log.h"
#include "daemon/store/internal.h"

enum {
	SCAN_BATCH_SIZE = 4096
};

/* Unless an upload has just put good bytes in their place. A disk that cannot read a file may
 * recover, so such a file is only moved. */
static struct ts_error *remove_rotten_bytes(struct ts_store *store, const char *digest,
					    const struct stat *rotten, bool is_unreadable)
{
	struct stat status;
	TS_HOLD(&store->files_lock);
	if (fstatat(store->files, digest, &status, 0) < 0 || status.st_ino != rotten->st_ino)
		return NULL;
	char name[sizeof("unreadable-") + sizeof(struct ts_digest)];
	snprintf(name, sizeof(name), "unreadable-%s", digest);
	if (is_unreadable ? renameat(store->files, digest, store->folder, name) < 0
			  : unlinkat(store->files, digest, 0) < 0)
		return ts_error_errno(errno, "cannot remove the damaged file %s", digest);
	if (is_unreadable)
		ts_log("the disk cannot read a stored file, which is now %s/%s",
		       store->settings.folder, name);
	else
		ts_log("the stored file %s is damaged, and is removed", digest);
	return NULL;
}

/* Cache is forgotten. The rows of data stay, so that a backup keeps its copy. */
static struct ts_error *note_if_gone(struct ts_store *store, const struct ts_file *file)
{
	TS_HOLD(&store->files_lock);
	if (faccessat(store->files, file->digest.text, F_OK, 0) == 0 || errno != ENOENT)
		return NULL;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	if (ts_rows_mark_lost(&session, file->digest.text,
			      "put it back with --repair BACKUP, upload it again, or delete it"))
		store->has_lost_files = true;
	struct ts_error *err = ts_session_finish(&session);
	ts_catalog_note_change(store, true);
	return err ? err : ts_catalog_release_bytes(store, file->digest.text);
}

struct ts_error *ts_file_is_gone(const struct ts_file *file)
{
	return ts_error_format(TS_ERROR_MISSING, "the file %s has left the store; upload it again",
			       file->digest.text);
}

struct ts_error *ts_local_open(struct ts_store *store, const struct ts_file *file, int *fd_ret)
{
	struct stat status;
	ts_cleanup_close int fd = openat(store->files, file->digest.text, O_RDONLY | O_CLOEXEC);
	if (fd < 0 ? errno != ENOENT : fstat(fd, &status) < 0)
		return ts_error_errno(errno, "cannot open the stored file %s", file->digest.text);
	if (fd >= 0) {
		bool sound;
		struct ts_error *err =
			ts_soundness_check(&store->soundness, fd, &file->digest, &sound);
		if (!err && sound)
			*fd_ret = ts_steal_fd(&fd);
		if (err ? err->code != TS_ERROR_DAMAGED : sound)
			return err;
		ts_cleanup_error struct ts_error *read_error = err;
		if ((err = remove_rotten_bytes(store, file->digest.text, &status, read_error)))
			return err;
	}
	ts_log_error(note_if_gone(store, file));
	return ts_file_is_gone(file);
}

struct ts_error *ts_local_verify(struct ts_store *store, const struct ts_file *file)
{
	ts_cleanup_close int fd = -1;
	ts_soundness_distrust(&store->soundness, &file->digest);
	struct ts_error *err = ts_store_check_health(store);
	return err ? err : ts_local_open(store, file, &fd);
}

/* The bytes are hashed when they are first used, like any others. */
static struct ts_error *take_back(struct ts_store *store, const char *digest)
{
	TS_HOLD(&store->files_lock);
	if (faccessat(store->files, digest, F_OK, 0) < 0)
		return NULL;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	ts_rows_clear_lost(&session, digest);
	struct ts_error *err = ts_session_finish(&session);
	store->binaries_version++;
	if (!err)
		ts_log("the lost file %s is back", digest);
	return err;
}

struct ts_error *ts_lost_take_back(struct ts_store *store)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	ts_collect_texts(&session, ts_query(&session, "SELECT digest FROM files WHERE lost"),
			 &digests);
	struct ts_error *err = ts_session_finish(&session);
	store->has_lost_files = ts_string_set_size(&digests) > 0;
	for (size_t i = 0; !err && i < ts_string_set_size(&digests); i++)
		err = take_back(store, ts_string_set_get(&digests, i).data);
	return err;
}

static struct ts_error *report(struct ts_store *store)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	int64_t count = ts_query_int(&session, "SELECT count(*) FROM files WHERE lost");
	if (count)
		ts_log("lost files: %" PRId64 "; tracesymd --check names them; put them back with "
		       "--repair BACKUP, upload them again, or delete them",
		       count);
	return ts_session_finish(&session);
}

struct ts_error *ts_lost_scan(struct ts_store *store, int64_t *cursor)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set suspects = { 0 };
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	struct ts_query *row =
		ts_query(&session,
			 "SELECT id, digest, size FROM files WHERE id > ? AND +keep AND "
			 "NOT lost ORDER BY id LIMIT ?",
			 ts_sql_int(*cursor), ts_sql_int(SCAN_BATCH_SIZE));
	size_t count = 0;
	for (; ts_next_row(&session, row); count++) {
		struct stat status;
		const char *digest = ts_column_text(row, 1);
		*cursor = ts_column_int(row, 0);
		if ((fstatat(store->files, digest, &status, 0) < 0 ||
		     status.st_size != ts_column_int(row, 2)) &&
		    ts_string_set_add(&suspects, ts_text_of(digest)) == TS_NOT_FOUND)
			ts_session_fail(&session, &ts_enomem);
	}
	struct ts_error *err = ts_session_finish(&session);
	for (size_t i = 0; !err && i < ts_string_set_size(&suspects); i++) {
		struct ts_file file = { 0 };
		snprintf(file.digest.text, sizeof(file.digest.text), "%s",
			 ts_string_set_get(&suspects, i).data);
		err = ts_error_unless(ts_local_verify(store, &file), TS_ERROR_MISSING);
	}
	if (count == SCAN_BATCH_SIZE)
		return err;
	*cursor = 0;
	return err ? err : report(store);
}

static bool is_in_place(const struct ts_store *store, const char *name, int fd)
{
	struct stat named, opened;
	return fstatat(store->folder, name, &named, 0) == 0 && fstat(fd, &opened) == 0 &&
	       named.st_ino == opened.st_ino;
}

struct ts_error *ts_store_check_health(const struct ts_store *store)
{
	const char *gone = NULL;
	if (!ts_sqlite_is_in_place(store->local))
		gone = "catalog.db";
	else if (!is_in_place(store, "files", store->files))
		gone = "files/";
	else if (!is_in_place(store, "tmp", store->temporary))
		gone = "tmp/";
	return gone ? ts_error_format(TS_ERROR_DAMAGED,
				      "%s in the state folder was removed or replaced while the "
				      "daemon ran; restart the daemon",
				      gone)
		    : NULL;
}
