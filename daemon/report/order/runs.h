/** @file
 * What each trace ran, as functions of the build that is to be linked: the target. That need not be
 * the traced build, so functions are matched by their key. One of the source may have become
 * several clones in the target, or none if it was inlined everywhere. */
#ifndef TS_ORDER_RUNS_H
#define TS_ORDER_RUNS_H

#include "daemon/report/order/functions.h"

enum {
	/** Over all runs, each of which counts a function once. */
	TS_MAX_RUN_FUNCTIONS = 50000000
};

TS_DEFINE_VECTOR(ts_run_vector, struct ts_u32_vector)

/** A zeroed one with a `target` is empty. */
struct ts_runs {
	const struct ts_functions *target;
	struct ts_run_vector all; /* Each in order of first use, without repeats. */
	size_t function_count;
	/** The names of the traced functions that are in the target, and of those that are not. */
	struct ts_string_set matched, unmatched;
};

void ts_runs_deinit(struct ts_runs *runs);

/** How a trace came to know of its functions. */
enum ts_run_source {
	TS_RUN_OF_HOOKS, /* They name the source's functions, inlined or not, and miss some code. */
	TS_RUN_OF_BREAKPOINTS,
	TS_RUN_OF_SAMPLES,
};

/** Add the run of a trace that used the functions @p used of the build @p traced. */
ts_must_check struct ts_error *ts_runs_add(struct ts_runs *runs, const struct ts_functions *traced,
					   const struct ts_u32_vector *used,
					   enum ts_run_source source);

/** The one of the target's functions that stands best for @p function, or TS_NOT_FOUND. It is in
 * every run that used @p function. */
uint32_t ts_find_counterpart(const struct ts_functions *traced, uint32_t function,
			     const struct ts_functions *target);

/** How many of the functions of @p target come from nothing that @p traced has. */
size_t ts_count_new_functions(const struct ts_functions *traced, const struct ts_functions *target);

/** For each of the target's functions, the number of runs that hold it. The caller frees it. NULL:
 * out of memory. */
uint32_t *ts_runs_count_uses(const struct ts_runs *runs);

#endif
