/** @file
 * Answers the frames of a crash log from the binaries that its modules are bound to. */
#ifndef TS_LOG_ANSWERS_H
#define TS_LOG_ANSWERS_H

#include "daemon/job/log_symbols.h"
#include "daemon/report/log/log.h"

/** Set the first three members, and zero the rest. */
struct ts_log_answers {
	const struct ts_job_trace *input;
	struct ts_resolution resolution;
	bool lines;

	struct ts_answer answer;
	struct ts_frame variable;
	struct ts_log_symbols symbols;
	struct ts_log_mismatches mismatches; /* For the next piece. */
	struct ts_pair_set runtimes; /* Modules, with whether their sanitizer adjusts markup. */
	/* The readable form of each of the log's `names`: a NUL after each. */
	struct ts_buffer demangled;
	struct ts_u64_vector demangled_starts;
};

void ts_log_answers_deinit(struct ts_log_answers *answers);

/** Verify the binaries, count the log's distinct misses in the job's reply, and fill in @p ret,
 * which borrows
 * @p answers. */
ts_must_check struct ts_error *ts_log_answers_prepare(struct ts_log_answers *answers,
						      struct ts_trace_job *job,
						      struct ts_log_report *ret);

#endif
