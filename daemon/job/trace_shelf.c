#include "daemon/job/trace_shelf.h"

#include <sys/stat.h>

#include "common/clock.h"
#include "common/lock.h"

/* A second copy of a stored trace has no name from the start, and its job is about to come. */
#define GRACE TS_SECOND

void ts_trace_shelf_deinit(struct ts_trace_shelf *shelf)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(shelf->slots); i++)
		ts_trace_close(shelf->slots[i].trace);
}

void ts_trace_shelf_put(struct ts_trace_shelf *shelf, const struct ts_digest *digest,
			struct ts_trace *trace)
{
	TS_HOLD(&shelf->lock);
	struct ts_shelved_trace *slot = &shelf->slots[shelf->next++ % TS_ARRAY_SIZE(shelf->slots)];
	ts_trace_close(slot->trace);
	*slot = (struct ts_shelved_trace){ *digest, trace, ts_now() };
}

struct ts_trace *ts_trace_shelf_take(struct ts_trace_shelf *shelf, const struct ts_digest *digest,
				     const char *kind)
{
	TS_HOLD(&shelf->lock);
	for (size_t i = 0; kind && i < TS_ARRAY_SIZE(shelf->slots); i++) {
		struct ts_shelved_trace *slot = &shelf->slots[i];
		if (!slot->trace || strcmp(slot->digest.text, digest->text) != 0)
			continue;
		if (strcmp(ts_format_name(slot->trace->format), kind) == 0)
			return ts_steal(slot->trace);
	}
	return NULL;
}

void ts_trace_shelf_forget(struct ts_trace_shelf *shelf, const char *digest)
{
	TS_HOLD(&shelf->lock);
	for (size_t i = 0; i < TS_ARRAY_SIZE(shelf->slots); i++)
		if (strcmp(shelf->slots[i].digest.text, digest) == 0)
			ts_trace_close(ts_steal(shelf->slots[i].trace));
}

void ts_trace_shelf_sweep(struct ts_trace_shelf *shelf)
{
	TS_HOLD(&shelf->lock);
	for (size_t i = 0; i < TS_ARRAY_SIZE(shelf->slots); i++) {
		struct ts_shelved_trace *slot = &shelf->slots[i];
		struct stat status;
		if (slot->trace && ts_now() - slot->put_at > GRACE &&
		    fstat(slot->trace->fd, &status) == 0 && !status.st_nlink)
			ts_trace_close(ts_steal(slot->trace));
	}
}
