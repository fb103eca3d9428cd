#include "daemon/job/trace_cache.h"

#include <sys/stat.h>

#include "common/clock.h"

/* A second copy of a stored trace has no name from the start, and its job is about to come. */
#define GRACE TS_SECOND

enum {
	MAX_TRACES = 4
};

struct cached_trace {
	struct ts_lru_entry entry;
	struct ts_digest digest;
	struct ts_trace *_Atomic trace; /* NULL once it is taken. */
	int fd;
	int64_t put_at;
};

static void destroy(struct ts_lru_entry *entry)
{
	ts_trace_close(((struct cached_trace *)entry)->trace);
	free(entry);
}

void ts_trace_cache_put(struct ts_lru *cache, const struct ts_digest *digest,
			struct ts_trace *trace)
{
	struct cached_trace *cached = malloc(sizeof(*cached));
	if (!cached) {
		ts_trace_close(trace);
		return;
	}
	*cached = (struct cached_trace){ { .key = cached->digest.text, .destroy = destroy },
					 *digest,
					 trace,
					 trace->fd,
					 ts_now() };
	ts_lru_remove(ts_lru_get(cache, digest->text));
	ts_lru_release(ts_lru_add(cache, &cached->entry));
	ts_lru_trim(cache, UINT64_MAX, MAX_TRACES);
}

struct ts_trace *ts_trace_cache_take(struct ts_lru *cache, const char *digest, const char *kind)
{
	struct ts_lru_entry *entry = ts_lru_get(cache, digest);
	ts_cleanup(ts_trace_closep) struct ts_trace *trace =
		entry ? atomic_exchange(&((struct cached_trace *)entry)->trace, NULL) : NULL;
	ts_lru_remove(entry);
	bool matches = trace && kind && strcmp(ts_reader_name(trace->reader), kind) == 0;
	return matches ? ts_steal(trace) : NULL;
}

static uint64_t is_deleted(const struct ts_lru_entry *entry)
{
	const struct cached_trace *cached = (const struct cached_trace *)entry;
	struct stat status;
	return ts_now() - cached->put_at > GRACE && fstat(cached->fd, &status) == 0 &&
	       !status.st_nlink;
}

void ts_trace_cache_sweep(struct ts_lru *cache)
{
	for (struct ts_lru_entry *entry; (entry = ts_lru_pick(cache, is_deleted));)
		ts_lru_remove(entry);
}
