/** @file
 * The last few traces that were uploaded for a job or described, still open. Opening reads a whole
 * trace, and the job would do that again a moment later. Thread-safe. */
#ifndef TS_TRACE_CACHE_H
#define TS_TRACE_CACHE_H

#include "common/digest.h"
#include "common/lru.h"
#include "daemon/trace/trace.h"

/** Takes @p trace over, and closes the oldest. */
void ts_trace_cache_put(struct ts_lru *cache, const struct ts_digest *digest,
			struct ts_trace *trace);
/** The trace with that digest, if it was read as @p kind. The caller then owns it. It leaves the
 * cache in any case. */
struct ts_trace *ts_trace_cache_take(struct ts_lru *cache, const char *digest, const char *kind);
/** Close the traces whose files have left the store, so that they give their space back. Call it
 * every few seconds. */
void ts_trace_cache_sweep(struct ts_lru *cache);

#endif
