/* A trace with names in place of its addresses. */
#include "daemon/job/jobs.h"
#include "daemon/job/reply_cache.h"
#include "daemon/job/symbolize/dialects.h"
#include "daemon/job/symbolize/log_answers.h"
#include "daemon/job/trace_modules.h"
#include "daemon/report/calls.h"

enum format {
	FORMAT_JSON,
	FORMAT_TEXT,
	FORMAT_FOLDED
};

enum dialect {
	DIALECT_FTRACE_PY,
	DIALECT_SYMBOLIZE_PY,
	DIALECT_NONE
};

struct symbolize {
	enum dialect dialect;
	enum format format;
	struct ts_resolution resolution;
	struct ts_patterns *exclude_symbols;
	int64_t depth;
	bool lines;
	bool inlines_in_logs; /* The option `inlines`, which has another default there. */
	bool is_piece;
};

static enum dialect read_dialect(struct ts_trace_job *job)
{
	static const char *const scripts[] = { "ftrace.py", "symbolize.py", NULL };
	struct ts_options *options = &job->request->options;
	enum dialect dialect = ts_options_choice(options, "dialect", scripts, DIALECT_NONE);
	if (dialect == DIALECT_NONE)
		return dialect;
	if (job->kind && strcmp(job->kind, scripts[dialect]) != 0)
		ts_options_fail(
			options,
			ts_error_format(TS_ERROR_BAD_OPTION,
					"a dialect reads one kind of trace; leave kind out"));
	job->kind = scripts[dialect];
	return dialect;
}

static void read_options(struct ts_trace_job *job, struct symbolize *symbolize)
{
	static const char *const formats[] = { "json", "text", "folded", NULL };
	struct ts_options *options = &job->request->options;
	symbolize->depth = ts_options_integer(options, "depth", 0, INT64_MIN, INT64_MAX);
	ts_read_patterns(options, "exclude_symbol", &symbolize->exclude_symbols);
	ts_read_patterns(options, "exclude_module", &job->exclude_modules);
	if (symbolize->dialect == DIALECT_FTRACE_PY) {
		ts_ftrace_py_check_patterns(options);
		symbolize->format = FORMAT_TEXT;
		symbolize->lines = true;
		symbolize->resolution.flags = TS_LOOKUP_NO_LINKAGE;
		return;
	}
	symbolize->format = ts_options_choice(options, "format", formats, FORMAT_JSON);
	if (symbolize->is_piece)
		symbolize->format = FORMAT_TEXT;
	symbolize->inlines_in_logs = ts_options_bool(options, "inlines", true);
	symbolize->resolution.inlines = ts_options_bool(options, "inlines", false);
	symbolize->lines = ts_options_bool(options, "lines", symbolize->format != FORMAT_FOLDED);
	if (!ts_options_bool(options, "demangle", true))
		symbolize->resolution.flags = TS_LOOKUP_NO_DEMANGLED;
	else if (symbolize->format != FORMAT_JSON)
		symbolize->resolution.flags = TS_LOOKUP_NO_LINKAGE;
}

static struct ts_error *mark_excluded(const struct symbolize *symbolize,
				      const struct ts_job_trace *input,
				      const struct ts_sites *sites, bool *excluded)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < sites->all.size && !err; i++) {
		const struct ts_site *site = &sites->all.data[i];
		if (!(excluded[i] = input->bindings[site->module].excluded))
			err = ts_site_matches(sites, site, symbolize->exclude_symbols,
					      &excluded[i]);
	}
	return err;
}

static struct ts_json begin_json(struct ts_reply *reply, const struct ts_job_trace *input)
{
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "kind", input->trace->format->kind);
	ts_job_trace_write_modules(input, &json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
	return json;
}

static struct ts_error *write_json(struct ts_reply *reply, const struct ts_job_trace *input,
				   const struct ts_calls *calls)
{
	struct ts_json json = begin_json(reply, input);
	struct ts_error *err = ts_calls_write_json(calls, &json, &reply->out);
	return err ? err : ts_reply_end_json(reply, &json);
}

static struct ts_error *write_log(struct ts_trace_job *job, const struct symbolize *symbolize)
{
	struct ts_reply *reply = job->reply;
	ts_cleanup(ts_log_answers_deinit) struct ts_log_answers answers = {
		.input = job->traces.data,
		.resolution = { .flags = symbolize->resolution.flags,
				.inlines = symbolize->inlines_in_logs },
		.lines = symbolize->lines,
	};
	if (symbolize->depth || symbolize->exclude_symbols)
		ts_warn(&reply->warnings, "depth and exclude_symbol do not apply to a log");
	struct ts_log_report report;
	struct ts_error *err = ts_log_answers_prepare(&answers, job, &report);
	if (err)
		return err;
	if (symbolize->format == FORMAT_JSON) {
		struct ts_json json = begin_json(reply, answers.input);
		err = ts_log_write_json(&report, &json, &reply->out);
		return err ? err : ts_reply_end_json(reply, &json);
	}
	reply->head.media_type = TS_MEDIA_TEXT;
	if (symbolize->format == FORMAT_FOLDED)
		return ts_log_write_folded(&report, &reply->out);
	struct ts_log_progress progress;
	if ((err = ts_log_write_text(&report, &reply->out, &progress)) || !symbolize->is_piece)
		return err;
	ts_buffer_char(&reply->out.buffer, '\n');
	progress.mismatches = answers.mismatches;
	ts_log_write_context(report.log, progress, &reply->out.buffer);
	return ts_buffer_check(&reply->out.buffer);
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	const struct symbolize *symbolize = context;
	const struct ts_job_trace *input = &job->traces.data[0];
	ts_cleanup(ts_sites_deinit) struct ts_sites sites = { 0 };
	struct ts_error *err = ts_trace_job_resolve(job, input, symbolize->resolution, &sites);
	if (err)
		return err;
	ts_cleanup_free bool *excluded = calloc(sites.all.size + 1, sizeof(*excluded));
	if ((err = excluded ? mark_excluded(symbolize, input, &sites, excluded) : &ts_enomem))
		return err;

	struct ts_calls calls = { input->trace, &sites, excluded, symbolize->depth,
				  symbolize->lines };
	if (symbolize->format == FORMAT_JSON) {
		for (size_t i = 0; !symbolize->lines && i < sites.frames.size; i++)
			sites.frames.data[i].file.size = 0;
		return write_json(job->reply, input, &calls);
	}
	job->reply->head.media_type = TS_MEDIA_TEXT;
	if (symbolize->dialect == DIALECT_FTRACE_PY)
		return ts_ftrace_py_reply(job, &calls);
	if (symbolize->format == FORMAT_FOLDED)
		return ts_calls_write_folded(&calls, &job->reply->out);
	return ts_calls_write_text(&calls, &job->reply->out);
}

static struct ts_error *run(struct ts_request *request, struct ts_reply *reply, bool is_piece)
{
	static const struct ts_trace_job_type type = { .name = "symbolize",
						       .max_traces = 1,
						       .takes_logs = true };
	ts_cleanup(ts_trace_job_deinit) struct ts_trace_job job;
	struct ts_error *err = ts_trace_job_init(&job, &type, request, reply);
	if (err)
		return err;
	struct symbolize symbolize = { .dialect = is_piece ? DIALECT_NONE : read_dialect(&job),
				       .is_piece = is_piece };
	if (symbolize.dialect == DIALECT_SYMBOLIZE_PY)
		return ts_symbolize_py_run(&job);
	if (is_piece)
		job.kind = ts_format_name(&ts_log_piece_format);
	read_options(&job, &symbolize);
	/* A log is not cached: nearly all of its reply is its own text. */
	if (!(err = ts_trace_job_open(&job)))
		err = ts_trace_is_log(job.traces.data->trace)
			      ? write_log(&job, &symbolize)
			      : ts_reply_from_cache(&job, NULL, produce, &symbolize);
	ts_patterns_destroy(symbolize.exclude_symbols);
	return err;
}

struct ts_error *ts_symbolize(struct ts_request *request, struct ts_reply *reply)
{
	return run(request, reply, false);
}

struct ts_error *ts_symbolize_piece(struct ts_request *request, struct ts_reply *reply)
{
	return run(request, reply, true);
}
