/* A part of a log with names, as the page shows it. */
#include "daemon/job/jobs.h"
#include "daemon/job/naming.h"
#include "daemon/report/log/excerpt.h"

enum {
	DEFAULT_LINES = 2000,
	MAX_LINES = 10000
};

static const struct ts_trace_job_type type = { .name = "excerpt",
					       .max_traces = 1,
					       .takes = TS_FORM_LOG };

struct ts_error *ts_excerpt_log(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_trace_job_deinit) struct ts_trace_job job;
	struct ts_error *err = ts_trace_job_init(&job, &type, request, reply);
	if (err)
		return err;
	struct ts_options *options = &request->options;
	int64_t first_line = ts_options_integer(options, "first_line", 0, 1, INT64_MAX);
	int64_t limit = ts_options_integer(options, "limit", DEFAULT_LINES, 1, MAX_LINES);
	struct ts_resolution resolution = { .inlines = true, .lines = true };
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace log = { 0 };
	if ((err = ts_trace_job_open(&job)) ||
	    (err = ts_name_trace(&job, job.traces.data, TS_FORM_LOG, resolution, &log)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_job_trace_write_modules(job.traces.data, &json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
	err = ts_write_log_excerpt(&log, first_line, limit, &json, &reply->out);
	return err ? err : ts_reply_end_json(reply, &json);
}
