#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "daemon/store/internal.h"
#include "daemon/store/replica/replica.h"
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
	struct ts_error *err;
	if ((err = ts_error_unless(ts_sqlite_check_version(folder, "cache.db", ts_cache_migrations),
				   TS_ERROR_DAMAGED)) ||
	    (err = ts_sqlite_check_version(folder, "catalog.db", ts_catalog_migrations)))
		return err;
	ts_disk_draw_on_reserve(store);
	if ((err = ts_sqlite_create(folder, "catalog.db", ts_catalog_migrations,
				    TS_DATABASE_PRECIOUS, &store->local)) ||
	    (err = ts_sqlite_create(folder, "cache.db", ts_cache_migrations, TS_DATABASE_DISPOSABLE,
				    &store->cache)) ||
	    (err = ts_clock_resume(store->local)))
		return err;
	ts_log_error(ts_clock_clamp_cache(store->cache));
	store->catalog = store->local;
	return NULL;
}

struct ts_error *ts_open_subfolder(int folder, const char *name, int *fd_ret)
{
	if (mkdirat(folder, name, 0700) == 0 ? fsync(folder) < 0 : errno != EEXIST)
		return ts_error_errno(errno, "cannot create the folder %s/", name);
	*fd_ret = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *fd_ret < 0 ? ts_error_errno(errno, "cannot open the folder %s/", name) : NULL;
}

static int64_t tidy(struct ts_store *store)
{
	ts_disk_refill_reserve(store);
	store->catalog_ops->tidy(store);
	ts_log_error(ts_cache_trim(store));
	ts_log_error(ts_sweep_orphans(store));
	ts_log_error(ts_sqlite_compact(store->local));
	ts_log_error(ts_sqlite_compact(store->cache));
	/* Data expires without any write, and another process may put lost files back. */
	return ts_interval_for(store->settings.limits.retention,
			       (store->has_lost_files ? 5 : 60) * TS_SECOND);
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
				    .catalog_ops = &ts_local_catalog,
				    .blob_ops = &ts_local_blobs,
				    .settings = *settings,
				    .soundness.lock = PTHREAD_MUTEX_INITIALIZER,
				    .has_orphans = true,
				    .ledger.lock = PTHREAD_MUTEX_INITIALIZER,
				    .eviction_lock = PTHREAD_MUTEX_INITIALIZER,
				    .files_lock = PTHREAD_MUTEX_INITIALIZER,
				    .removal_lock = PTHREAD_MUTEX_INITIALIZER,
				    .open_indexes_lock = PTHREAD_MUTEX_INITIALIZER };
	struct ts_error *err;
	if ((err = ts_lock_folder(folder, &store->folder)) ||
	    (err = open_databases(store, folder)) || (err = ts_replica_check_folder(store)) ||
	    (settings->database && (err = ts_replica_attach(store))) ||
	    (err = ts_set_unclaimed_files_aside(store)) ||
	    (err = ts_open_subfolder(store->folder, "files", &store->files)) ||
	    (err = ts_open_subfolder(store->folder, "tmp", &store->temporary)) ||
	    (err = ts_sweep_temporary_files(store)) ||
	    (err = ts_housekeeper_create(store, tidy, TS_SECOND, &store->housekeeper)) ||
	    (store->replica && (err = ts_replica_start(store->replica)))) {
		ts_store_destroy(store);
		return err;
	}
	ts_log_error(ts_lost_take_back(store));
	ts_disk_refill_reserve(store);
	*ret = store;
	return NULL;
}

void ts_store_stop(struct ts_store *store)
{
	if (store->replica)
		ts_replica_stop(store->replica);
}

void ts_store_destroy(struct ts_store *store)
{
	if (!store)
		return;
	ts_store_stop(store);
	if (store->replica)
		ts_replica_join(store->replica);
	bool has_run = store->housekeeper;
	ts_housekeeper_destroy(store->housekeeper);
	if (has_run)
		ts_log_error(ts_clock_save(store->local));
	ts_replica_destroy(store->replica);
	ts_database_destroy(store->cache);
	ts_database_destroy(store->local);
	ts_closep(&store->temporary);
	ts_closep(&store->files);
	ts_closep(&store->folder);
	free(store);
}

uint64_t ts_store_repairs(struct ts_store *store)
{
	return store->discarded_indexes + ts_sqlite_losses(store->cache);
}

struct ts_error *ts_store_usage(struct ts_store *store, const char *space,
				struct ts_store_usage *ret)
{
	struct ts_store_usage usage = { .cache_limit = store->settings.cache_limit,
					.result_hits = store->result_hits };
	struct ts_error *err = store->catalog_ops->count(store, space, &usage);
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

bool ts_store_remotes(const struct ts_store *store, struct ts_remote_state *bucket_ret,
		      struct ts_remote_state *database_ret)
{
	if (store->replica)
		ts_replica_states(store->replica, bucket_ret, database_ret);
	return store->replica;
}
