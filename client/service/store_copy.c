#include "client/service/store_copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "common/cleanup.h"

#define CATALOG "catalog.db"
#define JOURNAL "catalog.db-wal"
#define NEW_CATALOG "catalog.db.new"

enum {
	MAX_ATTEMPTS = 10,
	SENT_AT_ONCE = 1 << 30,
};

TS_DEFINE_CLEANUP(DIR *, closedir)

/* An absent file becomes an empty one. */
static bool copy_file(int from, const char *name, int to, const char *copy_name)
{
	ts_cleanup_close int copy =
		openat(to, copy_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (copy < 0)
		return false;
	ts_cleanup_close int original = openat(from, name, O_RDONLY | O_CLOEXEC);
	if (original < 0)
		return errno == ENOENT;
	ssize_t count;
	while ((count = sendfile(copy, original, NULL, SENT_AT_ONCE)) > 0)
		;
	return count == 0 && fsync(copy) == 0;
}

/* NFS answers from its cache unless the file is opened. */
static bool catalog_time(int folder, struct timespec *ret)
{
	ts_cleanup_close int fd = openat(folder, CATALOG, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return false;
	*ret = status.st_mtim;
	return true;
}

/* Between two checkpoints only the journal changes, and SQLite reads as much of that as is whole.
 */
static bool copy_catalog(int from, int to)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		struct timespec before, after;
		if (!catalog_time(from, &before) || !copy_file(from, CATALOG, to, NEW_CATALOG) ||
		    !copy_file(from, JOURNAL, to, JOURNAL) || !catalog_time(from, &after))
			return false;
		if (before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec)
			return true;
	}
	errno = EBUSY;
	return false;
}

static bool link_files(int from, int to)
{
	if (mkdirat(to, "files", 0700) < 0 && errno != EEXIST)
		return false;
	ts_cleanup_close int links = openat(to, "files", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ts_cleanup_close int fd = openat(from, "files", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ts_cleanup(closedirp) DIR *files = links < 0 || fd < 0 ? NULL : fdopendir(fd);
	if (!files)
		return false;
	int originals = ts_steal_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(files));)
		if (entry->d_name[0] != '.' &&
		    linkat(originals, entry->d_name, links, entry->d_name, 0) < 0 &&
		    errno != EEXIST && errno != ENOENT)
			return false;
	return fsync(links) == 0;
}

struct ts_error *ts_store_copy(const char *from, const char *to)
{
	ts_cleanup_close int source = open(from, O_PATH | O_DIRECTORY | O_CLOEXEC);
	ts_cleanup_close int target = open(to, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (source < 0 || target < 0 || faccessat(target, CATALOG, F_OK, 0) == 0 ||
	    faccessat(source, CATALOG, F_OK, 0) < 0)
		return NULL;
	/* The catalog gets its name last, so a copy that is cut short is made again. */
	if (copy_catalog(source, target) && link_files(source, target) &&
	    renameat(target, NEW_CATALOG, target, CATALOG) == 0)
		return NULL;
	struct ts_error *err =
		ts_error_errno(errno, "cannot copy the uploads in %s to %s", from, to);
	unlinkat(target, NEW_CATALOG, 0);
	unlinkat(target, JOURNAL, 0);
	return err;
}
