/* Removes what a daemon that was killed, or a removal during a backup, has left behind. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/log.h"
#include "daemon/store/internal.h"

TS_DEFINE_CLEANUP(DIR *, closedir)

struct ts_error *ts_visit_folder(int folder, const char *label, ts_name_visitor *visit,
				 void *context)
{
	ts_cleanup_close int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ts_cleanup(closedirp) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	if (!entries)
		return ts_error_errno(errno, "cannot list %s", label);
	ts_steal_fd(&fd);
	struct ts_error *err = NULL;
	for (const struct dirent *entry; !err && (entry = readdir(entries));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			err = visit(context, entry->d_name);
	return err;
}

static struct ts_error *remove_temporary_file(void *context, const char *name)
{
	const struct ts_store *store = context;
	unlinkat(store->temporary, name, 0);
	return NULL;
}

struct ts_error *ts_sweep_temporary_files(struct ts_store *store)
{
	return ts_visit_folder(store->temporary, "tmp/ in the state folder", remove_temporary_file,
			       store);
}

static struct ts_error *remove_if_orphan(void *context, const char *name)
{
	struct ts_store *store = context;
	TS_HOLD(&store->files_lock);
	return ts_id_is_digest(name) ? ts_catalog_release_bytes(store, name) : NULL;
}

struct ts_error *ts_sweep_orphans(struct ts_store *store)
{
	if (!atomic_exchange(&store->has_orphans, false))
		return NULL;
	struct ts_error *err = ts_visit_folder(store->files, "files/ in the state folder",
					       remove_if_orphan, store);
	if (err)
		store->has_orphans = true;
	return err;
}

struct ts_error *ts_set_unclaimed_files_aside(struct ts_store *store)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	bool was_used = ts_query_int(&session, "SELECT 1 FROM sqlite_sequence WHERE seq");
	struct ts_error *err = ts_session_finish(&session);
	if (err || was_used || unlinkat(store->folder, "files", AT_REMOVEDIR) == 0 ||
	    errno != ENOTEMPTY)
		return err;
	char name[48];
	snprintf(name, sizeof(name), "unclaimed-%lld", (long long)ts_local_time());
	if (renameat(store->folder, "files", store->folder, name) < 0)
		return ts_error_errno(errno, "cannot move files/ in the state folder");
	ts_log("catalog.db is empty, so the files that were stored are now in %s/%s; upload them "
	       "again, or remove them",
	       store->settings.folder, name);
	return NULL;
}
