/* Puts what a store has lost back from a backup. Bytes can be put back beside a running daemon,
 * which notices them. Rows cannot, since only the process that holds the folder writes to the
 * catalog. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "daemon/store/backup.h"
#include "daemon/store/internal.h"
#include "daemon/store/missing_rows.h"
#include "daemon/store/source.h"
#include "schema/embedded.h"

struct repair {
	struct ts_source backup, store;
	int folder, temporary;
	bool is_in_use; /* By a daemon. */
	FILE *out;
	struct ts_string_set digests;
	struct ts_missing_rows missing;
	uint64_t mended, faults;
};

static void repair_deinit(struct repair *repair)
{
	ts_missing_rows_deinit(&repair->missing);
	ts_string_set_deinit(&repair->digests);
	ts_source_deinit(&repair->store);
	ts_source_deinit(&repair->backup);
	ts_closep(&repair->temporary);
	ts_closep(&repair->folder);
}

static struct ts_error *open_folder(struct repair *repair, const char *path)
{
	struct stat status;
	ts_cleanup_close int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), files = -1;
	if (folder < 0 || fstatat(folder, "catalog.db", &status, 0) < 0)
		return ts_error_errno(
			errno, "%s has no catalog to repair (--restore fills an empty folder)",
			path);
	if (status.st_uid != geteuid())
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "the daemon could not read files that you put into %s; run "
				       "this as the user who owns its catalog.db",
				       path);
	struct ts_error *err = ts_lock_folder(path, &repair->folder);
	repair->is_in_use = err && err->code == TS_ERROR_UNAVAILABLE;
	if ((err = ts_error_unless(err, TS_ERROR_UNAVAILABLE)) ||
	    (err = ts_open_subfolder(folder, "files", &files)))
		return err;
	return ts_open_subfolder(folder, "tmp", &repair->temporary);
}

static struct ts_error *open_store(struct repair *repair, const char *path)
{
	struct ts_source *store = &repair->store;
	struct ts_error *err;
	if ((err = open_folder(repair, path)) ||
	    (err = ts_source_init_with_data(store, path, false)) || repair->is_in_use)
		return err;
	ts_database_destroy(ts_steal(store->catalog));
	return ts_sqlite_create(path, "catalog.db", ts_catalog_migrations, TS_DATABASE_PRECIOUS,
				&store->catalog);
}

static struct ts_error *mend(struct repair *repair, const char *digest)
{
	struct ts_error *err = ts_source_read_file(&repair->store, digest, -1);
	if (!err)
		return NULL;
	ts_cleanup_error struct ts_error *fault = err;
	char scratch[32];
	snprintf(scratch, sizeof(scratch), "repair-%d", (int)getpid());
	err = ts_source_copy_file(&repair->backup, digest, repair->temporary, scratch,
				  &repair->store);
	if (!err) {
		fprintf(repair->out, "%s, and is put back\n", fault->message);
		repair->mended++;
	} else if (err->code == TS_ERROR_DAMAGED) {
		fprintf(repair->out, "%s, and the backup has no sound copy\n", fault->message);
		repair->faults++;
	}
	return ts_error_unless(err, TS_ERROR_DAMAGED);
}

static struct ts_error *mend_all(struct repair *repair, const struct ts_string_set *digests)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; !err && i < ts_string_set_size(digests); i++)
		err = mend(repair, ts_string_set_get(digests, i).data);
	if (!err && fsync(repair->store.files) < 0)
		return ts_error_errno(errno, "cannot write to %s", repair->store.path);
	return err;
}

static struct ts_error *add_missing_rows(struct repair *repair)
{
	struct ts_database *backup = repair->backup.catalog, *catalog = repair->store.catalog;
	struct ts_error *err = ts_missing_rows_find(backup, catalog, &repair->missing);
	if (err || !repair->missing.ids.size)
		return ts_error_prefix(err, "cannot compare the catalogs");
	if (repair->is_in_use)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "files of the backup that the catalog lacks: %zu; stop the "
				       "daemon, and run this again to add them",
				       repair->missing.ids.size);
	if ((err = mend_all(repair, &repair->missing.digests)) ||
	    (err = ts_missing_rows_copy(backup, catalog, &repair->missing)))
		return err;
	fprintf(repair->out, "files added to the catalog: %zu\n", repair->missing.ids.size);
	return NULL;
}

struct ts_error *ts_store_repair(const char *folder, const char *backup, FILE *out)
{
	ts_cleanup(repair_deinit) struct repair repair = {
		.store.files = -1, .folder = -1, .temporary = -1, .out = out
	};
	struct ts_error *err;
	if ((err = ts_source_init_with_data(&repair.backup, backup, true)) ||
	    (err = open_store(&repair, folder)) ||
	    (err = ts_list_data(repair.store.catalog, &repair.digests)) ||
	    (err = mend_all(&repair, &repair.digests)) || (err = add_missing_rows(&repair)))
		return err;
	fprintf(out, "repaired %s from %s; files put back: %" PRIu64 "\n", folder, backup,
		repair.mended);
	if (!repair.faults)
		return NULL;
	return ts_error_format(TS_ERROR_DAMAGED,
			       "files that are still lost: %" PRIu64
			       "; try another backup, upload them again, or delete them",
			       repair.faults);
}
