#include "daemon/store/digester.h"

#include <errno.h>

#include "common/file.h"
#include "common/lock.h"

enum {
	THREAD_THRESHOLD = 1 << 20,
	READ_SIZE = 256 << 10
};

void ts_digester_init(struct ts_digester *digester, int fd)
{
	*digester = (struct ts_digester){ .fd = fd,
					  .lock = PTHREAD_MUTEX_INITIALIZER,
					  .grown = PTHREAD_COND_INITIALIZER };
	ts_hasher_init(&digester->hasher);
}

/* 0 at the end. */
static size_t wait_for_bytes(struct ts_digester *digester)
{
	TS_HOLD(&digester->lock);
	while (digester->written - digester->hashed < READ_SIZE && !digester->ended)
		pthread_cond_wait(&digester->grown, &digester->lock);
	uint64_t behind = digester->written - digester->hashed;
	return behind < READ_SIZE ? behind : READ_SIZE;
}

static void *follow(void *argument)
{
	struct ts_digester *digester = argument;
	ts_cleanup_free char *bytes = malloc(READ_SIZE);
	struct ts_error *err = bytes ? NULL : &ts_enomem;
	for (size_t size, count = 0; !err && (size = wait_for_bytes(digester));) {
		err = ts_read_at(digester->fd, bytes, size, digester->hashed, "an upload", &count);
		if (!err && count < size)
			err = ts_error_errno(EIO, "cannot read an upload");
		ts_hasher_update(&digester->hasher, bytes, count);
		digester->hashed += size;
	}
	digester->error = err;
	return NULL;
}

void ts_digester_note(struct ts_digester *digester, const void *bytes, size_t size)
{
	TS_HOLD(&digester->lock);
	digester->written += size;
	if (digester->has_thread) {
		pthread_cond_signal(&digester->grown);
		return;
	}
	ts_hasher_update(&digester->hasher, bytes, size);
	digester->hashed += size;
	if (digester->written >= THREAD_THRESHOLD)
		digester->has_thread =
			pthread_create(&digester->thread, NULL, follow, digester) == 0;
}

static void catch_up(struct ts_digester *digester)
{
	if (!digester->has_thread)
		return;
	pthread_mutex_lock(&digester->lock);
	digester->ended = true;
	pthread_cond_signal(&digester->grown);
	pthread_mutex_unlock(&digester->lock);
	pthread_join(digester->thread, NULL);
	digester->has_thread = false;
}

struct ts_error *ts_digester_finish(struct ts_digester *digester, struct ts_digest *ret)
{
	catch_up(digester);
	*ret = ts_hasher_finish(&digester->hasher);
	return ts_steal(digester->error);
}

void ts_digester_deinit(struct ts_digester *digester)
{
	catch_up(digester);
	ts_error_destroy(digester->error);
}
