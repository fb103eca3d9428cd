/* Conversions and statistics of timed calls. */
#include "common/module_match.h"
#include "daemon/job/binding.h"
#include "daemon/job/jobs.h"
#include "daemon/job/naming.h"
#include "daemon/job/reply_cache.h"
#include "daemon/job/xray/cut.h"

enum {
	MAX_LOGS = 2
};

struct xray {
	struct ts_trace_job job;
	const struct ts_writer *writer;
	struct ts_report report;
	struct ts_cut_options cut;
	struct ts_resolution resolution;
	struct ts_xray_map maps[MAX_LOGS];
	size_t map_count, log_count;
	struct ts_named_trace logs[MAX_LOGS];
};

static void xray_deinit(struct xray *xray)
{
	for (size_t i = 0; i < MAX_LOGS; i++) {
		ts_named_trace_deinit(&xray->logs[i]);
		ts_xray_map_deinit(&xray->maps[i]);
	}
	ts_cut_options_deinit(&xray->cut);
	ts_trace_job_deinit(&xray->job);
}

static void read_options(struct xray *xray, struct ts_options *options)
{
	xray->writer = ts_read_format("xray", options, &xray->report);
	xray->log_count = 1 + xray->writer->compares;
	if (xray->writer->compares)
		ts_options_id(options, "baseline_build_id", &xray->job.first_build_id);
	ts_cut_options_init(&xray->cut, options);
	if (!ts_options_bool(options, "demangle", true))
		xray->resolution.flags = TS_LOOKUP_NO_DEMANGLED;
}

static struct ts_error *read_maps(struct xray *xray)
{
	struct ts_trace_job *job = &xray->job;
	bool has_binary = *job->build_id.text;
	ts_vector_for_each (option, &job->module_options)
		has_binary |= !ts_is_numbered_library(*option);
	ts_vector_for_each (part, &job->request->parts) {
		has_binary |= ts_is_binary_part(part);
		if (!ts_is_own_part(job, part))
			continue;
		if (xray->map_count >= xray->log_count)
			return ts_error_format(
				TS_ERROR_BAD_REQUEST,
				"the request has too many maps; send one for each log");
		struct ts_error *err =
			ts_xray_map_read(&xray->maps[xray->map_count++], part->spool->fd);
		if (err)
			return ts_error_prefix(err, "%s",
					       *part->file_name ? part->file_name : "the map");
	}
	if (xray->map_count && !has_binary)
		return ts_patterns_add(&job->exclude_modules, "map", TS_XRAY_MODULE);
	return NULL;
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	struct xray *xray = context;
	for (size_t i = 0; i < job->traces.size; i++) {
		const struct ts_job_trace *input = &job->traces.data[i];
		struct ts_named_trace *log = &xray->logs[i];
		/* A single map serves both logs. */
		if (xray->map_count)
			input->bindings->module.addressing.map = &xray->maps[i % xray->map_count];
		struct ts_error *err;
		if ((err = ts_name_trace(job, input, TS_FORM_TIMED, xray->resolution, log)) ||
		    (err = ts_apply_cut(&xray->cut, &log->timed, &job->reply->warnings)))
			return job->traces.size > 1 ? ts_error_prefix(err, "log %zu", i + 1) : err;
		/* Ids and addresses are other functions in another build. */
		if (xray->report.has_limit && ts_reply_unresolved(job->reply))
			return ts_error_format(
				TS_ERROR_UNBOUND,
				"log %zu has functions without names, which fail_above "
				"cannot match; give the build that ran, with its symbols",
				i + 1);
		xray->report.input = log;
		xray->report.value = input->trace->main_value;
	}
	xray->report.baseline = &xray->logs[0];
	return ts_trace_job_write(job, xray->writer, &xray->report);
}

struct ts_error *ts_xray(struct ts_request *request, struct ts_reply *reply)
{
	static const struct ts_trace_job_type type = {
		.name = "xray",
		.max_traces = MAX_LOGS,
		.takes = TS_FORM_TIMED,
		.fails_on_missing = true,
		.needs_no_lines = true,
		.own_part = "map",
	};
	ts_cleanup(xray_deinit) struct xray xray = { 0 };
	struct ts_error *err = ts_trace_job_init(&xray.job, &type, request, reply);
	if (err)
		return err;
	if (!xray.job.kind)
		xray.job.kind = "xray";
	read_options(&xray, &request->options);
	if ((err = read_maps(&xray)) || (err = ts_trace_job_open(&xray.job)))
		return err;
	if (xray.job.traces.size != xray.log_count)
		return ts_error_format(
			TS_ERROR_BAD_REQUEST, "the format %s takes %s; the request has %zu",
			xray.writer->format, xray.writer->compares ? "two logs" : "one log",
			xray.job.traces.size);
	return ts_reply_from_cache(&xray.job, NULL, produce, &xray);
}
