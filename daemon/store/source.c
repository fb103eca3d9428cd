#include "daemon/store/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "daemon/store/soundness.h"
#include "schema/embedded.h"

struct ts_error *ts_source_init(struct ts_source *source, const char *path)
{
	*source = (struct ts_source){ .path = path, .files = -1 };
	ts_cleanup_close int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0 || faccessat(folder, "catalog.db", R_OK, 0) < 0)
		return ts_error_errno(
			errno, "%s is no state folder or backup that you can read: catalog.db",
			path);
	source->files = openat(folder, "files", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (source->files < 0 || flock(source->files, LOCK_SH) < 0)
		return ts_error_errno(errno, "cannot open %s/files", path);
	struct ts_error *err = ts_sqlite_create(path, "catalog.db", ts_catalog_migrations,
						TS_DATABASE_READ_ONLY, &source->catalog);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(source->catalog, TS_SESSION_READ);
	source->is_replica = ts_query_int(&session, "SELECT 1 FROM object_store");
	return ts_session_finish(&session);
}

struct ts_error *ts_source_init_with_data(struct ts_source *source, const char *path,
					  bool is_backup)
{
	struct ts_error *err = ts_source_init(source, path);
	if (!err)
		err = ts_check_structure(source->catalog, "catalog.db");
	if (err && err->code == TS_ERROR_DAMAGED)
		return is_backup ? ts_error_prefix(err, "give another backup than %s", path)
				 : ts_error_prefix(err, "move %s away, and use --restore", path);
	if (err || !source->is_replica)
		return err;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "%s is a replica's folder, which holds no data of its own; copy its "
			       "database and its bucket instead",
			       path);
}

void ts_source_deinit(struct ts_source *source)
{
	ts_database_destroy(source->catalog);
	ts_closep(&source->files);
}

struct ts_error *ts_source_read_file(const struct ts_source *source, const char *digest,
				     int copy_fd)
{
	ts_cleanup_close int fd = openat(source->files, digest, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return ts_error_format(TS_ERROR_DAMAGED, "%s/files/%s is gone", source->path,
				       digest);
	if (fd < 0)
		return ts_error_errno(errno, "cannot open %s/files/%s", source->path, digest);
	struct ts_digest found;
	struct ts_error *err = ts_digest_stored_file(fd, digest, copy_fd, &found);
	if (err || strcmp(found.text, digest) == 0)
		return err;
	return ts_error_format(TS_ERROR_DAMAGED, "%s/files/%s does not have its digest",
			       source->path, digest);
}

struct ts_error *ts_source_copy_file(const struct ts_source *source, const char *digest,
				     int scratch_folder, const char *scratch,
				     const struct ts_source *target)
{
	ts_cleanup_close int fd =
		openat(scratch_folder, scratch, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0)
		return ts_error_errno(errno, "cannot create a file in %s", target->path);
	struct ts_error *err = ts_source_read_file(source, digest, fd);
	if (!err && (fsync(fd) < 0 || renameat(scratch_folder, scratch, target->files, digest) < 0))
		err = ts_error_errno(errno, "cannot write to %s", target->path);
	if (err)
		unlinkat(scratch_folder, scratch, 0);
	return err;
}

void ts_collect_digest(struct ts_session *session, struct ts_query *row,
		       struct ts_string_set *digests)
{
	struct ts_text digest = ts_text_of(ts_column_text(row, 0));
	struct ts_id id;
	ts_cleanup_error struct ts_error *err = ts_id_parse(digest, &id);
	if (err)
		ts_session_fail(session, ts_error_format(TS_ERROR_DAMAGED,
							 "the catalog has '%.*s' for a digest",
							 TS_TEXT_EXCERPT(digest)));
	else if (ts_string_set_add(digests, digest) == TS_NOT_FOUND)
		ts_session_fail(session, &ts_enomem);
}

struct ts_error *ts_list_data(struct ts_database *catalog, struct ts_string_set *digests)
{
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_READ);
	struct ts_query *row =
		ts_query(&session, "SELECT digest FROM files WHERE keep ORDER BY id");
	while (ts_next_row(&session, row))
		ts_collect_digest(&session, row, digests);
	return ts_session_finish(&session);
}

struct ts_error *ts_check_structure(struct ts_database *database, const char *name)
{
	struct ts_session session = ts_session_begin(database, TS_SESSION_READ);
	struct ts_query *row = ts_query(&session, "PRAGMA integrity_check(1)");
	if (ts_next_row(&session, row) && strcmp(ts_column_text(row, 0), "ok") != 0)
		ts_session_fail(&session, ts_error_format(TS_ERROR_DAMAGED, "%s is damaged: %s",
							  name, ts_column_text(row, 0)));
	row = ts_query(&session, "PRAGMA foreign_key_check");
	if (ts_next_row(&session, row))
		ts_session_fail(&session,
				ts_error_format(TS_ERROR_DAMAGED,
						"%s is damaged: a row of %s refers to nothing",
						name, ts_column_text(row, 0)));
	return ts_session_finish(&session);
}
