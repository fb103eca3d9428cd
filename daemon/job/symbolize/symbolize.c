/* A trace with names in place of its addresses. */
#include "daemon/compat/dialects.h"
#include "daemon/job/jobs.h"
#include "daemon/job/naming.h"
#include "daemon/job/reply_cache.h"

struct symbolize {
	const struct ts_writer *writer;
	struct ts_report report;
	const char *value;
};

static const struct ts_trace_job_type type = { .name = "symbolize",
					       .max_traces = 1,
					       .takes = TS_FORM_STACKS | TS_FORM_LOG };

/* A call is of a function, whatever was inlined at its start. A sampled place may be in either. */
static struct ts_resolution read_resolution(struct ts_options *options,
					    const struct ts_writer *writer, bool is_of_calls)
{
	struct ts_resolution resolution = { .inlines = ts_options_bool(options, "inlines",
								       !is_of_calls) };
	resolution.lines = ts_options_bool(options, "lines", !writer->merges);
	if (!ts_options_bool(options, "demangle", true))
		resolution.flags = TS_LOOKUP_NO_DEMANGLED;
	else if (writer->media_type != TS_MEDIA_JSON)
		resolution.flags = TS_LOOKUP_NO_LINKAGE;
	return resolution;
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	const struct symbolize *symbolize = context;
	const struct ts_job_trace *input = job->traces.data;
	const struct ts_writer *writer = symbolize->writer;
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 };
	struct ts_report report = symbolize->report;
	struct ts_error *err = ts_match_writer(&writer, input->trace);
	/* Unless it is told otherwise, a writer of calls counts them. */
	if (!err && (symbolize->value || writer->takes != TS_FORM_CALLS))
		err = ts_trace_find_value(input->trace, symbolize->value, &report.value);
	struct ts_resolution resolution = read_resolution(
		&job->request->options, writer, ts_trace_yields(input->trace, TS_FORM_CALLS));
	if (err || (err = ts_name_trace(job, input, writer->takes, resolution, &named)))
		return err;
	report.input = &named;
	report.lines = resolution.lines;
	return ts_trace_job_write(job, writer, &report);
}

static struct ts_error *run(struct ts_trace_job *job, const char *only_format)
{
	struct ts_options *options = &job->request->options;
	struct symbolize symbolize = { .report.depth = ts_read_exclusions(job) };
	symbolize.writer = ts_read_format("symbolize", options, &symbolize.report);
	if (only_format)
		symbolize.writer = ts_find_writer("symbolize", only_format);
	if (symbolize.writer->merges)
		symbolize.value = ts_options_string(options, "value", NULL);
	/* For now only to check them, since their defaults depend on the trace. */
	read_resolution(options, symbolize.writer, false);
	struct ts_error *err = ts_trace_job_open(job);
	if (err || !ts_trace_yields(job->traces.data->trace, TS_FORM_LOG))
		return err ? err : ts_reply_from_cache(job, NULL, produce, &symbolize);
	if (symbolize.report.depth || job->exclude_symbols)
		ts_warn(&job->reply->warnings, "depth and exclude_symbol do not apply to a log");
	/* A log is not cached: nearly all of its reply is its own text. */
	return produce(job, &symbolize);
}

struct ts_error *ts_symbolize(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_trace_job_deinit) struct ts_trace_job job;
	struct ts_error *err = ts_trace_job_init(&job, &type, request, reply);
	if (err)
		return err;
	ts_dialect_job *run_as_script = ts_read_dialect(&job);
	return run_as_script ? run_as_script(&job) : run(&job, NULL);
}

struct ts_error *ts_symbolize_piece(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_trace_job_deinit) struct ts_trace_job job;
	struct ts_error *err = ts_trace_job_init(&job, &type, request, reply);
	job.kind = "piece";
	return err ? err : run(&job, "text");
}
