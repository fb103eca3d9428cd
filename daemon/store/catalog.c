#include "daemon/store/catalog.h"

#include "common/clock.h"
#include "daemon/store/internal.h"

struct ts_error *ts_catalog_find(struct ts_store *store, const char *space, const char *type,
				 const char *digest, struct ts_file **ret)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_error *err = store->catalog_ops->search(
		store, &(struct ts_search){ space, type, digest }, &files);
	if (!err)
		*ret = files.size ? ts_steal(files.data[0]) : NULL;
	return err;
}

struct ts_error *ts_catalog_find_by_key(struct ts_store *store, const char *space, const char *key,
					struct ts_file_vector *files)
{
	return store->catalog_ops->search(store, &(struct ts_search){ space, NULL, key }, files);
}

struct ts_error *ts_catalog_find_surely(struct ts_store *store, const char *space, const char *key,
					struct ts_file_vector *files)
{
	size_t size_before = files->size;
	struct ts_error *err = ts_catalog_find_by_key(store, space, key, files);
	if (err || files->size > size_before || !store->catalog_ops->sync ||
	    (err = store->catalog_ops->sync(store, 0)))
		return err;
	return ts_catalog_find_by_key(store, space, key, files);
}

struct ts_session ts_catalog_begin_reading(struct ts_store *store)
{
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	if (store->catalog_ops->check)
		ts_session_fail(&session, store->catalog_ops->check(store));
	return session;
}

int64_t ts_calendar_time(void)
{
	return ts_read_clock(CLOCK_REALTIME) / 1000;
}

struct ts_error *ts_catalog_sync(struct ts_store *store, int64_t max_age)
{
	return store->catalog_ops->sync ? store->catalog_ops->sync(store, max_age) : NULL;
}

struct ts_error *ts_catalog_add(struct ts_store *store, struct ts_spool *spool,
				const struct ts_new_file *file)
{
	return store->catalog_ops->add(store, spool, file);
}

struct ts_error *ts_catalog_keep(struct ts_store *store, const struct ts_file *file,
				 const struct ts_origin *origin)
{
	return store->catalog_ops->keep(store, file, origin);
}

struct ts_error *ts_catalog_remove(struct ts_store *store, const struct ts_removal *removal,
				   bool *found_ret)
{
	return store->catalog_ops->remove(store, removal, found_ret);
}

struct ts_error *ts_catalog_open(struct ts_store *store, const struct ts_file *file, int *fd_ret)
{
	return store->blob_ops->open(store, file, fd_ret);
}

struct ts_error *ts_catalog_verify(struct ts_store *store, const struct ts_file *file)
{
	return store->blob_ops->verify(store, file);
}

struct use {
	int64_t id;
	struct ts_digest digest;
};

static struct ts_error *record_use(struct ts_store *store, const void *argument)
{
	const struct use *use = argument;
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	ts_execute(&session,
		   "UPDATE files SET used_at = ? WHERE digest = ? AND "
		   "(+id = ? OR +space = '" TS_COPIES_SPACE "')",
		   ts_sql_int(session.now), ts_sql_text(use->digest.text), ts_sql_int(use->id));
	return ts_session_finish(&session);
}

void ts_catalog_touch(struct ts_store *store, const struct ts_file *file)
{
	struct use use = { file->id, file->digest };
	ts_housekeeper_defer(store->housekeeper, record_use, &use, sizeof(use));
}

uint64_t ts_catalog_version(struct ts_store *store)
{
	return store->binaries_version;
}
