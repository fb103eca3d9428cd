/** @file
 * The user's options, as a cut of timed calls. */
#ifndef TS_JOB_CUT_H
#define TS_JOB_CUT_H

#include "common/warnings.h"
#include "daemon/job/options.h"
#include "daemon/report/patterns.h"
#include "daemon/report/timed/source.h"

struct ts_thread_choice {
	const char *text;
	uint64_t pid, tid;
	bool has_pid;
};
TS_DEFINE_VECTOR(ts_thread_choice_vector, struct ts_thread_choice)

/** The options that every format takes. Times are in nanoseconds, and negative if not given. */
struct ts_cut_options {
	struct ts_thread_choice_vector threads;
	struct ts_patterns *functions;
	int64_t from, to, min_duration, slower_than;
	uint64_t ticks_per_second; /* 0: the log's. */
};

/** Faults are left for ts_options_finish(). */
void ts_cut_options_init(struct ts_cut_options *cut, struct ts_options *options);
void ts_cut_options_deinit(struct ts_cut_options *cut);

/** Set the rate and the cut of @p source, whose owner frees the cut's lists. */
ts_must_check struct ts_error *ts_apply_cut(const struct ts_cut_options *options,
					    struct ts_timed_source *source,
					    struct ts_warnings *warnings);

#endif
