#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/store/internal.h"
#include "daemon/store/replica/hooks.h"
#include "schema/embedded.h"

struct ts_error *ts_lock_folder(const char *path, int *fd_ret)
{
	struct ts_error *err = ts_make_folders(path, 0700);
	if (err)
		return ts_error_prefix(err, "give a folder that you can write to");
	*fd_ret = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (*fd_ret < 0)
		return ts_error_errno(errno, "cannot open the folder %s", path);
	if (flock(*fd_ret, LOCK_EX | LOCK_NB) == 0)
		return NULL;
	if (errno != EWOULDBLOCK)
		return ts_error_errno(errno, "cannot lock the folder %s", path);
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "another tracesymd is using the folder %s; stop it, or give another",
			       path);
}

static struct ts_error *open_databases(struct ts_store *store, const char *folder)
{
	char catalog[PATH_MAX], cache[PATH_MAX];
	if (snprintf(catalog, sizeof(catalog), "%s/catalog.db", folder) >= PATH_MAX ||
	    snprintf(cache, sizeof(cache), "%s/cache.db", folder) >= PATH_MAX)
		return ts_error_errno(ENAMETOOLONG, "cannot use the state folder");
	struct ts_error *err = ts_database_check_version(cache, ts_cache_migrations);
	if (err && err->code == TS_ERROR_DAMAGED)
		ts_error_destroy(ts_steal(err));
	if (err || (err = ts_database_check_version(catalog, ts_catalog_migrations)))
		return err;
	ts_disk_draw_on_reserve(store);
	if ((err = ts_database_create(catalog, ts_catalog_migrations, TS_DATABASE_PRECIOUS,
				      &store->catalog)))
		return err;
	return ts_database_create(cache, ts_cache_migrations, TS_DATABASE_DISPOSABLE,
				  &store->cache);
}

struct ts_error *ts_open_subfolder(int folder, const char *name, int *fd_ret)
{
	if (mkdirat(folder, name, 0700) == 0 ? fsync(folder) < 0 : errno != EEXIST)
		return ts_error_errno(errno, "cannot create the folder %s/", name);
	*fd_ret = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *fd_ret < 0 ? ts_error_errno(errno, "cannot open the folder %s/", name) : NULL;
}

/* With a mistyped folder, a move of nothing would pass for a success. */
static struct ts_error *require_catalog(const char *folder)
{
	ts_cleanup_close int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if ((fd >= 0 && faccessat(fd, "catalog.db", F_OK, 0) == 0) || errno != ENOENT)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "%s holds no daemon's data to move; give its --state-dir", folder);
}

static struct ts_error *start_clock(struct ts_store *store)
{
	struct ts_error *err = store->replica ? NULL : ts_clock_resume(store->catalog);
	if (!err && !store->replica && store->settings.migrate)
		err = ts_clock_change_to_date(store->catalog);
	if (!err)
		ts_log_error(ts_clock_clamp_cache(store->cache));
	return err;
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
				    .has_orphans = true,
				    .ledger.lock = PTHREAD_MUTEX_INITIALIZER,
				    .eviction_lock = PTHREAD_MUTEX_INITIALIZER,
				    .files_lock = PTHREAD_MUTEX_INITIALIZER,
				    .removal_lock = PTHREAD_MUTEX_INITIALIZER,
				    .open_indexes_lock = PTHREAD_MUTEX_INITIALIZER };
	struct ts_error *err;
	if ((settings->migrate && (err = require_catalog(folder))) ||
	    (err = ts_lock_folder(folder, &store->folder)) ||
	    (err = open_databases(store, folder)) || (err = ts_replica_attach(store)) ||
	    (err = start_clock(store)) || (err = ts_set_unclaimed_files_aside(store)) ||
	    (err = ts_open_subfolder(store->folder, "files", &store->files)) ||
	    (err = ts_open_subfolder(store->folder, "tmp", &store->temporary)) ||
	    (err = ts_sweep_temporary_files(store)) ||
	    (err = ts_housekeeper_create(store, &store->housekeeper)) ||
	    (err = ts_replica_start(store))) {
		ts_store_destroy(store);
		return err;
	}
	ts_log_error(ts_lost_take_back(store));
	ts_disk_refill_reserve(store);
	*ret = store;
	return NULL;
}

void ts_store_destroy(struct ts_store *store)
{
	if (!store)
		return;
	ts_replica_destroy(store->replica);
	ts_housekeeper_destroy(store->housekeeper);
	ts_holds_deinit(store);
	ts_database_destroy(store->cache);
	ts_database_destroy(store->catalog);
	ts_closep(&store->temporary);
	ts_closep(&store->files);
	ts_closep(&store->folder);
	free(store);
}

uint64_t ts_store_repairs(struct ts_store *store)
{
	return store->discarded_indexes + ts_database_losses(store->cache);
}

static struct ts_error *count_files(struct ts_store *store, const char *space,
				    struct ts_store_usage *usage)
{
	if (store->replica) {
		struct ts_tallies tallies = ts_replica_tallies(store, space);
		usage->binaries = tallies.own.binaries + tallies.shared.binaries;
		usage->traces = tallies.own.traces + tallies.shared.traces;
		usage->data_bytes = tallies.own.data_bytes + tallies.shared.data_bytes;
		usage->quota_bytes = tallies.own.charged_bytes;
		usage->total_data_bytes = tallies.all.charged_bytes;
		return NULL;
	}
	struct ts_session session = ts_session_begin(store->catalog, TS_SESSION_READ);
	sqlite3_stmt *row =
		ts_query(&session,
			 "SELECT sum(type = 'binary'), sum(type = 'trace'), "
			 "sum(keep * size) FROM files WHERE space IN (?, 'shared') AND NOT lost",
			 ts_sql_text(space));
	if (ts_next_row(&session, row)) {
		usage->binaries = sqlite3_column_int64(row, 0);
		usage->traces = sqlite3_column_int64(row, 1);
		usage->data_bytes = sqlite3_column_int64(row, 2);
	}
	usage->lost_files = ts_query_int(
		&session, "SELECT count(*) FROM files WHERE lost AND +space IN (?, 'shared')",
		ts_sql_text(space));
	usage->total_lost_files = ts_query_int(&session, "SELECT count(*) FROM files WHERE lost");
	usage->quota_bytes = ts_query_int(&session, "SELECT data_bytes FROM spaces WHERE space = ?",
					  ts_sql_text(space));
	usage->total_data_bytes = ts_query_int(&session, "SELECT sum(data_bytes) FROM spaces");
	return ts_session_finish(&session);
}

struct ts_error *ts_store_usage(struct ts_store *store, const char *space,
				struct ts_store_usage *ret)
{
	struct ts_store_usage usage = { .quota_limit = store->settings.data_limit,
					.total_data_limit = store->settings.total_data_limit,
					.cache_limit = store->settings.cache_limit,
					.result_hits = store->result_hits };
	struct ts_error *err = count_files(store, space, &usage);
	if (err)
		return err;
	struct ts_session session = ts_session_begin(store->cache, TS_SESSION_READ);
	usage.results = ts_query_int(&session, "SELECT count(*) FROM results");
	if ((err = ts_session_finish(&session)) ||
	    (err = ts_cache_bytes(store, &usage.cache_bytes)))
		return err;
	*ret = usage;
	return NULL;
}
