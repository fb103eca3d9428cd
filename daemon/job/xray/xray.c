/* Conversions and statistics of XRay logs. A new format is a row in `formats`. */
#include "daemon/job/binding.h"
#include "daemon/job/jobs.h"
#include "daemon/job/reply_cache.h"
#include "daemon/job/xray/xray_source.h"
#include "daemon/job/xray/xray_statistics.h"
#include "daemon/report/xray/convert.h"

enum {
	MAX_LOGS = 2
};

struct xray {
	struct ts_trace_job job;
	const struct format *format;
	struct ts_xray_options options;
	struct ts_xray_map maps[MAX_LOGS];
	size_t map_count;
	struct ts_xray_input inputs[MAX_LOGS];

	/* The options of single formats. */
	bool quote;
	struct ts_xray_statistics statistics;
};

struct format {
	const char *name;
	enum ts_media_type media_type; /* The writer may still change it. */
	size_t log_count;
	void (*read_options)(struct xray *xray, struct ts_options *options); /* May be NULL. */
	struct ts_error *(*write)(struct xray *xray, struct ts_reply *reply);
	const struct ts_xray_report *report; /* Of statistics. */
};

static void read_optrack_options(struct xray *xray, struct ts_options *options)
{
	xray->quote = ts_options_bool(options, "quote", false);
}

static struct ts_error *write_optrack(struct xray *xray, struct ts_reply *reply)
{
	const struct ts_request *request = xray->job.request;
	const struct ts_xray_source *source = &xray->inputs[0].source;
	ts_cleanup(ts_spool_destroyp) struct ts_spool *scratch = NULL;
	struct ts_error *err;
	if ((err = ts_spool_create_for(request->service->store, request->caller.space,
				       TS_SPOOL_CACHE, &scratch)) ||
	    (err = ts_spool_claim(scratch,
				  source->log->record_count * TS_OPTRACK_BYTES_PER_RECORD)))
		return ts_error_prefix(err, "sorting the log by thread");
	return ts_xray_write_optrack(source, xray->quote, scratch->fd, &reply->out);
}

static struct ts_error *write_trace_events(struct xray *xray, struct ts_reply *reply)
{
	const struct ts_xray_source *source = &xray->inputs[0].source;
	if (!source->ticks_per_second)
		ts_warn(&reply->warnings, "the log has no tick rate, so a tick is shown as a "
					  "nanosecond; give ticks_per_second");
	return ts_xray_write_trace_events(source, &reply->out);
}

static struct ts_error *write_yaml(struct xray *xray, struct ts_reply *reply)
{
	return ts_xray_write_yaml(&xray->inputs[0].source, &reply->out);
}

static struct ts_json begin_json(const struct xray *xray, struct ts_reply *reply)
{
	struct ts_json json = ts_reply_begin_json(reply);
	ts_job_trace_write_modules(ts_vector_last(&xray->job.traces), &json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
	return json;
}

static struct ts_error *write_json(struct xray *xray, struct ts_reply *reply)
{
	struct ts_json json = begin_json(xray, reply);
	struct ts_error *err = ts_xray_write_json(&xray->inputs[0].source, &json, &reply->out);
	return err ? err : ts_reply_end_json(reply, &json);
}

static struct ts_error *write_report(struct xray *xray, struct ts_reply *reply)
{
	const struct ts_xray_report *report = xray->format->report;
	xray->statistics.baseline = &xray->inputs[0].source;
	xray->statistics.source = &xray->inputs[xray->format->log_count - 1].source;
	if (report->write)
		return report->write(&xray->statistics, &reply->out);
	struct ts_json json = begin_json(xray, reply);
	struct ts_error *err = report->write_json(&xray->statistics, &json, &reply->out);
	return err ? err : ts_reply_end_json(reply, &json);
}

/* The first is the default. */
static const struct format formats[] = {
	{ "json", TS_MEDIA_JSON, 1, NULL, write_json, NULL },
	{ "optrack", TS_MEDIA_TAR, 1, read_optrack_options, write_optrack, NULL },
	{ "trace-event", TS_MEDIA_FOREIGN_JSON, 1, NULL, write_trace_events, NULL },
	{ "yaml", TS_MEDIA_YAML, 1, NULL, write_yaml, NULL },
	{ "account", TS_MEDIA_TEXT, 1, NULL, write_report, &ts_xray_account },
	{ "account-csv", TS_MEDIA_CSV, 1, NULL, write_report, &ts_xray_account_csv },
	{ "account-json", TS_MEDIA_JSON, 1, NULL, write_report, &ts_xray_account_json },
	{ "folded", TS_MEDIA_TEXT, 1, NULL, write_report, &ts_xray_folded },
	{ "slowest", TS_MEDIA_TEXT, 1, NULL, write_report, &ts_xray_slowest },
	{ "slowest-json", TS_MEDIA_JSON, 1, NULL, write_report, &ts_xray_slowest_json },
	{ "compare", TS_MEDIA_TEXT, 2, NULL, write_report, &ts_xray_compare },
	{ "compare-json", TS_MEDIA_JSON, 2, NULL, write_report, &ts_xray_compare_json },
};

static void xray_deinit(struct xray *xray)
{
	for (size_t i = 0; i < MAX_LOGS; i++) {
		ts_xray_input_deinit(&xray->inputs[i]);
		ts_xray_map_deinit(&xray->maps[i]);
	}
	ts_xray_options_deinit(&xray->options);
	ts_trace_job_deinit(&xray->job);
}

static void read_options(struct xray *xray, struct ts_options *options)
{
	const char *names[TS_ARRAY_SIZE(formats) + 1] = { 0 };
	for (size_t i = 0; i < TS_ARRAY_SIZE(formats); i++)
		names[i] = formats[i].name;
	xray->format = &formats[ts_options_choice(options, "format", names, 0)];
	ts_xray_options_init(&xray->options, options);
	if (xray->format->read_options)
		xray->format->read_options(xray, options);
	if (xray->format->report)
		xray->format->report->read_options(&xray->statistics, &xray->job);
}

static struct ts_error *read_maps(struct xray *xray)
{
	struct ts_trace_job *job = &xray->job;
	bool has_binary = *job->build_id.text || job->module_options.size;
	ts_vector_for_each (part, &job->request->parts) {
		has_binary |= ts_is_binary_part(part);
		if (!ts_is_own_part(job, part))
			continue;
		if (xray->map_count >= xray->format->log_count)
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

static struct ts_error *check_logs(const struct xray *xray)
{
	const struct ts_job_trace_vector *traces = &xray->job.traces;
	ts_vector_for_each (input, traces)
		if (!ts_xray_log_of(input->trace))
			return ts_error_format(TS_ERROR_BAD_TRACE,
					       "the trace is of the kind %s; give an XRay log",
					       input->trace->format->kind);
	if (traces->size == xray->format->log_count)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_REQUEST, "the format %s takes %s; the request has %zu",
			       xray->format->name,
			       xray->format->log_count == 1 ? "one log" : "two logs", traces->size);
}

/* A single map serves both logs. */
static struct ts_xray_names names_of(const struct xray *xray, size_t log)
{
	struct ts_xray_names names = {
		.binary = &xray->job.traces.data[log].bindings[0].module.binary
	};
	if (xray->map_count)
		names.map = &xray->maps[log < xray->map_count ? log : 0];
	return names;
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	struct xray *xray = context;
	for (size_t i = 0; i < job->traces.size; i++) {
		struct ts_error *err =
			ts_xray_input_init(&xray->inputs[i], job, &job->traces.data[i],
					   names_of(xray, i), &xray->options);
		if (err)
			return job->traces.size > 1 ? ts_error_prefix(err, "log %zu", i + 1) : err;
	}
	job->reply->head.media_type = xray->format->media_type;
	return xray->format->write(xray, job->reply);
}

struct ts_error *ts_xray(struct ts_request *request, struct ts_reply *reply)
{
	static const struct ts_trace_job_type type = {
		.name = "xray",
		.max_traces = MAX_LOGS,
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
	if ((err = read_maps(&xray)) || (err = ts_trace_job_open(&xray.job)) ||
	    (err = check_logs(&xray)))
		return err;
	return ts_reply_from_cache(&xray.job, NULL, produce, &xray);
}
