/* Watches for data whose bytes have gone or come back, and for a state folder that has gone. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/log.h"
#include "daemon/store/catalog.h"
#include "daemon/store/internal.h"

enum {
	SCAN_BATCH_SIZE = 4096
};

void ts_lost_clear(struct ts_session *session, const char *digest)
{
	ts_execute(session, "UPDATE files SET lost = 0 WHERE digest = ? AND lost",
		   ts_sql_text(digest));
}

/* The bytes are hashed when they are first used, like any others. */
static struct ts_error *take_back(struct ts_store *store, const char *digest)
{
	TS_HOLD(&store->files_lock);
	if (faccessat(store->files, digest, F_OK, 0) < 0)
		return NULL;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	ts_lost_clear(&session, digest);
	struct ts_error *err = ts_session_finish(&session);
	store->binaries_version++;
	if (!err)
		ts_log("the lost file %s is back", digest);
	return err;
}

struct ts_error *ts_lost_take_back(struct ts_store *store)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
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
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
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
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row =
		ts_query(&session,
			 "SELECT id, digest, size FROM files WHERE id > ? AND +keep AND "
			 "NOT lost ORDER BY id LIMIT ?",
			 ts_sql_int(*cursor), ts_sql_int(SCAN_BATCH_SIZE));
	size_t count = 0;
	for (; ts_next_row(&session, row); count++) {
		struct stat status;
		const char *digest = ts_column_text(row, 1);
		*cursor = sqlite3_column_int64(row, 0);
		if ((fstatat(store->files, digest, &status, 0) < 0 ||
		     status.st_size != sqlite3_column_int64(row, 2)) &&
		    ts_string_set_add(&suspects, ts_text_of(digest)) == TS_NOT_FOUND)
			ts_session_fail(&session, &ts_enomem);
	}
	struct ts_error *err = ts_session_finish(&session);
	for (size_t i = 0; !err && i < ts_string_set_size(&suspects); i++) {
		struct ts_file file = { 0 };
		snprintf(file.digest.text, sizeof(file.digest.text), "%s",
			 ts_string_set_get(&suspects, i).data);
		err = ts_error_unless(ts_catalog_verify(store, &file), TS_ERROR_MISSING);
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
	if (!ts_database_is_in_place(store->catalog))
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
