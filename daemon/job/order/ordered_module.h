/** @file
 * Chooses the one module that an orderfile is for, since a linker makes one file at a time. It is
 * the module that the request names; else the only one that has a binary; else the one whose
 * functions are most like the target's. */
#ifndef TS_ORDERED_MODULE_H
#define TS_ORDERED_MODULE_H

#include "daemon/job/trace_job.h"
#include "daemon/report/order/functions.h"

/** Borrowed from the job. */
struct ts_ordered_module {
	const char *name;
	const struct ts_module *module;
};

/** Choose, and mark the other modules of the job's traces as excluded. In each trace, those that
 * are left have the same binary. @p wanted is a module's name or base name, or its binary's id.
 * It and @p target may be NULL. */
ts_must_check struct ts_error *ts_choose_ordered_module(struct ts_trace_job *job,
							const char *wanted,
							const struct ts_functions *target,
							struct ts_ordered_module *ret);

static inline bool ts_same_binary(const struct ts_binary *a, const struct ts_binary *b)
{
	return a->index && b->index && strcmp(a->plan->key.text, b->plan->key.text) == 0;
}

#endif
