/** @file
 * The symbolize job as ftrace.py and symbolize.py do it, byte for byte. See docs/migrating.md. */
#ifndef TS_DIALECTS_H
#define TS_DIALECTS_H

#include "daemon/job/trace_job.h"

/** Reads the script's options, and runs the whole of the initialized @p job. */
typedef struct ts_error *ts_dialect_job(struct ts_trace_job *job);

ts_dialect_job ts_run_ftrace_py, ts_run_symbolize_py;

/** Ask for the option `dialect`, which also chooses the job's reader. NULL if it is not given. */
static inline ts_dialect_job *ts_read_dialect(struct ts_trace_job *job)
{
	static const char *const scripts[] = { "ftrace.py", "symbolize.py", NULL };
	ts_dialect_job *const jobs[] = { ts_run_ftrace_py, ts_run_symbolize_py };
	struct ts_options *options = &job->request->options;
	size_t script = ts_options_choice(options, "dialect", scripts, TS_ARRAY_SIZE(jobs));
	if (!scripts[script])
		return NULL;
	if (job->kind && strcmp(job->kind, scripts[script]) != 0)
		ts_options_refuse(options, "a dialect reads one kind of trace; leave kind out");
	job->kind = scripts[script];
	return jobs[script];
}

#endif
