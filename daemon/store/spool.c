#include "daemon/store/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "daemon/store/internal.h"

struct ts_error *ts_spool_create(struct ts_store *store, struct ts_spool **ret)
{
	ts_cleanup_free struct ts_spool *spool = calloc(1, sizeof(*spool));
	if (!spool)
		return &ts_enomem;
	snprintf(spool->name, sizeof(spool->name), "%" PRIuFAST64, ++store->spool_count);
	spool->fd =
		openat(store->temporary, spool->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (spool->fd < 0)
		return ts_error_errno(errno, "cannot create a file in the state folder");
	spool->store = store;
	ts_digester_init(&spool->digester, spool->fd);
	*ret = ts_steal(spool);
	return NULL;
}

void ts_spool_destroy(struct ts_spool *spool)
{
	if (!spool)
		return;
	ts_digester_deinit(&spool->digester);
	unlinkat(spool->store->temporary, spool->name, 0);
	ts_closep(&spool->fd);
	free(spool);
}

struct ts_error *ts_spool_write(struct ts_spool *spool, const void *bytes, size_t size)
{
	struct ts_error *err = ts_write_all(spool->fd, bytes, size, "to the state folder");
	if (err)
		return err;
	ts_digester_note(&spool->digester, bytes, size);
	spool->size += size;
	return NULL;
}

struct ts_error *ts_spool_finish(struct ts_spool *spool)
{
	return ts_digester_finish(&spool->digester, &spool->digest);
}

void ts_spool_note_stored(struct ts_spool *spool)
{
	spool->is_stored = true;
}

struct ts_error *ts_store_scratch_file(struct ts_store *store, int *fd_ret)
{
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err = ts_spool_create(store, &spool);
	if (!err)
		*fd_ret = ts_steal_fd(&spool->fd);
	return err;
}
