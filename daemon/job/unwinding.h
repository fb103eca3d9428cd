/** @file
 * Turns the saved stacks of a trace (daemon/trace/saved_stacks.h) into frames. */
#ifndef TS_JOB_UNWINDING_H
#define TS_JOB_UNWINDING_H

#include "daemon/job/trace_job.h"

/** Unwind with the programs that are bound, and warn of what cuts many stacks short. It does
 * nothing for a trace that has none, or has been unwound. */
ts_must_check struct ts_error *ts_unwind_trace(struct ts_trace_job *job,
					       const struct ts_job_trace *input);

#endif
