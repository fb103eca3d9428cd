/** @file
 * One run of the indexer that unwinds saved stacks, in its sandbox. Give it the trace, the
 * programs, then the stacks, and then finish it. */
#ifndef TS_UNWINDER_H
#define TS_UNWINDER_H

#include "daemon/index/unwinding.h"
#include "daemon/resolve/child.h"
#include "daemon/resolve/resolver.h"
#include "daemon/store/scratch.h"

struct ts_unwinder {
	struct ts_store *store;
	const char *space;
	struct ts_scratch *output;
	struct ts_ticket ticket;
	struct ts_child child;
	int pipe;
	struct ts_buffer requests;
	uint64_t count;
};

/** Wait for a turn, for @p count stacks. It opens @p output, which gets the frames and outlives the
 * run. Call ts_unwinder_deinit() even after an error. */
ts_must_check struct ts_error *ts_unwinder_init(struct ts_unwinder *unwinder,
						struct ts_resolver *resolver, const char *space,
						uint64_t count, struct ts_scratch *output);
void ts_unwinder_deinit(struct ts_unwinder *unwinder);

ts_must_check struct ts_error *ts_unwinder_add_program(struct ts_unwinder *unwinder,
						       uint32_t module, const struct ts_plan *plan);
/** The file that requests give offsets in. It comes first, since it may be open for writing, and a
 * child that a program has taken over could receive it in place of its output. */
ts_must_check struct ts_error *ts_unwinder_add_trace(struct ts_unwinder *unwinder, int fd);
ts_must_check struct ts_error *ts_unwinder_add_stack(struct ts_unwinder *unwinder,
						     const struct ts_unwind_request *request,
						     const struct ts_unwind_mapping *mappings,
						     const void *stack);
ts_must_check struct ts_error *ts_unwinder_finish(struct ts_unwinder *unwinder);

#endif
