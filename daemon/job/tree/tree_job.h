/** @file
 * What the routes on trees have in common: from the request to the summary of its trace, which is
 * built once and then found in the cache. */
#ifndef TS_TREE_JOB_H
#define TS_TREE_JOB_H

#include "daemon/job/tree/baseline.h"
#include "daemon/job/tree/tree_cache.h"

struct ts_tree_job {
	struct ts_trace_job base;
	bool inlines, demangle, lines, per_thread;
	bool has_lines_option; /* Otherwise a profile has no lines, which would split functions. */
	const char *value;     /* NULL: the main one. */
	/* A route on nodes may set these before it opens the job. */
	bool inverted;
	struct ts_baseline baseline;

	struct ts_summary *summary; /* Once the job is open. */
	struct ts_json json;
};

/** The route then asks for its own options. Deinitialize @p job whatever the outcome. */
ts_must_check struct ts_error *ts_tree_job_init(struct ts_tree_job *job, struct ts_request *request,
						struct ts_reply *reply);
void ts_tree_job_deinit(struct ts_tree_job *job);

/** Finish the options, find or build the summary, and begin the reply with its description. */
ts_must_check struct ts_error *ts_tree_job_open(struct ts_tree_job *job);

#endif
