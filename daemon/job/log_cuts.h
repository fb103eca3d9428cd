/** @file
 * Tells glibc's backtraces apart where one follows another at once. They have no numbers, and may
 * have been cut short at either end. */
#ifndef TS_LOG_CUTS_H
#define TS_LOG_CUTS_H

#include "daemon/job/trace_job.h"
#include "daemon/job/verify/code.h"

struct ts_call_site {
	struct ts_code_function function, target; /* The target is zero for an indirect call. */
	bool is_call;
};
TS_DEFINE_VECTOR(ts_call_site_vector, struct ts_call_site)

/** Set `input` and the store of `code`, and zero the rest. */
struct ts_stack_cutter {
	const struct ts_job_trace *input;
	struct ts_code code;
	struct ts_answer answer;
	struct ts_pair_set numbers; /* Of `sites`, by module and address. */
	struct ts_call_site_vector sites;

	/* Of the stack so far: */
	uint64_t depth;
	uint32_t first_module, last_module;
	uint64_t first_address, first_bias;
	struct ts_code_function last_function;
	bool has_main, has_start, has_ended;
};

void ts_stack_cutter_deinit(struct ts_stack_cutter *cutter);

/** Call it for each frame in a stack. Sets @p begins_ret if the frame begins another. */
ts_must_check struct ts_error *ts_cut_stack(struct ts_stack_cutter *cutter,
					    const struct ts_log_frame *frame,
					    const struct ts_log_answer *answer, bool *begins_ret);

#endif
