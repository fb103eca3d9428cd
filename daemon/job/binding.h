/** @file
 * Decides which binary answers for each module of a job's traces. A module's name is only compared
 * with what the same request brings: it never selects a stored binary, and is never opened. */
#ifndef TS_BINDING_H
#define TS_BINDING_H

#include "daemon/job/trace_job.h"

static inline bool ts_is_binary_part(const struct ts_part *part)
{
	return strcmp(part->field, "binary") == 0;
}

/** Store the binary in one of the request's parts as cache. */
ts_must_check struct ts_error *ts_store_part(const struct ts_request *request,
					     const struct ts_part *part, struct ts_file **ret);

/** Fill in the bindings of the job's traces, and open their binaries. */
ts_must_check struct ts_error *ts_bind_modules(struct ts_trace_job *job);

/* The same in steps, for a job that takes its traces one at a time. */

struct ts_binder;

/** Destroy @p ret whatever the outcome. */
ts_must_check struct ts_error *ts_binder_create(struct ts_trace_job *job, struct ts_binder **ret);
/** Accepts NULL. */
void ts_binder_destroy(struct ts_binder *binder);
TS_DEFINE_CLEANUP(struct ts_binder *, ts_binder_destroy)
/** @p choices, which may be NULL, has the `choice` among each module's rivals (module_match.h). */
ts_must_check struct ts_error *ts_binder_bind(struct ts_binder *binder, struct ts_job_trace *input,
					      const struct ts_u32_vector *choices);
void ts_binder_warn_of_unused(const struct ts_binder *binder);

/** Add where the binding's binary was looked for to @p sources, as ts_string_set_add() does. */
ts_must_check uint32_t ts_binding_remember(const struct ts_binding *binding,
					   struct ts_string_set *sources);
/** Open what such a @p source stands for now. */
void ts_binding_reopen(const struct ts_trace_job *job, struct ts_text source,
		       struct ts_module *module);

#endif
