/** @file
 * The stored trace that a tree is compared with. It is a job of its own, since another build has
 * other binaries under the same names. A zeroed one is absent. */
#ifndef TS_TREE_BASELINE_H
#define TS_TREE_BASELINE_H

#include "daemon/job/naming.h"
#include "daemon/report/tree/tree.h"

struct ts_baseline {
	struct ts_trace_job job;
	struct ts_reply findings; /* Only its warnings and misses are used. */
	struct ts_named_trace named;
	struct ts_report report;
};

/** Ask for the options `baseline` and `baseline_module`. The others are those of @p current. */
ts_must_check struct ts_error *ts_baseline_init(struct ts_baseline *baseline,
						const struct ts_trace_job *current);
void ts_baseline_deinit(struct ts_baseline *baseline);

/** NULL if there is none. */
static inline const char *ts_baseline_id(const struct ts_baseline *baseline)
{
	return baseline->job.trace_ids.size ? baseline->job.trace_ids.data[0] : NULL;
}

/** Add its stacks to the empty @p tree, by its value of the name @p value if it has one. */
ts_must_check struct ts_error *ts_baseline_fill(struct ts_baseline *baseline, const char *value,
						struct ts_resolution resolution,
						struct ts_tree *tree);

/** After that: the members `baseline` and `sample_weight`. */
ts_must_check struct ts_error *ts_baseline_describe(const struct ts_baseline *baseline,
						    const struct ts_report *current,
						    struct ts_json *json);

#endif
