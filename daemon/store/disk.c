/* Keeps the daemon able to delete on a full disk, where even that has to write to a log first. */
#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>

#include "daemon/store/internal.h"

#define RESERVE "reserve"

enum {
	RESERVE_SIZE = 384 << 10,
	/* Spools leave this much to the databases. */
	MARGIN = 1 << 20
};

uint64_t ts_disk_shortfall(const struct ts_store *store, uint64_t size)
{
	struct statvfs disk;
	/* A file system without a size, such as ramfs, says that it has no blocks. */
	if (fstatvfs(store->folder, &disk) < 0 || !disk.f_blocks)
		return 0;
	uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
	return size + MARGIN > available ? size + MARGIN - available : 0;
}

void ts_disk_draw_on_reserve(const struct ts_store *store)
{
	if (ts_disk_shortfall(store, 0) > MARGIN - RESERVE_SIZE)
		unlinkat(store->folder, RESERVE, 0);
}

void ts_disk_refill_reserve(const struct ts_store *store)
{
	if (ts_disk_shortfall(store, 0))
		return;
	ts_cleanup_close int fd =
		openat(store->folder, RESERVE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0 && posix_fallocate(fd, 0, RESERVE_SIZE))
		unlinkat(store->folder, RESERVE, 0);
}
