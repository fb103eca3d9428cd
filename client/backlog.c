#include "client/backlog.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "client/path.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/lock.h"

/* A reader that empties the memory within this time is waited for, and costs no disk. */
#define READER_TIMEOUT (250 * TS_MILLISECOND)
#define FILE_NAME "the temporary copy of the reply"

enum {
	MEMORY_BYTES = 1 << 20
};

struct ts_backlog {
	ts_backlog_writer *write;
	void *context;
	pthread_t thread;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct ts_buffer memory; /* Older than all that is in the file. */
	int fd;
	uint64_t file_start, file_end, file_limit;
	bool is_complete;
	struct ts_error *error;
};

static bool has_file_bytes(const struct ts_backlog *backlog)
{
	return backlog->file_start < backlog->file_end;
}

static struct ts_error *read_file(struct ts_backlog *backlog, struct ts_buffer *out)
{
	uint64_t left = backlog->file_end - backlog->file_start;
	size_t size = left < MEMORY_BYTES ? left : MEMORY_BYTES;
	if (!ts_buffer_reserve(out, size))
		return &ts_enomem;
	struct ts_error *err = ts_read_at(backlog->fd, out->data, size, backlog->file_start,
					  FILE_NAME, &out->size);
	if (!err && out->size < size)
		err = ts_error_errno(ENODATA, "cannot read " FILE_NAME);
	if ((backlog->file_start += size) == backlog->file_end)
		backlog->file_start = backlog->file_end = 0;
	return err;
}

/* Wait for the oldest bytes. @p out stays empty at the end. */
static struct ts_error *take(struct ts_backlog *backlog, struct ts_buffer *out)
{
	TS_HOLD(&backlog->lock);
	while (!backlog->memory.size && !has_file_bytes(backlog) && !backlog->is_complete)
		pthread_cond_wait(&backlog->changed, &backlog->lock);
	pthread_cond_broadcast(&backlog->changed);
	out->size = 0;
	if (!backlog->memory.size && has_file_bytes(backlog))
		return read_file(backlog, out);
	struct ts_buffer emptied = *out;
	*out = backlog->memory;
	backlog->memory = emptied;
	return ts_buffer_check(out);
}

static void *write_all(void *argument)
{
	struct ts_backlog *backlog = argument;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_error *err;
	while (!(err = take(backlog, &bytes)) && bytes.size &&
	       !(err = backlog->write(backlog->context, ts_buffer_view(&bytes))))
		continue;
	TS_HOLD(&backlog->lock);
	backlog->error = err;
	pthread_cond_broadcast(&backlog->changed);
	return NULL;
}

struct ts_error *ts_backlog_create(ts_backlog_writer *write, void *context, struct ts_backlog **ret)
{
	ts_cleanup_free struct ts_backlog *backlog = malloc(sizeof(*backlog));
	if (!backlog)
		return &ts_enomem;
	*backlog = (struct ts_backlog){ .write = write,
					.context = context,
					.lock = PTHREAD_MUTEX_INITIALIZER,
					.changed = PTHREAD_COND_INITIALIZER,
					.fd = -1 };
	int status = pthread_create(&backlog->thread, NULL, write_all, backlog);
	if (status)
		return ts_error_errno(status, "cannot start a thread to write the output");
	*ret = ts_steal(backlog);
	return NULL;
}

/* /tmp comes last, since it is often in memory. */
static void create_file(struct ts_backlog *backlog)
{
	const char *folders[] = { ts_path_from_environment("TMPDIR"), "/var/tmp", "/tmp" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(folders) && backlog->fd < 0; i++)
		backlog->fd = folders[i] ? ts_create_temporary_file(folders[i]) : -1;
	struct statvfs disk;
	struct rlimit size;
	if (backlog->fd < 0 || fstatvfs(backlog->fd, &disk) < 0 ||
	    getrlimit(RLIMIT_FSIZE, &size) < 0)
		return;
	uint64_t half = (uint64_t)disk.f_bavail * disk.f_frsize / 2;
	backlog->file_limit = half < size.rlim_cur ? half : size.rlim_cur;
}

static bool add_to_file(struct ts_backlog *backlog, struct ts_text bytes)
{
	if (backlog->fd < 0)
		create_file(backlog);
	if (backlog->file_end + bytes.size > backlog->file_limit)
		return false;
	ts_cleanup_error struct ts_error *err =
		ts_write_at(backlog->fd, bytes.data, bytes.size, backlog->file_end, FILE_NAME);
	backlog->file_end += err ? 0 : bytes.size;
	return !err;
}

static bool must_wait(const struct ts_backlog *backlog)
{
	return !backlog->error && (backlog->memory.size >= MEMORY_BYTES || has_file_bytes(backlog));
}

bool ts_backlog_add(struct ts_backlog *backlog, struct ts_text bytes)
{
	TS_HOLD(&backlog->lock);
	struct timespec deadline = ts_timespec(ts_now() + READER_TIMEOUT);
	while (must_wait(backlog) && !has_file_bytes(backlog) &&
	       !pthread_cond_clockwait(&backlog->changed, &backlog->lock, CLOCK_MONOTONIC,
				       &deadline))
		continue;
	if (!must_wait(backlog) || !add_to_file(backlog, bytes)) {
		while (must_wait(backlog))
			pthread_cond_wait(&backlog->changed, &backlog->lock);
		ts_buffer_text(&backlog->memory, bytes);
	}
	pthread_cond_broadcast(&backlog->changed);
	return !backlog->error;
}

struct ts_error *ts_backlog_finish(struct ts_backlog *backlog)
{
	if (!backlog)
		return NULL;
	pthread_mutex_lock(&backlog->lock);
	backlog->is_complete = true;
	pthread_cond_broadcast(&backlog->changed);
	pthread_mutex_unlock(&backlog->lock);
	pthread_join(backlog->thread, NULL);
	struct ts_error *err = backlog->error;
	ts_buffer_deinit(&backlog->memory);
	ts_closep(&backlog->fd);
	free(backlog);
	return err;
}
