/* A trace with names in place of its addresses. */
#include "daemon/job/dialects.h"
#include "daemon/job/jobs.h"
#include "daemon/job/reply_cache.h"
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
};

static void read_patterns(struct ts_options *options, const char *name, struct ts_patterns **ret)
{
	size_t position = 0;
	for (const char *pattern; (pattern = ts_options_next(options, name, &position));)
		ts_options_fail(options, ts_patterns_add(ret, name, pattern));
}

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
	read_patterns(options, "exclude_symbol", &symbolize->exclude_symbols);
	read_patterns(options, "exclude_module", &job->exclude_modules);
	if (symbolize->dialect == DIALECT_FTRACE_PY) {
		ts_ftrace_py_check_patterns(options);
		symbolize->format = FORMAT_TEXT;
		symbolize->lines = true;
		symbolize->resolution.flags = TS_LOOKUP_NO_LINKAGE;
		return;
	}
	symbolize->format = ts_options_choice(options, "format", formats, FORMAT_JSON);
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

static struct ts_error *write_json(struct ts_reply *reply, const struct ts_job_trace *input,
				   const struct ts_calls *calls)
{
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "kind", input->trace->format->kind);
	ts_job_trace_write_modules(input, &json);
	ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, &json);
	struct ts_error *err = ts_calls_write_json(calls, &json, &reply->out);
	return err ? err : ts_reply_end_json(reply, &json);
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

struct ts_error *ts_symbolize(struct ts_request *request, struct ts_reply *reply)
{
	static const struct ts_trace_job_type type = { .name = "symbolize", .max_traces = 1 };
	ts_cleanup(ts_trace_job_deinit) struct ts_trace_job job;
	struct ts_error *err = ts_trace_job_init(&job, &type, request, reply);
	if (err)
		return err;
	struct symbolize symbolize = { .dialect = read_dialect(&job) };
	if (symbolize.dialect == DIALECT_SYMBOLIZE_PY)
		return ts_symbolize_py_run(&job);
	read_options(&job, &symbolize);
	if (!(err = ts_trace_job_open(&job)))
		err = ts_reply_from_cache(&job, NULL, produce, &symbolize);
	ts_patterns_destroy(symbolize.exclude_symbols);
	return err;
}
