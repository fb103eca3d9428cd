/* A trace with names in place of its addresses, or a summary of its stacks. */
#include "daemon/compat/dialects.h"
#include "daemon/job/coverage.h"
#include "daemon/job/jobs.h"
#include "daemon/job/naming.h"
#include "daemon/job/reply_cache.h"
#include "daemon/trace/samples.h"

enum {
	MAX_TRACES = 2
};

struct symbolize {
	const struct ts_writer *writer;
	struct ts_report report;
	const char *value;
};

/* Only a comparison takes two, and it is not known to be one before the options are read. */
static const struct ts_trace_job_type type = { .name = "symbolize",
					       .max_traces = 1,
					       .takes = TS_FORM_STACKS | TS_FORM_LOG };
static const struct ts_trace_job_type comparison = { .name = "compare",
						     .max_traces = MAX_TRACES,
						     .takes = TS_FORM_STACKS };

/* A call is of a function, whatever was inlined at its start. A sampled place may be in either. */
static struct ts_resolution read_resolution(struct ts_options *options,
					    const struct ts_writer *writer, bool is_of_calls)
{
	struct ts_resolution resolution = { .inlines = ts_options_bool(options, "inlines",
								       !is_of_calls) };
	/* Another tool chooses what to show of it. */
	bool is_for_tool = writer->media_type == TS_MEDIA_BYTES;
	resolution.lines = ts_options_bool(options, "lines", !writer->merges || is_for_tool);
	if (!ts_options_bool(options, "demangle", true))
		resolution.flags = TS_LOOKUP_NO_DEMANGLED;
	else if (writer->media_type != TS_MEDIA_JSON && !is_for_tool)
		resolution.flags = TS_LOOKUP_NO_LINKAGE;
	return resolution;
}

/* A baseline is weighed by the value of the second trace, if it has one of that name. */
static struct ts_error *name_baseline(struct ts_trace_job *job, const struct symbolize *symbolize,
				      struct ts_resolution resolution, struct ts_report *report,
				      struct ts_named_trace *ret)
{
	const struct ts_job_trace *input = job->traces.data;
	const char *name = ts_vector_last(&job->traces)->trace->values[report->value].name;
	struct ts_error *err = ts_trace_find_value(input->trace, name, &resolution.value);
	if (err && !symbolize->value) {
		ts_error_destroy(ts_steal(err));
		resolution.value = ts_measure_of(input->trace, input->trace->main_value);
	}
	report->baseline = ret;
	report->baseline_value = resolution.value;
	if (err)
		return ts_error_prefix(err, "the baseline");
	struct ts_warnings *warnings = &job->reply->warnings, earlier = *warnings;
	*warnings = (struct ts_warnings){ 0 };
	err = ts_name_trace(job, input, TS_FORM_STACKS, resolution, ret);
	ts_warnings_merge(&earlier, "the baseline", warnings);
	ts_warnings_deinit(warnings);
	*warnings = earlier;
	return ts_error_prefix(err, "the baseline");
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	const struct symbolize *symbolize = context;
	const struct ts_job_trace *input = ts_vector_last(&job->traces);
	const struct ts_writer *writer = symbolize->writer;
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 }, baseline = { 0 };
	struct ts_report report = symbolize->report;
	struct ts_error *err = ts_match_writer(&writer, input->trace);
	if (!err && !writer->merges && (symbolize->value || report.top))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "value and top do not apply to the format %s of this trace; "
				       "choose the format top",
				       writer->format);
	/* Unless it is told otherwise, a writer of calls counts them. */
	if (!err && (symbolize->value || writer->takes != TS_FORM_CALLS))
		err = ts_trace_find_value(input->trace, symbolize->value, &report.value);
	if (!err && writer->compares && !symbolize->value)
		report.value = ts_measure_of(input->trace, report.value);
	struct ts_resolution resolution = read_resolution(
		&job->request->options, writer, ts_trace_yields(input->trace, TS_FORM_CALLS));
	resolution.value = writer->takes_every_value ? TS_EVERY_VALUE : report.value;
	if (!err && writer->compares)
		err = name_baseline(job, symbolize, resolution, &report, &baseline);
	if (err || (err = ts_name_trace(job, input, writer->takes, resolution, &named)))
		return err;
	if (report.has_limit &&
	    (err = ts_check_names_for_verdict(job->traces.data, &baseline.sites, input)))
		return ts_error_prefix(err, "the baseline");
	if (report.has_limit &&
	    (err = ts_check_names_for_verdict(input, &named.sites, job->traces.data)))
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
	symbolize.value = ts_options_string(options, "value", NULL);
	ts_sample_choice_read(&job->samples, options);
	if (symbolize.writer->compares) {
		job->type = &comparison;
		ts_options_id(options, "baseline_build_id", &job->first_build_id);
	}
	/* For now only to check them, since their defaults depend on the trace. */
	read_resolution(options, symbolize.writer, false);
	struct ts_error *err = ts_trace_job_open(job);
	if (!err && job->traces.size < job->type->max_traces)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "the format %s takes two traces; give the baseline first",
				       symbolize.writer->format);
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
