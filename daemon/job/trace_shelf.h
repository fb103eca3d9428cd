/** @file
 * The last few traces that were uploaded for a job or described, still open. Opening reads a whole
 * trace, and the job would do that again a moment later. Thread-safe. */
#ifndef TS_TRACE_SHELF_H
#define TS_TRACE_SHELF_H

#include <pthread.h>

#include "common/digest.h"
#include "daemon/trace/trace.h"

struct ts_trace_shelf {
	pthread_mutex_t lock;
	struct ts_shelved_trace {
		struct ts_digest digest;
		struct ts_trace *trace;
		int64_t put_at;
	} slots[4];
	size_t next;
};

#define TS_TRACE_SHELF_INIT ((struct ts_trace_shelf){ .lock = PTHREAD_MUTEX_INITIALIZER })

void ts_trace_shelf_deinit(struct ts_trace_shelf *shelf);

/** Takes @p trace over, and closes the oldest. */
void ts_trace_shelf_put(struct ts_trace_shelf *shelf, const struct ts_digest *digest,
			struct ts_trace *trace);
/** The trace with those bytes, read as @p kind, which the caller then owns; or NULL. */
struct ts_trace *ts_trace_shelf_take(struct ts_trace_shelf *shelf, const struct ts_digest *digest,
				     const char *kind);
/** Close the traces with that digest, so that a deleted file gives its space back. */
void ts_trace_shelf_forget(struct ts_trace_shelf *shelf, const char *digest);
/** Close the traces whose files have left the store meanwhile. Call it every few seconds. */
void ts_trace_shelf_sweep(struct ts_trace_shelf *shelf);

#endif
