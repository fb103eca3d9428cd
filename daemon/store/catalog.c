#include "daemon/store/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/log.h"
#include "daemon/store/internal.h"
#include "daemon/store/replica/hooks.h"

/* What read_file() takes. The first parameter of the query is the space. */
#define FILE_COLUMNS "id, digest, name, size, keep, space = ?1 AS own, since, facts, facts_version"

void ts_file_destroy(struct ts_file *file)
{
	if (!file)
		return;
	free(file->name);
	json_decref(file->facts);
	free(file);
}

void ts_files_deinit(struct ts_file_vector *files)
{
	ts_vector_for_each (file, files)
		ts_file_destroy(*file);
	ts_file_vector_deinit(files);
}

static struct ts_file *read_file(sqlite3_stmt *row)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = malloc(sizeof(*file));
	if (!file)
		return NULL;
	*file = (struct ts_file){ .id = sqlite3_column_int64(row, 0),
				  .name = strdup(ts_column_text(row, 2)),
				  .size = sqlite3_column_int64(row, 3),
				  .keep = sqlite3_column_int(row, 4),
				  .own = sqlite3_column_int(row, 5),
				  .since = sqlite3_column_int64(row, 6),
				  .facts_version = sqlite3_column_int(row, 8) };
	ts_error_destroy(
		ts_json_parse(ts_text_of(ts_column_text(row, 7)), NULL, NULL, &file->facts));
	snprintf(file->digest.text, sizeof(file->digest.text), "%s", ts_column_text(row, 1));
	return file->name && file->facts ? ts_steal(file) : NULL;
}

static struct ts_error *finish_with_files(struct ts_session *session, sqlite3_stmt *row,
					  struct ts_file_vector *files)
{
	while (ts_next_row(session, row)) {
		struct ts_file *file = read_file(row);
		if (!file || !ts_file_vector_append(files, file)) {
			ts_file_destroy(file);
			ts_session_fail(session, &ts_enomem);
		}
	}
	return ts_session_finish(session);
}

/* A replica that could not look at its bucket answers with what it has, but never with "none". */
static struct ts_error *finish_search(struct ts_session *session, sqlite3_stmt *row,
				      struct ts_error *failure, struct ts_file_vector *files)
{
	size_t size_before = files->size;
	struct ts_error *err = finish_with_files(session, row, files);
	if (!err && files->size == size_before)
		return failure;
	ts_error_destroy(failure);
	return err;
}

struct ts_error *ts_catalog_find(struct ts_store *store, const char *space, const char *type,
				 const char *digest, struct ts_file **ret)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_error *failure = ts_replica_look_at_file(store, space, type, digest);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(&session,
				     "SELECT " FILE_COLUMNS " FROM files WHERE digest = ?3 AND "
				     "space IN (?1, 'shared') AND type = ?2 AND NOT lost "
				     "ORDER BY own DESC LIMIT 1",
				     ts_sql_text(space), ts_sql_text(type), ts_sql_text(digest));
	struct ts_error *err = finish_search(&session, row, failure, &files);
	if (!err)
		*ret = files.size ? ts_steal(files.data[0]) : NULL;
	return err;
}

struct ts_error *ts_catalog_find_by_key(struct ts_store *store, const char *space, const char *key,
					struct ts_file_vector *files)
{
	struct ts_error *failure = ts_replica_look_at_key(store, space, key);
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row =
		ts_query(&session,
			 "SELECT " FILE_COLUMNS " FROM file_keys CROSS JOIN files "
			 "ON id = file WHERE key = ?2 AND space IN (?1, 'shared') "
			 "AND NOT lost ORDER BY own DESC, keep DESC, stored_at DESC, digest",
			 ts_sql_text(space), ts_sql_text(key));
	return finish_search(&session, row, failure, files);
}

struct ts_error *ts_catalog_list(struct ts_store *store, const char *space, const char *type,
				 const char *after, size_t limit, struct ts_file_vector *files)
{
	struct ts_error *err = ts_replica_look_at_page(store, space, type, after, limit);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(
		&session,
		"SELECT " FILE_COLUMNS " FROM files AS f WHERE digest > ?3 AND +type = ?2 AND "
		"NOT lost AND (+space = ?1 OR +space = 'shared' AND NOT EXISTS (SELECT 1 FROM "
		"files "
		"WHERE digest = f.digest AND space = ?1 AND type = ?2)) ORDER BY digest LIMIT ?4",
		ts_sql_text(space), ts_sql_text(type), ts_sql_text(after),
		ts_sql_int((int64_t)limit));
	return finish_with_files(&session, row, files);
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

void ts_catalog_note_change(struct ts_store *store, bool of_binaries)
{
	store->binaries_version += of_binaries;
	ts_housekeeper_note_write(store->housekeeper);
}

static struct ts_error *insert_row(struct ts_store *store, const struct ts_spool *spool,
				   const struct ts_new_file *file)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	const char *facts = ts_json_dump(file->facts, &text);
	if (!facts)
		return &ts_enomem;
	struct ts_session session = ts_session_begin(
		store->catalog, file->keep ? TS_SESSION_WRITE_DURABLY : TS_SESSION_WRITE);
	ts_execute(&session,
		   "INSERT INTO files (space, type, digest, name, size, keep, build_id, facts, "
		   "facts_version, since, stored_at, used_at, kept_at) "
		   "VALUES (?1, ?2, ?3, coalesce(?4, ''), ?5, ?6, ?7, ?8, ?9, ?10, ?10, ?10, ?10) "
		   "ON CONFLICT (digest, space, type) DO UPDATE SET name = coalesce(?4, name), "
		   "keep = keep OR ?6, since = iif(?6 > keep, ?10, since), facts = ?8, "
		   "facts_version = ?9, stored_at = iif(?6 < keep, stored_at, ?10), used_at = ?10, "
		   "kept_at = iif(?6, ?10, kept_at)",
		   ts_sql_text(file->space), ts_sql_text(file->type),
		   ts_sql_text(spool->digest.text), ts_sql_text(file->name),
		   ts_sql_int((int64_t)spool->size), ts_sql_int(file->keep),
		   ts_sql_text(ts_json_member(file->facts, "build_id")), ts_sql_text(facts),
		   ts_sql_int(file->facts_version), ts_sql_int(ts_sql_now()));
	int64_t id = ts_query_int(
		&session, "SELECT id FROM files WHERE digest = ? AND space = ? AND type = ?",
		ts_sql_text(spool->digest.text), ts_sql_text(file->space), ts_sql_text(file->type));
	ts_lost_clear(&session, spool->digest.text);
	for (size_t i = 0; file->keys && i < ts_string_set_size(file->keys); i++)
		ts_execute(&session, "INSERT OR IGNORE INTO file_keys VALUES (?, ?)",
			   ts_sql_text(ts_string_set_get(file->keys, i).data), ts_sql_int(id));
	return ts_session_finish(&session);
}

/* The bytes come before the row, so that a crash leaves at worst a file that nothing refers to. */
static struct ts_error *enter(struct ts_store *store, struct ts_spool *spool,
			      const struct ts_new_file *file)
{
	TS_HOLD(&store->files_lock);
	struct ts_error *err =
		file->keep ? ts_quota_admit(store, file->space, spool->digest.text, spool->size)
			   : NULL;
	if (err)
		return err;
	if ((err = place_bytes(store, spool, file->keep)) || (err = insert_row(store, spool, file)))
		ts_log_error(ts_catalog_release_bytes(store, spool->digest.text));
	ts_catalog_note_change(store,
			       strcmp(file->type, TS_FILE_BINARY) == 0 || store->has_lost_files);
	return err;
}

struct ts_error *ts_catalog_add(struct ts_store *store, struct ts_spool *spool,
				const struct ts_new_file *file)
{
	if (store->replica)
		return ts_replica_add(store, spool, file);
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
	bool found;
	TS_HOLD(&store->files_lock);
	if (faccessat(store->files, file->digest.text, F_OK, 0) == 0 || errno != ENOENT)
		return NULL;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	struct ts_sql_value digest = ts_sql_text(file->digest.text);
	sqlite3_stmt *row = ts_query(&session,
				     "SELECT " TS_FILE_LABEL " FROM files "
				     "WHERE digest = ? AND keep AND NOT lost",
				     digest);
	while (ts_next_row(&session, row)) {
		ts_log("the stored file %s, the %s, is lost; put it back with --repair BACKUP, "
		       "upload it again, or delete it",
		       file->digest.text, ts_column_text(row, 0));
		store->has_lost_files = true;
	}
	ts_execute(&session, "UPDATE files SET lost = 1 WHERE digest = ? AND keep", digest);
	row = ts_query(&session, "SELECT id, digest FROM files WHERE digest = ? AND NOT keep",
		       digest);
	struct ts_error *err = ts_catalog_finish_removal(store, &session, row, &found);
	ts_catalog_note_change(store, true);
	return err;
}

struct ts_error *ts_catalog_open(struct ts_store *store, const struct ts_file *file, int *fd_ret)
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
	if (store->replica)
		return ts_replica_fetch_bytes(store, file, fd_ret);
	ts_log_error(note_if_gone(store, file));
	return ts_error_format(TS_ERROR_MISSING, "the file %s has left the store; upload it again",
			       file->digest.text);
}

struct ts_error *ts_catalog_verify(struct ts_store *store, const struct ts_file *file)
{
	if (store->replica)
		return NULL;
	ts_cleanup_close int fd = -1;
	ts_soundness_distrust(&store->soundness, &file->digest);
	struct ts_error *err = ts_store_check_health(store);
	return err ? err : ts_catalog_open(store, file, &fd);
}

static struct ts_error *mark_kept(struct ts_store *store, const char *space,
				  const struct ts_file *file)
{
	TS_HOLD(&store->files_lock);
	struct ts_error *err = ts_quota_admit(store, space, file->digest.text, file->size);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE_DURABLY);
	ts_execute(&session,
		   "UPDATE files SET keep = 1, since = iif(keep, since, ?1), kept_at = ?1 "
		   "WHERE id = ?2",
		   ts_sql_int(ts_sql_now()), ts_sql_int(file->id));
	if (!ts_query_int(&session, "SELECT changes()"))
		ts_session_fail(&session,
				ts_error_format(TS_ERROR_UNAVAILABLE,
						"a file has just been evicted; upload it again"));
	err = ts_session_finish(&session);
	ts_catalog_note_change(store, !file->keep);
	return err;
}

struct ts_error *ts_catalog_keep(struct ts_store *store, const char *space,
				 const struct ts_file *file)
{
	if (store->replica)
		return ts_replica_keep(store, space, file);
	if (file->keep)
		return store->settings.retention ? mark_kept(store, space, file) : NULL;
	ts_cleanup_close int fd = -1;
	struct ts_error *err = ts_catalog_open(store, file, &fd);
	if (err)
		return err;
	if (fsync(fd) < 0 || fsync(store->files) < 0)
		return ts_error_errno(errno, "cannot write to the state folder");
	return mark_kept(store, space, file);
}

static struct ts_error *record_use(struct ts_store *store, const void *argument, size_t size)
{
	(void)size;
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_WRITE);
	ts_execute(&session, "UPDATE files SET used_at = ? WHERE id = ?", ts_sql_int(ts_sql_now()),
		   ts_sql_int(*(const int64_t *)argument));
	return ts_session_finish(&session);
}

void ts_catalog_touch(struct ts_store *store, const struct ts_file *file)
{
	ts_housekeeper_defer(store->housekeeper, record_use, &file->id, sizeof(file->id));
}

uint64_t ts_catalog_version(struct ts_store *store)
{
	return store->binaries_version;
}
