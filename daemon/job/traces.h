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
/** Only its record. */
ts_must_check struct ts_error *ts_find_stored_trace(const struct ts_request *request,
						    const char *id, struct ts_file **ret);

#endif
