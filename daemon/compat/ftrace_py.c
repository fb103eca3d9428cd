/* ftrace.py: its patterns, its heading, and then the tree. */
#include <inttypes.h>

#include "daemon/compat/dialects.h"
#include "daemon/job/naming.h"
#include "daemon/job/reply_cache.h"
#include "daemon/trace/calltree.h"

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

static void check_patterns(struct ts_options *options)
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

static void write_escape(struct ts_buffer *out, unsigned char c)
{
	static const char named[] = "\t\n\r", letters[] = "tnr";
	const char *found = memchr(named, c, sizeof(named) - 1);
	if (found)
		ts_buffer_format(out, "\\%c", letters[found - named]);
	else
		ts_buffer_format(out, "\\x%02x", c);
}

/* As Python's repr() shows it. */
static void write_python_string(struct ts_buffer *out, struct ts_text text)
{
	bool has_only_single = text.size && memchr(text.data, '\'', text.size) &&
			       !memchr(text.data, '"', text.size);
	char quote = has_only_single ? '"' : '\'';
	ts_buffer_char(out, quote);
	for (size_t i = 0; i < text.size; i++) {
		char c = text.data[i];
		if (c == quote || c == '\\')
			ts_buffer_char(out, '\\');
		if ((unsigned char)c < ' ' || c == 0x7f)
			write_escape(out, c);
		else
			ts_buffer_char(out, c);
	}
	ts_buffer_char(out, quote);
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
			write_python_string(out, ts_text_of(pattern));
		}
		if (count)
			ts_buffer_string(out, "]\n");
	}
}

/* What the heading counts. An address is unique as it is written. */
struct heading {
	struct ts_string_set spellings; /* A module's number and an address. */
	struct ts_buffer spelling;
	uint64_t *unique;      /* By module. */
	uint32_t *root_depths; /* By thread: of its latest root, or 0. */
	uint64_t roots, first_bare_line;
};

static void heading_deinit(struct heading *heading)
{
	ts_string_set_deinit(&heading->spellings);
	ts_buffer_deinit(&heading->spelling);
	free(heading->unique);
	free(heading->root_depths);
}

static struct ts_error *count_call(struct heading *heading, const struct ts_job_trace *input,
				   const struct ts_event *call, struct ts_text address)
{
	uint32_t *root_depth = &heading->root_depths[call->thread];
	if (!*root_depth || call->depth <= *root_depth) {
		*root_depth = call->depth;
		heading->roots += !input->bindings[call->module].excluded;
	}
	struct ts_buffer *key = &heading->spelling;
	key->size = 0;
	ts_buffer_append(key, &call->module, sizeof(call->module));
	ts_buffer_text(key, address);
	size_t known = ts_string_set_size(&heading->spellings);
	uint32_t number = ts_string_set_add(&heading->spellings, ts_buffer_view(key));
	if (key->failed || number == TS_NOT_FOUND)
		return &ts_enomem;
	heading->unique[call->module] += number == known;
	if (number < TS_MAX_SITES)
		return NULL;
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "the trace has more than %d distinct addresses; split it",
			       TS_MAX_SITES);
}

static struct ts_error *write_heading(struct ts_trace_job *job, int64_t depth)
{
	const struct ts_job_trace *input = job->traces.data;
	const struct ts_trace *trace = input->trace;
	ts_cleanup(heading_deinit) struct heading heading = {
		.unique = calloc(trace->modules.size + 1, sizeof(*heading.unique)),
		.root_depths = calloc(ts_string_set_size(&trace->threads) + 1,
				      sizeof(*heading.root_depths)),
	};
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_event call = { 0 };
	struct ts_error *err = heading.unique && heading.root_depths ? NULL : &ts_enomem;
	for (struct ts_calltree_line line; !err && ts_calltree_next(trace, &lines, &line, &call);) {
		if (!line.has_prefix && !heading.first_bare_line)
			heading.first_bare_line = lines.number;
		err = count_call(&heading, input, &call, line.word);
	}
	if (err || (err = ts_lines_finish(&lines, NULL)))
		return err;
	if (heading.first_bare_line)
		ts_warn(&job->reply->warnings,
			"%s%sline %" PRIu64 ": an address without 0x is not read as hex",
			input->name, *input->name ? ": " : "", heading.first_bare_line);
	struct ts_buffer *out = &job->reply->out.buffer;
	write_patterns(&job->request->options, out);
	for (size_t i = 0; i < trace->modules.size; i++)
		ts_buffer_format(out, "%s: %" PRIu64 " unique addresses\n",
				 trace->modules.data[i].name, heading.unique[i]);
	ts_buffer_format(out,
			 "Printing call tree with depth %" PRId64 " for %" PRIu64
			 " global variables.\n",
			 depth, heading.roots);
	return ts_buffer_check(out);
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	const struct ts_resolution resolution = { .flags = TS_LOOKUP_NO_LINKAGE, .lines = true };
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 };
	struct ts_report report = { .input = &named,
				    .out = &job->reply->out,
				    .depth = *(int64_t *)context,
				    .lines = true };
	job->reply->head.media_type = TS_MEDIA_TEXT;
	struct ts_error *err;
	if ((err = write_heading(job, report.depth)) ||
	    (err = ts_name_trace(job, job->traces.data, TS_FORM_CALLS, resolution, &named)))
		return err;
	return ts_write_calls(&report);
}

struct ts_error *ts_run_ftrace_py(struct ts_trace_job *job)
{
	int64_t depth = ts_read_exclusions(job);
	check_patterns(&job->request->options);
	struct ts_error *err = ts_trace_job_open(job);
	return err ? err : ts_reply_from_cache(job, NULL, produce, &depth);
}
