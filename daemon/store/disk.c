/* Divides the last free space of the disk. Data stops first and then the cache, which leaves room
 * for small jobs, for other programs, and for a removal, which has to write to a log first. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/store/internal.h"

#define RESERVE "reserve"

enum {
	/* At most half of MARGIN, or a new one would be drawn on at once. */
	RESERVE_SIZE = 512 << 10,
	/* All files leave this much to the databases. */
	MARGIN = 1 << 20,
	/* The headroom is a part of the disk, and a small file a part of that. */
	HEADROOM_DIVISOR = 16,
	MAX_HEADROOM = 1 << 30,
	SMALL_FILE_DIVISOR = 16,
	MIN_SMALL_FILE = 64 << 10,
};

struct disk {
	uint64_t available, headroom;
};

static struct disk measure(const struct ts_store *store)
{
	struct statvfs disk;
	/* A file system without a size, such as ramfs, says that it has no blocks. */
	if (fstatvfs(store->folder, &disk) < 0 || !disk.f_blocks)
		return (struct disk){ INT64_MAX, MAX_HEADROOM };
	uint64_t part = (uint64_t)disk.f_blocks * disk.f_frsize / HEADROOM_DIVISOR;
	return (struct disk){ (uint64_t)disk.f_bavail * disk.f_frsize,
			      part < MAX_HEADROOM ? part : MAX_HEADROOM };
}

static uint64_t excess(uint64_t amount, uint64_t limit)
{
	return amount > limit ? amount - limit : 0;
}

/* What must stay free beside a file of @p size bytes. Cache leaves half of the headroom, and a
 * small file only MARGIN. Data also leaves twice the headroom, counting the cache as free. */
static uint64_t floor_for(struct disk disk, uint64_t size)
{
	bool is_small = size <= MIN_SMALL_FILE || size <= disk.headroom / SMALL_FILE_DIVISOR;
	return MARGIN + (is_small ? 0 : disk.headroom / 2);
}

uint64_t ts_disk_shortfall(const struct ts_store *store, uint64_t free_bytes)
{
	return excess(free_bytes, measure(store).available);
}

uint64_t ts_disk_target(const struct ts_store *store)
{
	return MARGIN + measure(store).headroom;
}

bool ts_disk_has_room(const struct ts_store *store, uint64_t size, uint64_t growth)
{
	struct disk disk = measure(store);
	return floor_for(disk, size) + growth <= disk.available;
}

static uint64_t file_size(const struct ts_store *store, const char *name)
{
	struct stat status;
	return fstatat(store->folder, name, &status, 0) == 0 ? status.st_size : 0;
}

struct ts_error *ts_cache_bytes(struct ts_store *store, uint64_t *ret)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_READ);
	*ret = ts_query_int(&session, "SELECT sum(cache_bytes) FROM spaces");
	struct ts_error *err = ts_session_finish(&session);
	if (err)
		return err;
	session = ts_session_begin(store->cache, TS_SESSION_READ);
	*ret += ts_query_int(&session, "SELECT bytes FROM usage") + store->ledger.cache_bytes +
		store->ledger.scratch_bytes;
	/* A damaged cache counts as empty, since the next session replaces it. */
	return ts_error_unless(ts_session_finish(&session), TS_ERROR_DAMAGED);
}

/* What would be free with the cache evicted and the databases' logs cut back. */
static struct ts_error *measure_reclaimable(struct ts_store *store, struct disk *ret)
{
	uint64_t cache_bytes;
	struct ts_error *err = ts_cache_bytes(store, &cache_bytes);
	*ret = measure(store);
	ret->available +=
		cache_bytes + file_size(store, "catalog.db-wal") + file_size(store, "cache.db-wal");
	return err;
}

struct ts_error *ts_disk_room_for_data(struct ts_store *store, uint64_t *ret)
{
	struct disk disk;
	struct ts_error *err = measure_reclaimable(store, &disk);
	*ret = excess(disk.available + store->ledger.data_bytes, MARGIN + (2 * disk.headroom));
	return err;
}

struct ts_error *ts_disk_is_full(void)
{
	return ts_error_format(TS_ERROR_NO_SPACE,
			       "the disk of the state folder is full, even without the cache that "
			       "is not in use; delete files, or give the daemon more room");
}

struct ts_error *ts_disk_expect(struct ts_store *store, uint64_t size)
{
	if (ts_disk_has_room(store, size, size))
		return NULL;
	struct disk disk;
	struct ts_error *err = measure_reclaimable(store, &disk);
	return err || floor_for(disk, size) + size <= disk.available ? err : ts_disk_is_full();
}

uint64_t ts_disk_needed(const struct ts_store *store, uint64_t size, uint64_t growth,
			uint64_t *spare_ret)
{
	struct disk disk = measure(store);
	uint64_t floor = floor_for(disk, size);
	*spare_ret = floor > MARGIN ? disk.headroom / 2 : MIN_SMALL_FILE;
	return floor + growth;
}

struct ts_error *ts_store_check_disk(struct ts_store *store)
{
	if (ts_disk_has_room(store, 0, 0))
		return NULL;
	ts_housekeeper_note_write(store->housekeeper); /* It evicts what it can. */
	return ts_error_format(TS_ERROR_NO_SPACE,
			       "the disk of the state folder is full, so jobs "
			       "fail; delete files, or give the daemon more room");
}

void ts_disk_draw_on_reserve(const struct ts_store *store)
{
	if (ts_disk_shortfall(store, RESERVE_SIZE))
		unlinkat(store->folder, RESERVE, 0);
}

void ts_disk_refill_reserve(const struct ts_store *store)
{
	if (ts_disk_shortfall(store, MARGIN))
		return;
	ts_cleanup_close int fd =
		openat(store->folder, RESERVE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0 && posix_fallocate(fd, 0, RESERVE_SIZE))
		unlinkat(store->folder, RESERVE, 0);
}
