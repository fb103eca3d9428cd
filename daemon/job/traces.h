/** @file
 * Opens the traces that a job is given. */
#ifndef TS_JOB_TRACES_H
#define TS_JOB_TRACES_H

#include "daemon/job/request.h"
#include "daemon/trace/trace.h"

/** A NULL @p kind is detected. Errors name the part's file. */
ts_must_check struct ts_error *ts_open_trace_part(const struct ts_part *part, const char *kind,
						  struct ts_trace **ret);
/** A NULL @p kind is the one that the trace was stored with. */
ts_must_check struct ts_error *ts_open_stored_trace(struct ts_request *request, const char *id,
						    const char *kind, struct ts_file **file_ret,
						    struct ts_trace **ret);
/** Only its record: the caller's own, else a published one, else one that a colleague shares. */
ts_must_check struct ts_error *ts_find_stored_trace(const struct ts_request *request,
						    const char *id, struct ts_file **ret);
/** Reply as GET /v1/traces/{id} does. */
ts_must_check struct ts_error *ts_describe_stored_trace(struct ts_request *request,
							struct ts_reply *reply, const char *id);

/** Add all that a reply takes from the record. Accepts NULL. */
void ts_hash_stored_trace(struct ts_hasher *hasher, const struct ts_file *trace);

/** Whether the caller has found @p trace only because somebody shares it. */
bool ts_is_colleagues(const struct ts_file *trace);
/** An error if so. */
ts_must_check struct ts_error *ts_refuse_colleague(const struct ts_file *trace);
/** Whoever may not also delete it can only add a title and bindings where there are none. */
bool ts_may_edit_trace(const struct ts_caller *caller, const struct ts_file *trace);
/** The members `title`, `link_id`, `shared` and `can`. */
void ts_write_trace_notes(struct ts_json *json, const struct ts_caller *caller,
			  const struct ts_file *trace);

#endif
