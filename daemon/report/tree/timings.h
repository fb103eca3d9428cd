/** @file
 * What goes with the tree of timed calls: each function's latencies, their histogram and its
 * slowest calls. Like the tree, it borrows nothing. A zeroed one is empty. */
#ifndef TS_TREE_TIMINGS_H
#define TS_TREE_TIMINGS_H

#include "daemon/report/timed/latencies.h"
#include "daemon/report/tree/tree.h"

enum {
	TS_SLOW_CALLS = 10
};

struct ts_slow_call {
	uint64_t ticks, self_ticks, entered, argument;
	uint32_t thread, node;
	bool has_argument;
};

struct ts_function_timings {
	uint32_t frame; /* In the tree. */
	uint32_t slow_count;
	struct ts_slow_call slowest[TS_SLOW_CALLS]; /* The slowest first. */
};

struct ts_timings {
	size_t count;
	/* By the function's number in the log. */
	struct ts_function_timings *functions;
	struct ts_latency *latencies;

	/** The buckets that hold a call, each a function and a bucket's number, and their counts.
	 */
	struct ts_pair_set buckets;
	struct ts_u64_vector bucket_counts;
	struct ts_timed_thread_vector threads;
	uint64_t ticks_per_second, first_ticks, last_ticks, record_count;
};

/** Fill @p timings and, in the same pass, @p stacks, whose claim covers both. */
ts_must_check struct ts_error *ts_timings_fill(struct ts_timings *timings,
					       struct ts_stack_table *stacks,
					       const struct ts_report *report);
void ts_timings_deinit(struct ts_timings *timings);
size_t ts_timings_bytes(const struct ts_timings *timings);

struct ts_latency_query {
	unsigned sort; /* As in struct ts_report. */
	bool descending;
	const char *search;
	size_t offset, limit;
	/* The function to be located: by its name, or if that is NULL, by its id. */
	int64_t located_id;
	const char *located_name;
};

/** The members `count` and `functions`: one page of those with a finished call. If the located one
 * is among them all, its `position` too. */
ts_must_check struct ts_error *ts_timings_write_table(const struct ts_timings *timings,
						      const struct ts_tree *tree,
						      const struct ts_latency_query *query,
						      struct ts_json *json);
/** The members `function`, `histogram` and `slowest`, of the function with that id. */
ts_must_check struct ts_error *ts_timings_write_function(const struct ts_timings *timings,
							 const struct ts_tree *tree, int32_t id,
							 struct ts_json *json);

#endif
