#include "daemon/store/scratch.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/file.h"
#include "daemon/store/internal.h"

struct ts_error *ts_scratch_open(struct ts_scratch *scratch, struct ts_store *store)
{
	/* The spool's end takes the file's name away. */
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = ts_spool_create(store, &spool);
	if (err)
		return err;
	scratch->fd = ts_steal_fd(&spool->fd);
	scratch->store = store;
	return NULL;
}

void ts_scratch_close(struct ts_scratch *scratch)
{
	if (!scratch->store)
		return;
	ts_closep(&scratch->fd);
	ts_steal(scratch->store)->ledger.scratch_bytes -= atomic_exchange(&scratch->size, 0);
}

static void count(struct ts_scratch *scratch, uint64_t growth)
{
	scratch->size += growth;
	scratch->store->ledger.scratch_bytes += growth;
}

struct ts_error *ts_scratch_write(struct ts_scratch *scratch, const void *bytes, size_t size,
				  uint64_t offset, const char *name)
{
	if (!ts_disk_has_room(scratch->store, UINT64_MAX, size))
		return ts_error_errno(ENOSPC, "cannot write %s", name);
	struct ts_error *err = ts_write_at(scratch->fd, bytes, size, offset, name);
	if (!err)
		count(scratch, size);
	return err;
}

struct ts_error *ts_scratch_follow(struct ts_scratch *scratch, const char *space, unsigned copies)
{
	struct stat status;
	if (fstat(scratch->fd, &status) < 0)
		return ts_error_errno(errno, "cannot measure a scratch file");
	if ((uint64_t)status.st_size > scratch->size)
		count(scratch, status.st_size - scratch->size);
	return ts_disk_require(scratch->store, space, scratch->size, copies * scratch->size);
}
