/** @file
 * Finds the slowest calls, their stacks, and where their time went beside a typical call's. */
#ifndef TS_TIMED_SLOW_CALLS_H
#define TS_TIMED_SLOW_CALLS_H

#include "common/hash.h"
#include "daemon/report/report.h"

enum {
	TS_MAX_CALL_PARTS = 20
};

/** The self time of one function within a call, and within the typical call. */
struct ts_call_part {
	uint32_t function;
	uint64_t calls, self_ticks;
	uint64_t typical_calls, typical_self_ticks;
};
TS_DEFINE_VECTOR(ts_call_part_vector, struct ts_call_part)

struct ts_slow_call {
	uint64_t ticks, self_ticks, entered;
	uint64_t ordinal;
	uint32_t thread, function;
	uint32_t link; /* The innermost of its stack. */
	/** The greatest excess over the typical call comes first. */
	struct ts_call_part_vector parts;
};
TS_DEFINE_VECTOR(ts_slow_call_vector, struct ts_slow_call)

/** A frame of one or more stacks. */
struct ts_stack_link {
	uint64_t argument;
	uint32_t function;
	uint32_t caller; /* TS_NOT_FOUND for the outermost. */
	bool has_argument;
};
TS_DEFINE_VECTOR(ts_stack_link_vector, struct ts_stack_link)

/** A zeroed one is empty. */
struct ts_slow_calls {
	struct ts_slow_call_vector calls; /* The slowest first. */
	/** By function, for those of `calls`: its median call, without a link or parts. */
	struct ts_slow_call *typical;
	struct ts_stack_link_vector links;
};

/** Deinitialize @p ret whatever the outcome. */
ts_must_check struct ts_error *ts_find_slow_calls(const struct ts_report *report,
						  struct ts_slow_calls *ret);
void ts_slow_calls_deinit(struct ts_slow_calls *found);

#endif
