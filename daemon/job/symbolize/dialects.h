/** @file
 * The steps of the symbolize job that answer as ftrace.py and symbolize.py do. */
#ifndef TS_DIALECTS_H
#define TS_DIALECTS_H

#include "daemon/job/trace_job.h"
#include "daemon/report/calls.h"

/** Refuse, through @p options, the patterns that Python would read in another way. */
void ts_ftrace_py_check_patterns(struct ts_options *options);
/** Reply with the script's header and @p calls. */
ts_must_check struct ts_error *ts_ftrace_py_reply(struct ts_trace_job *job,
						  const struct ts_calls *calls);

/** Read the script's own option, and run the whole of the initialized @p job. */
ts_must_check struct ts_error *ts_symbolize_py_run(struct ts_trace_job *job);

#endif
