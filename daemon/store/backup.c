/* A backup and a restore are the same copy. The catalog takes its name last, so that one which is
 * cut short leaves the target with the catalog that it had, and all of that catalog's files. */
#include "daemon/store/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "daemon/store/internal.h"
#include "daemon/store/missing_rows.h"
#include "daemon/store/source.h"
#include "schema/embedded.h"

#define NEW_CATALOG "catalog.new"
#define NEW_FILE "file.new"

struct copy {
	struct ts_source source;
	const char *path;
	int folder, files;
	FILE *out;
	struct ts_database *catalog;
	struct ts_string_set digests;
	uint64_t copied, faults;

	bool is_backup, prunes;
	struct ts_missing_rows missing;
	struct ts_string_set dropped;
	uint64_t lost; /* Files that only the backup has. */
};

static void copy_deinit(struct copy *copy)
{
	ts_database_destroy(copy->catalog);
	if (copy->files >= 0) {
		ts_sqlite_remove(copy->folder, NEW_CATALOG);
		unlinkat(copy->folder, NEW_FILE, 0);
	}
	ts_string_set_deinit(&copy->dropped);
	ts_missing_rows_deinit(&copy->missing);
	ts_string_set_deinit(&copy->digests);
	ts_closep(&copy->files);
	ts_closep(&copy->folder);
	ts_source_deinit(&copy->source);
}

static struct ts_error *take_snapshot(struct copy *copy)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 };
	/* With ./ in front, no relative path passes for a URI. */
	ts_buffer_format(&path, "%s%s/" NEW_CATALOG, *copy->path == '/' ? "" : "./", copy->path);
	if (!ts_buffer_c_string(&path))
		return &ts_enomem;
	ts_sqlite_remove(copy->folder, NEW_CATALOG);
	struct ts_error *err;
	if ((err = ts_open_subfolder(copy->folder, "files", &copy->files)))
		return err;
	struct ts_session session = ts_session_begin(copy->source.catalog, TS_SESSION_READ);
	ts_execute(&session, "VACUUM INTO ?", ts_sql_text(path.data));
	if ((err = ts_session_finish(&session)) ||
	    (err = ts_sqlite_create(copy->path, NEW_CATALOG, ts_catalog_migrations,
				    TS_DATABASE_PRECIOUS, &copy->catalog)))
		return ts_error_prefix(err, "cannot copy the catalog to %s", copy->path);
	session = ts_session_begin(copy->catalog, TS_SESSION_WRITE);
	ts_execute(&session, "DELETE FROM files WHERE NOT keep");
	ts_execute(&session, "DELETE FROM holds");
	ts_execute(&session, "UPDATE files SET lost = 0 WHERE lost");
	return ts_session_finish(&session);
}

static void report_if_lost(struct copy *copy, const char *digest)
{
	if (ts_string_set_find(&copy->missing.digests, ts_text_of(digest)) == TS_NOT_FOUND &&
	    faccessat(copy->source.files, digest, F_OK, 0) == 0)
		return;
	fprintf(copy->out, "%s has lost %s, which the backup keeps\n", copy->source.path, digest);
	copy->lost++;
}

static struct ts_error *copy_file(struct copy *copy, const char *digest)
{
	/* What is there already is read too, or its rot would outlive every later backup. */
	struct ts_source target = { .path = copy->path, .files = copy->files };
	struct ts_error *err = ts_source_read_file(&target, digest, -1);
	if (!err) {
		if (copy->is_backup)
			report_if_lost(copy, digest);
		return NULL;
	}
	ts_error_destroy(err);
	err = ts_source_copy_file(&copy->source, digest, copy->folder, NEW_FILE, &target);
	copy->copied += !err;
	return err;
}

/* One damaged file is no reason to go without the others. */
static struct ts_error *copy_or_leave_out(struct copy *copy, const char *digest)
{
	struct ts_error *err = copy_file(copy, digest);
	if (!err || err->code != TS_ERROR_DAMAGED)
		return err;
	fprintf(copy->out, "%s, and is left out\n", err->message);
	ts_error_destroy(err);
	copy->faults++;
	struct ts_session session = ts_session_begin(copy->catalog, TS_SESSION_WRITE);
	if (copy->is_backup)
		ts_execute(&session, "DELETE FROM files WHERE digest = ?", ts_sql_text(digest));
	else
		ts_execute(&session, "UPDATE files SET lost = 1 WHERE digest = ?",
			   ts_sql_text(digest));
	return ts_session_finish(&session);
}

static struct ts_error *install_catalog(struct copy *copy)
{
	struct ts_error *err = ts_sqlite_compact(copy->catalog);
	if (err)
		return err;
	ts_database_destroy(ts_steal(copy->catalog));
	if (faccessat(copy->folder, NEW_CATALOG "-wal", F_OK, 0) == 0)
		return ts_error_format(TS_ERROR_INTERNAL, "cannot finish the catalog in %s",
				       copy->path);
	/* The log of the old catalog would be played into the new one. */
	unlinkat(copy->folder, "catalog.db-wal", 0);
	unlinkat(copy->folder, "catalog.db-shm", 0);
	ts_cleanup_close int fd = openat(copy->folder, NEW_CATALOG, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fchmod(fd, 0600) < 0 || fsync(fd) < 0 || fsync(copy->files) < 0 ||
	    renameat(copy->folder, NEW_CATALOG, copy->folder, "catalog.db") < 0 ||
	    fsync(copy->folder) < 0)
		return ts_error_errno(errno, "cannot write to %s", copy->path);
	return NULL;
}

static struct ts_error *copy_files(struct copy *copy)
{
	struct ts_error *err = ts_list_data(copy->catalog, &copy->digests);
	for (size_t i = 0; !err && i < ts_string_set_size(&copy->digests); i++)
		err = copy_or_leave_out(copy, ts_string_set_get(&copy->digests, i).data);
	return err;
}

static struct ts_error *report(const struct copy *copy, const char *verb)
{
	fprintf(copy->out, "%s %s to %s; files: %" PRIu64 ", of which new: %" PRIu64, verb,
		copy->source.path, copy->path,
		(uint64_t)ts_string_set_size(&copy->digests) - copy->faults, copy->copied);
	if (ts_string_set_size(&copy->dropped))
		fprintf(copy->out, ", dropped: %zu", ts_string_set_size(&copy->dropped));
	fputc('\n', copy->out);
	if (copy->lost)
		return ts_error_format(
			TS_ERROR_DAMAGED,
			"files that the store has lost and the backup keeps: %" PRIu64
			"; put them back with --repair %s%s",
			copy->lost, copy->path,
			copy->missing.ids.size ? ", or add --prune if they were deleted on purpose"
					       : "");
	if (!copy->faults)
		return NULL;
	return ts_error_format(TS_ERROR_DAMAGED,
			       "damaged files were left out: %" PRIu64
			       "; put them back with --repair from another "
			       "backup, upload them again, or delete them",
			       copy->faults);
}

#define MARK "tracesym-backup"

static struct ts_error *refuse_entry(void *context, const char *name)
{
	const struct copy *copy = context;
	if (strcmp(name, "lost+found") == 0)
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_OPTION,
		"%s holds %s and is no backup; give an empty folder or an earlier backup",
		copy->path, name);
}

/* A backup removes files from its folder, so it takes none that has another use. */
static struct ts_error *claim_folder(struct copy *copy)
{
	if (faccessat(copy->folder, "cache.db", F_OK, 0) == 0)
		return refuse_entry(copy, "cache.db");
	if (faccessat(copy->folder, MARK, F_OK, 0) == 0)
		return NULL;
	struct ts_error *err = ts_visit_folder(copy->folder, copy->path, refuse_entry, copy);
	if (err)
		return err;
	ts_cleanup_close int fd = openat(copy->folder, MARK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 ? ts_error_errno(errno, "cannot create a file in %s", copy->path) : NULL;
}

struct summary {
	int64_t origin;
	bool has_data;
};

static struct ts_error *summarize(struct ts_database *catalog, struct summary *ret)
{
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_READ);
	ret->origin = ts_query_int(&session, "SELECT id FROM origin");
	ret->has_data = ts_query_int(&session, "SELECT 1 FROM files WHERE keep");
	return ts_session_finish(&session);
}

/* The earlier backup may be the only copy of what the store lacks. */
static struct ts_error *keep_earlier_rows(struct copy *copy)
{
	ts_cleanup(ts_database_destroyp) struct ts_database *earlier = NULL;
	struct summary ours, theirs;
	struct ts_error *err = summarize(copy->catalog, &ours);
	if (err || faccessat(copy->folder, "catalog.db", F_OK, 0) < 0)
		return err;
	if ((err = ts_sqlite_create(copy->path, "catalog.db", ts_catalog_migrations,
				    TS_DATABASE_READ_ONLY, &earlier)) ||
	    (err = summarize(earlier, &theirs)) ||
	    (err = ts_missing_rows_find(earlier, copy->catalog, &copy->missing)))
		return ts_error_prefix(err, "give another folder than %s", copy->path);
	if (ours.origin != theirs.origin && copy->missing.ids.size)
		return ts_error_format(
			TS_ERROR_CONFLICT,
			"%s is the backup of another store, or %s has been started anew since; "
			"put its files back with --repair, or give another folder",
			copy->path, copy->source.path);
	if (copy->prunes) {
		ts_missing_rows_deinit(&copy->missing);
		return NULL;
	}
	if (theirs.has_data && !ours.has_data)
		return ts_error_format(
			TS_ERROR_CONFLICT,
			"%s holds no data, so the backup in %s is left as it was; use "
			"--restore to get the data back, or add --prune to empty the backup too",
			copy->source.path, copy->path);
	return ts_missing_rows_copy(earlier, copy->catalog, &copy->missing);
}

/* A file without a row may also be all that is left of a backup that has lost its catalog. */
static struct ts_error *note_if_dropped(void *context, const char *name)
{
	struct copy *copy = context;
	if (!ts_id_is_digest(name) ||
	    ts_string_set_find(&copy->digests, ts_text_of(name)) != TS_NOT_FOUND)
		return NULL;
	struct ts_session session = ts_session_begin(copy->catalog, TS_SESSION_READ);
	if ((copy->prunes || ts_query_int(&session, "SELECT 1 FROM removals WHERE digest = ?",
					  ts_sql_text(name))) &&
	    ts_string_set_add(&copy->dropped, ts_text_of(name)) == TS_NOT_FOUND)
		ts_session_fail(&session, &ts_enomem);
	return ts_session_finish(&session);
}

struct ts_error *ts_store_back_up(const char *folder, const char *backup, bool prune, FILE *out)
{
	ts_cleanup(copy_deinit) struct copy copy = { .path = backup,
						     .folder = -1,
						     .files = -1,
						     .out = out,
						     .is_backup = true,
						     .prunes = prune };
	struct ts_error *err;
	if ((err = ts_source_init_with_data(&copy.source, folder, false)) ||
	    (err = ts_lock_folder(backup, &copy.folder)) || (err = claim_folder(&copy)) ||
	    (err = take_snapshot(&copy)) || (err = keep_earlier_rows(&copy)) ||
	    (err = copy_files(&copy)) ||
	    (err = ts_visit_folder(copy.files, backup, note_if_dropped, &copy)) ||
	    (err = install_catalog(&copy)))
		return err;
	/* If the backup is being read, the next one removes them. */
	if (flock(copy.files, LOCK_EX | LOCK_NB) == 0)
		for (size_t i = 0; i < ts_string_set_size(&copy.dropped); i++)
			unlinkat(copy.files, ts_string_set_get(&copy.dropped, i).data, 0);
	return report(&copy, "backed up");
}

static struct ts_error *refuse_data(const struct copy *copy)
{
	return ts_error_format(TS_ERROR_CONFLICT,
			       "%s holds data, which would be lost; use --repair, move it away "
			       "first, or give another --state-dir",
			       copy->path);
}

static struct ts_error *refuse_if_not_in_backup(void *context, const char *name)
{
	const struct copy *copy = context;
	return faccessat(copy->source.files, name, F_OK, 0) == 0 ? NULL : refuse_data(copy);
}

/* Without a catalog, any file may be data, and the next start would sweep it away. Those that the
 * backup has too may be of a restore that was cut short. */
static struct ts_error *refuse_unclaimed_files(struct copy *copy)
{
	ts_cleanup_close int files =
		openat(copy->folder, "files", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return files < 0 ? NULL : ts_visit_folder(files, copy->path, refuse_if_not_in_backup, copy);
}

static struct ts_error *refuse_if_in_use(struct copy *copy)
{
	if (faccessat(copy->folder, "catalog.db", F_OK, 0) < 0)
		return refuse_unclaimed_files(copy);
	ts_cleanup(ts_database_destroyp) struct ts_database *catalog = NULL;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set digests = { 0 };
	struct ts_error *err;
	if ((err = ts_sqlite_create(copy->path, "catalog.db", ts_catalog_migrations,
				    TS_DATABASE_READ_ONLY, &catalog)) ||
	    (err = ts_list_data(catalog, &digests)))
		return ts_error_prefix(err, "move %s away first", copy->path);
	return ts_string_set_size(&digests) ? refuse_data(copy) : NULL;
}

struct ts_error *ts_store_restore(const char *folder, const char *backup, FILE *out)
{
	ts_cleanup(copy_deinit) struct copy copy = {
		.path = folder, .folder = -1, .files = -1, .out = out
	};
	struct ts_error *err;
	if ((err = ts_source_init_with_data(&copy.source, backup, true)) ||
	    (err = ts_lock_folder(folder, &copy.folder)) || (err = refuse_if_in_use(&copy)) ||
	    (err = take_snapshot(&copy)) || (err = copy_files(&copy)) ||
	    (err = install_catalog(&copy)))
		return err;
	ts_sqlite_remove(copy.folder, "cache.db");
	ts_sqlite_remove(copy.folder, "catalog-cache.db");
	return report(&copy, "restored");
}
