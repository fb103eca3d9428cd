/** @file
 * The trees of the traces that were looked at last, in memory, so that opening a node does not read
 * its trace again. A request never depends on it: a tree that has gone is built anew. Thread-safe.
 */
#ifndef TS_TREE_CACHE_H
#define TS_TREE_CACHE_H

#include "common/digest.h"
#include "common/lru.h"
#include "daemon/report/tree/timings.h"

/** All that the routes on trees need of a trace and its binaries. A zeroed one is not built. */
struct ts_summary {
	bool is_built, is_timed;
	struct ts_tree tree;
	struct ts_timings timings;
	struct ts_digest tree_id;
	/** The ids that its modules were opened by, and a digest of what those stood for then. */
	struct ts_string_set binary_ids;
	struct ts_digest binaries;
	struct ts_buffer description; /* The JSON members that describe the trace. */
	uint64_t misses[TS_REASON_COUNT];
};

/** Leaves it zeroed. */
void ts_summary_deinit(struct ts_summary *summary);

/** The summary under @p key, for the caller alone until it is given back. So of several requests
 * for a new one, the first builds it and the others wait. With a NULL @p key, one that is not
 * kept. NULL: out of memory. */
struct ts_summary *ts_tree_cache_borrow(struct ts_lru *cache, const struct ts_digest *key);
/** Let a borrowed summary grow to @p bytes, so that all together stay within @p limit. Idle ones
 * make room. After an error, give it back at once. */
ts_must_check struct ts_error *ts_tree_cache_claim(struct ts_lru *cache, struct ts_summary *summary,
						   uint64_t bytes, uint64_t limit);
/** The least recently used go, until the rest fit @p limit bytes. This one stays in any case. */
void ts_tree_cache_return(struct ts_lru *cache, struct ts_summary *summary, uint64_t limit);

#endif
