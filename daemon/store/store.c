#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/store/internal.h"
#include "schema/embedded.h"

static struct ts_error *lock_folder(struct ts_store *store, const char *folder)
{
	struct ts_error *err = ts_make_folders(folder, 0700);
	if (err)
		return ts_error_prefix(err, "give a --state-dir that you can write to");
	store->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->folder < 0)
		return ts_error_errno(errno, "cannot open the state folder %s", folder);
	if (flock(store->folder, LOCK_EX | LOCK_NB) == 0)
		return NULL;
	if (errno != EWOULDBLOCK)
		return ts_error_errno(errno, "cannot lock the state folder %s", folder);
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "another tracesymd is using the state folder %s; stop it, or give "
			       "another --state-dir",
			       folder);
}

/* Nothing is lost with the cache, so one that is damaged must not keep the daemon from starting. */
static struct ts_error *remove_if_damaged(const char *path, struct ts_error *err)
{
	static const char *const suffixes[] = { "", "-wal", "-shm" };
	if (!err || err->code != TS_ERROR_DAMAGED)
		return err;
	ts_log_error(ts_error_prefix(err, "starting with an empty cache"));
	for (size_t i = 0; i < TS_ARRAY_SIZE(suffixes); i++) {
		char file[PATH_MAX + sizeof("-wal")];
		snprintf(file, sizeof(file), "%s%s", path, suffixes[i]);
		unlink(file);
	}
	return NULL;
}

static struct ts_error *open_databases(struct ts_store *store, const char *folder)
{
	char catalog[PATH_MAX], cache[PATH_MAX];
	if (snprintf(catalog, sizeof(catalog), "%s/catalog.db", folder) >= PATH_MAX ||
	    snprintf(cache, sizeof(cache), "%s/cache.db", folder) >= PATH_MAX)
		return ts_error_errno(ENAMETOOLONG, "cannot use the state folder");
	struct ts_error *err;
	if ((err = ts_database_check_version(catalog, ts_catalog_migrations)) ||
	    (err = remove_if_damaged(cache,
				     ts_database_check_version(cache, ts_cache_migrations))) ||
	    (err = ts_database_create(catalog, ts_catalog_migrations, &store->catalog)) ||
	    (err = remove_if_damaged(
		     cache, ts_database_create(cache, ts_cache_migrations, &store->cache))))
		return err;
	return store->cache ? NULL : ts_database_create(cache, ts_cache_migrations, &store->cache);
}

static struct ts_error *open_subfolder(struct ts_store *store, const char *name, int *ret)
{
	if (mkdirat(store->folder, name, 0700) == 0)
		fsync(store->folder);
	*ret = openat(store->folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *ret < 0 ? ts_error_errno(errno, "cannot open %s/ in the state folder", name) : NULL;
}

/* Removes the uploads that an earlier daemon was killed in the middle of. */
static struct ts_error *sweep_temporary_files(struct ts_store *store)
{
	struct dirent **entries;
	int count = scandirat(store->temporary, ".", &entries, NULL, NULL);
	if (count < 0)
		return ts_error_errno(errno, "cannot list tmp/ in the state folder");
	for (int i = 0; i < count; i++) {
		unlinkat(store->temporary, entries[i]->d_name, 0);
		free(entries[i]);
	}
	free((void *)entries);
	return NULL;
}

struct ts_error *ts_store_create(const struct ts_store_settings *settings, struct ts_store **ret)
{
	const char *folder = settings->folder;
	struct ts_store *store = malloc(sizeof(*store));
	if (!store)
		return &ts_enomem;
	*store = (struct ts_store){ .folder = -1,
				    .files = -1,
				    .temporary = -1,
				    .settings = *settings,
				    .soundness.lock = PTHREAD_MUTEX_INITIALIZER,
				    .files_lock = PTHREAD_MUTEX_INITIALIZER,
				    .removal_lock = PTHREAD_MUTEX_INITIALIZER,
				    .open_indexes_lock = PTHREAD_MUTEX_INITIALIZER };
	struct ts_error *err;
	if ((err = lock_folder(store, folder)) || (err = open_databases(store, folder)) ||
	    (err = open_subfolder(store, "files", &store->files)) ||
	    (err = open_subfolder(store, "tmp", &store->temporary)) ||
	    (err = sweep_temporary_files(store)) ||
	    (err = ts_housekeeper_create(store, &store->housekeeper))) {
		ts_store_destroy(store);
		return err;
	}
	*ret = store;
	return NULL;
}

void ts_store_destroy(struct ts_store *store)
{
	if (!store)
		return;
	ts_housekeeper_destroy(store->housekeeper);
	ts_database_destroy(store->cache);
	ts_database_destroy(store->catalog);
	ts_closep(&store->temporary);
	ts_closep(&store->files);
	ts_closep(&store->folder);
	free(store);
}

struct ts_error *ts_store_usage(struct ts_store *store, const char *space,
				struct ts_store_usage *ret)
{
	struct ts_store_usage usage = { .quota_limit = store->settings.data_limit,
					.total_data_limit = store->settings.total_data_limit,
					.cache_limit = store->settings.cache_limit,
					.result_hits = store->result_hits };
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row = ts_query(&session,
				     "SELECT sum(type = 'binary'), sum(type = 'trace'), "
				     "sum(keep * size) FROM files WHERE space IN (?, 'shared')",
				     ts_sql_text(space));
	if (ts_next_row(&session, row)) {
		usage.binaries = sqlite3_column_int64(row, 0);
		usage.traces = sqlite3_column_int64(row, 1);
		usage.data_bytes = sqlite3_column_int64(row, 2);
	}
	usage.quota_bytes = ts_query_int(&session, "SELECT data_bytes FROM spaces WHERE space = ?",
					 ts_sql_text(space));
	usage.total_data_bytes = ts_query_int(&session, "SELECT sum(data_bytes) FROM spaces");
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	session = ts_session_begin(store->cache, TS_SESSION_READ);
	usage.results = ts_query_int(&session, "SELECT count(*) FROM results");
	if ((err = ts_session_finish(&session)) ||
	    (err = ts_cache_bytes(store, &usage.cache_bytes)))
		return err;
	*ret = usage;
	return NULL;
}
