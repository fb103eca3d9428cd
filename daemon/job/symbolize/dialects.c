#include "daemon/job/symbolize/dialects.h"

#include "daemon/job/reply_cache.h"
#include "daemon/report/scripts.h"

static const struct {
	const char *option, *title;
} pattern_lists[] = {
	{ "exclude_symbol", "excluded_symbols" },
	{ "exclude_module", "excluded_modules" },
};

/* To Python, `[[:alpha:]]` is a set of six characters and then a bracket. */
static bool has_posix_class(const char *pattern)
{
	for (const char *c = pattern; *c; c++) {
		if (c[0] == '\\' && c[1]) {
			c++;
		} else if (c[0] == '[' && c[1] == ':') {
			size_t size = strspn(c + 2, "^abcdefghijklmnopqrstuvwxyz");
			if (size && strncmp(c + 2 + size, ":]", 2) == 0)
				return true;
		}
	}
	return false;
}

void ts_ftrace_py_check_patterns(struct ts_options *options)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(pattern_lists); i++) {
		const char *option = pattern_lists[i].option, *pattern;
		for (size_t at = 0; (pattern = ts_options_next(options, option, &at));)
			if (has_posix_class(pattern))
				ts_options_fail(options,
						ts_error_format(TS_ERROR_BAD_PATTERN,
								"%s '%.200s' has a POSIX class, "
								"which Python does not know; list "
								"the characters, as in [a-z]",
								option, pattern));
	}
}

static void write_patterns(struct ts_options *options, struct ts_buffer *out)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(pattern_lists); i++) {
		const char *pattern;
		size_t at = 0, count = 0;
		while ((pattern = ts_options_next(options, pattern_lists[i].option, &at))) {
			if (count++)
				ts_buffer_string(out, ", ");
			else
				ts_buffer_format(out, "%s = [", pattern_lists[i].title);
			ts_write_python_string(out, ts_text_of(pattern));
		}
		if (count)
			ts_buffer_string(out, "]\n");
	}
}

struct ts_error *ts_ftrace_py_reply(struct ts_trace_job *job, const struct ts_calls *calls)
{
	const struct ts_site_vector *sites = &calls->sites->all;
	ts_cleanup_free bool *by_module = calloc(sites->size + 1, sizeof(*by_module));
	if (!by_module)
		return &ts_enomem;
	for (size_t i = 0; i < sites->size; i++)
		by_module[i] = job->traces.data[0].bindings[sites->data[i].module].excluded;
	struct ts_stream *out = &job->reply->out;
	write_patterns(&job->request->options, &out->buffer);
	struct ts_error *err = ts_ftrace_py_write_counts(calls, by_module, out);
	return err ? err : ts_calls_write_text(calls, out);
}

/* The script's output has no place for a reason, so one that holds for every call is an error. */
static struct ts_error *check_binary(const struct ts_binding *binding,
				     const struct ts_covering *symbols, bool needs_symbols)
{
	const struct ts_index_info *info = ts_index_info(binding->module.binary.index);
	if (!info->has_program && !binding->has_origin)
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"the log's mapping is not as large as the code of this debug "
			"file; give the program that was traced");
	if (info->is_stripped || !info->symbol_count || (needs_symbols && !symbols->extents.size))
		return ts_error_format(TS_ERROR_NO_SYMBOLS,
				       "the binary is stripped; give it as it was before strip, or "
				       "put its debug file beside it");
	return NULL;
}

static struct ts_error *produce_symbolize_py(struct ts_trace_job *job, void *context)
{
	const struct ts_job_trace *input = &job->traces.data[0];
	const struct ts_binary *binary = &input->bindings[0].module.binary;
	ts_cleanup(ts_sites_deinit) struct ts_sites sites = { 0 };
	ts_cleanup(ts_covering_deinit) struct ts_covering symbols = { 0 };
	const struct ts_symbolize_py script = { *(const enum ts_symbolize_py_type *)context,
						input->trace, &sites, &symbols };
	const struct ts_resolution resolution = {
		.flags = TS_LOOKUP_NO_DEMANGLED | TS_LOOKUP_DEFINED_NAME, .inlines = true
	};
	bool needs_symbols = script.type != TS_SYMBOLIZE_PY_LINES;
	struct ts_error *err;
	if ((needs_symbols && (err = ts_covering_load(&symbols, binary->index))) ||
	    (err = check_binary(&input->bindings[0], &symbols, needs_symbols)))
		return ts_error_prefix(err, "%s",
				       *binary->plan->named->name
					       ? binary->plan->named->name
					       : input->trace->modules.data[0].name);
	if ((err = ts_trace_job_resolve(job, input, resolution, &sites)))
		return err;
	job->reply->head.media_type = TS_MEDIA_TEXT;
	return ts_symbolize_py_write(&script, &job->reply->out);
}

struct ts_error *ts_symbolize_py_run(struct ts_trace_job *job)
{
	static const char *const types[] = { "symbolize", "lineize", "orderfile", NULL };
	enum ts_symbolize_py_type type = ts_options_choice(&job->request->options, "output_type",
							   types, TS_SYMBOLIZE_PY_NAMES);
	static const struct ts_trace_job_type by_symbols = { .name = "symbolize",
							     .max_traces = 1,
							     .needs_no_lines = true };
	if (type != TS_SYMBOLIZE_PY_LINES)
		job->type = &by_symbols;
	job->fails_on_missing = true;
	struct ts_error *err = ts_trace_job_open(job);
	return err ? err : ts_reply_from_cache(job, NULL, produce_symbolize_py, &type);
}
