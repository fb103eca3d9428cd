#include "daemon/http/request_log.h"

#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"

enum {
	BATCH_CAPACITY = 2 << 20,
	STOP_CHECK_MS = 100,
};

/* Lines gather for this long after a write, so that a busy daemon's requests wake no thread. */
#define GATHER_TIME (5 * TS_MILLISECOND)
/* How long a stop waits for a reader that is behind. */
#define STOP_TIMEOUT TS_SECOND

struct log_batch {
	size_t size;
	char text[BATCH_CAPACITY];
};

struct ts_request_log {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t size_limit;
	atomic_uint_fast64_t dropped;
	_Atomic int64_t stopped_at; /* 0 until then. */
	/* Requests fill one batch while the thread writes the other. */
	struct log_batch *filling, batches[2];
};

void ts_request_log_add(struct ts_request_log *log, const struct ts_buffer *line)
{
	TS_HOLD(&log->lock);
	struct log_batch *batch = log->filling;
	if (line->failed || line->size > sizeof(batch->text) - batch->size) {
		log->dropped++;
		return;
	}
	memcpy(batch->text + batch->size, line->data, line->size);
	batch->size += line->size;
	pthread_cond_signal(&log->changed);
}

uint64_t ts_request_log_dropped(const struct ts_request_log *log)
{
	return log->dropped;
}

/* NULL once the log is stopping and has nothing left. */
static struct log_batch *take_batch(struct ts_request_log *log)
{
	TS_HOLD(&log->lock);
	struct log_batch *batch = log->filling;
	while (!batch->size && !log->stopped_at)
		pthread_cond_wait(&log->changed, &log->lock);
	log->filling = &log->batches[batch == log->batches];
	log->filling->size = 0;
	return batch->size ? batch : NULL;
}

static bool await_reader(const struct ts_request_log *log)
{
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	for (int timeout = 0; poll(&output, 1, timeout) == 0; timeout = STOP_CHECK_MS)
		if (log->stopped_at && ts_now() - log->stopped_at > STOP_TIMEOUT)
			return false;
	return true;
}

static void keep_short(const struct ts_request_log *log)
{
	struct stat status;
	if (!log->size_limit || fstat(STDERR_FILENO, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (uint64_t)status.st_size <= log->size_limit)
		return;
	if (ftruncate(STDERR_FILENO, 0) == 0 && lseek(STDERR_FILENO, 0, SEEK_SET) == 0)
		ts_log("the log passed --log-limit, and was emptied");
}

/* Whole lines of up to PIPE_BUF bytes in all, which a pipe takes at once and nothing tears. */
static size_t write_size(const char *text, size_t size)
{
	const char *last = size > PIPE_BUF ? memrchr(text, '\n', PIPE_BUF) : NULL;
	return last ? (size_t)(last + 1 - text) : size;
}

static bool write_batch(struct ts_request_log *log, const struct log_batch *batch)
{
	for (size_t at = 0, size; at < batch->size; at += size) {
		if (!await_reader(log))
			return false;
		keep_short(log);
		size = write_size(batch->text + at, batch->size - at);
		ssize_t written = write(STDERR_FILENO, batch->text + at, size);
		for (size_t i = written > 0 ? (size_t)written : 0; i < size; i++)
			log->dropped += batch->text[at + i] == '\n';
	}
	return true;
}

static void *write_batches(void *argument)
{
	struct ts_request_log *log = argument;
	const struct timespec pause = ts_timespec(GATHER_TIME);
	for (const struct log_batch *batch; (batch = take_batch(log)) && write_batch(log, batch);)
		if (!log->stopped_at)
			nanosleep(&pause, NULL);
	return NULL;
}

struct ts_error *ts_request_log_create(uint64_t size_limit, struct ts_request_log **ret)
{
	ts_cleanup_free struct ts_request_log *log = calloc(1, sizeof(*log));
	if (!log)
		return &ts_enomem;
	log->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	log->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	log->size_limit = size_limit;
	log->filling = log->batches;
	int status = pthread_create(&log->thread, NULL, write_batches, log);
	if (status)
		return ts_error_errno(status, "cannot start a thread");
	*ret = ts_steal(log);
	return NULL;
}

void ts_request_log_destroy(struct ts_request_log *log)
{
	if (!log)
		return;
	pthread_mutex_lock(&log->lock);
	log->stopped_at = ts_now();
	pthread_cond_signal(&log->changed);
	pthread_mutex_unlock(&log->lock);
	pthread_join(log->thread, NULL);
	free(log);
}
