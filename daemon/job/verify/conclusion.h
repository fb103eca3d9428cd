/** @file
 * What the evidence on one module comes to, whatever the kind of trace. */
#ifndef TS_CONCLUSION_H
#define TS_CONCLUSION_H

#include "daemon/job/trace_job.h"

struct ts_conclusion {
	struct ts_error *mismatch; /* From ts_mismatch(), or NULL. */
	bool is_verified;
	bool gives_names; /* Otherwise there is nothing to warn of. */
};

/** The format completes "the binary is not the build that was traced, since ...". */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *ts_mismatch(const char *format, ...)
	ts_printf(1, 2);

/** The index of the module's binary. NULL if it has none, or is excluded. */
const struct ts_index *ts_bound_index(const struct ts_job_trace *input, uint32_t module);

/** Add what the module's name says, and record the result in its binding. Takes the
 * mismatch over, and returns it with the module's name. */
ts_must_check struct ts_error *ts_conclude(const struct ts_trace_job *job,
					   const struct ts_job_trace *input, uint32_t module,
					   struct ts_conclusion conclusion);
/** The same, but a mismatch is only a warning, unless the job fails for a missing binary. */
ts_must_check struct ts_error *ts_conclude_or_warn(const struct ts_trace_job *job,
						   const struct ts_job_trace *input,
						   uint32_t module,
						   struct ts_conclusion conclusion);

/** As against a library. */
ts_must_check struct ts_error *ts_is_program(const struct ts_index *index, bool *ret);

#endif
