#include "daemon/store/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/store/internal.h"
#include "daemon/store/quota.h"

enum {
	/* How far a spool grows between two evictions. */
	EVICTION_STEP = 4 << 20,
	COPY_SIZE = 256 << 10
};

struct ts_error *ts_spool_create_for(struct ts_store *store, const char *space,
				     enum ts_spool_purpose purpose, struct ts_spool **ret)
{
	ts_cleanup_free struct ts_spool *spool = malloc(sizeof(*spool));
	if (!spool)
		return &ts_enomem;
	*spool = (struct ts_spool){ .store = store, .purpose = purpose };
	struct ts_error *err =
		purpose == TS_SPOOL_CACHE
			? NULL
			: store->catalog_ops->read_quota(store, space, &spool->quota);
	/* While a server is down, the file can still be cache. */
	if (purpose == TS_SPOOL_EITHER)
		err = ts_error_unless(err, TS_ERROR_UNAVAILABLE);
	if (err || (err = ts_ledger_add(&store->ledger, spool, space)))
		return err;
	snprintf(spool->name, sizeof(spool->name), "%" PRIuFAST64, ++store->spool_count);
	spool->fd =
		openat(store->temporary, spool->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (spool->fd < 0) {
		err = ts_error_errno(errno, "cannot create a file in the state folder");
		ts_ledger_remove(&store->ledger, spool);
		return err;
	}
	ts_digester_init(&spool->digester, spool->fd);
	*ret = ts_steal(spool);
	return NULL;
}

struct ts_error *ts_spool_create(struct ts_store *store, struct ts_spool **ret)
{
	return ts_spool_create_for(store, TS_SHARED_SPACE, TS_SPOOL_CACHE, ret);
}

void ts_spool_destroy(struct ts_spool *spool)
{
	if (!spool)
		return;
	ts_digester_deinit(&spool->digester);
	unlinkat(spool->store->temporary, spool->name, 0);
	ts_closep(&spool->fd);
	ts_ledger_remove(&spool->store->ledger, spool);
	free(spool);
}

static struct ts_error *check_limits(const struct ts_spool *spool, uint64_t size)
{
	uint64_t room = ts_work_room(spool->store);
	if (spool->purpose == TS_SPOOL_CACHE && size > room)
		return ts_error_format(TS_ERROR_NO_SPACE,
				       "the file is larger than the %" PRIu64
				       " bytes of the cache; "
				       "upload it to be kept, or raise the daemon's --cache-limit",
				       room);
	/* It may be a file that is stored already, and costs nothing. */
	if (spool->purpose == TS_SPOOL_CACHE || size <= spool->quota.largest_file ||
	    (spool->purpose == TS_SPOOL_EITHER && size <= room))
		return NULL;
	return ts_quota_require(&spool->quota, size);
}

struct ts_error *ts_spool_expect(const struct ts_spool *spool, uint64_t size)
{
	struct ts_error *err = check_limits(spool, size);
	return err || !size ? err : ts_disk_expect(spool->store, size);
}

struct ts_error *ts_spool_claim(struct ts_spool *spool, size_t size)
{
	struct ts_error *err;
	if ((err = check_limits(spool, spool->size + size)) ||
	    (err = ts_ledger_charge(spool->store, spool, size)))
		return err;
	if (spool->cache_bytes && spool->size % EVICTION_STEP + size >= EVICTION_STEP)
		ts_log_error(ts_cache_make_room(spool->store));
	spool->size += size;
	/* Data stays, so even a small file of it must not take the room of small jobs. */
	return ts_disk_require(spool->store, spool->account->space,
			       spool->data_bytes ? UINT64_MAX : spool->size, size);
}

struct ts_error *ts_spool_write(struct ts_spool *spool, const void *bytes, size_t size)
{
	struct ts_error *err;
	if ((err = ts_spool_claim(spool, size)) ||
	    (err = ts_write_all(spool->fd, bytes, size, "to the state folder")))
		return err;
	ts_digester_note(&spool->digester, bytes, size);
	return NULL;
}

struct ts_error *ts_spool_finish(struct ts_spool *spool)
{
	struct ts_error *err = ts_digester_finish(&spool->digester, &spool->digest);
	if (!err)
		ts_ledger_note_finished(&spool->store->ledger, spool);
	return err;
}

struct ts_error *ts_spool_fill(struct ts_spool *spool, int fd, const char *name)
{
	ts_cleanup_free char *bytes = malloc(COPY_SIZE);
	struct ts_error *err = bytes ? NULL : &ts_enomem;
	for (size_t count = COPY_SIZE; !err && count == COPY_SIZE;)
		if (!(err = ts_read_at(fd, bytes, COPY_SIZE, spool->size, name, &count)))
			err = ts_spool_write(spool, bytes, count);
	return err ? err : ts_spool_finish(spool);
}
