/** @file
 * The modules of a trace, as a client needs to know them before a job. */
#ifndef TS_TRACE_MODULES_H
#define TS_TRACE_MODULES_H

#include "daemon/job/options.h"
#include "daemon/report/patterns.h"
#include "daemon/trace/trace.h"

/** Add each value of the option @p name to the patterns at @p ret. */
void ts_read_patterns(struct ts_options *options, const char *name, struct ts_patterns **ret);
/** The member `modules`. Those that match @p excluded, which may be NULL, say so. */
ts_must_check struct ts_error *ts_write_trace_modules(struct ts_json *json,
						      const struct ts_trace *trace,
						      struct ts_patterns *excluded,
						      const json_t *bindings);
/** What stored bindings have the module under, as a text in @p out. NULL: out of memory. */
const char *ts_binding_key(const struct ts_trace_module *module, struct ts_buffer *out);

/** The members `values`, the main one first, and of a profile `profile`. */
void ts_write_trace_values(struct ts_json *json, const struct ts_trace *trace);

#endif
