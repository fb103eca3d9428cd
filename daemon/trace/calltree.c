/* Call trees: one call a line, as "INDENT ADDRESS (MODULE)". See docs/call-trees.md. */
#include <inttypes.h>

#include "common/digest.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/trace.h"

enum {
	TAB_STOP = 8,
	USUAL_STEP = 2
};

struct calltree {
	uint32_t step;	     /* Columns a level. */
	uint64_t title_line; /* 0 if there is none. */
};

struct line {
	enum {
		LINE_NOTHING,
		LINE_CALL,
		LINE_THREAD,
		LINE_BUILD_ID,
		LINE_MALFORMED
	} type;
	uint32_t column;
	bool has_spaces, has_prefix, has_brackets;
	uint64_t address;
	struct ts_text word; /* The address, thread or build-id as written. */
	struct ts_text module;
};

static struct ts_text module_name(struct ts_text text)
{
	text = ts_text_trim(text);
	if (text.size >= 2 && text.data[0] == '(' && text.data[text.size - 1] == ')')
		return ts_text_trim((struct ts_text){ text.data + 1, text.size - 2 });
	return text;
}

static void parse_comment(struct ts_text text, struct line *line)
{
	struct ts_text keyword = ts_text_next_word(&text);
	line->word = ts_text_next_word(&text);
	line->module = module_name(text);
	if (ts_text_equal(keyword, TS_TEXT("build-id")))
		line->type = LINE_BUILD_ID;
	else if (ts_text_equal(keyword, TS_TEXT("thread")) && line->word.size && !line->module.size)
		line->type = LINE_THREAD;
}

static struct line parse_line(struct ts_text text)
{
	struct line line = { 0 };
	size_t start = 0;
	for (; start < text.size && ts_is_blank(text.data[start]); start++) {
		bool is_tab = text.data[start] == '\t';
		line.column += is_tab ? TAB_STOP - line.column % TAB_STOP : 1;
		line.has_spaces |= !is_tab;
	}
	text = ts_text_skip(text, start);
	if (!text.size)
		return line;
	if (text.data[0] == '#') {
		parse_comment(ts_text_skip(text, 1), &line);
		return line;
	}
	line.word = ts_text_next_word(&text);
	line.module = module_name(text);
	line.has_brackets = ts_text_starts_with(ts_text_trim(text), TS_TEXT("("));
	line.has_prefix =
		line.word.size > 2 && (line.word.data[1] | 0x20) == 'x' && line.word.data[0] == '0';
	/* A bracket that is never closed is the mark of a line that was cut short. */
	bool is_cut = line.module.size && line.module.data[0] == '(' &&
		      !memchr(line.module.data, ')', line.module.size);
	bool is_call = ts_parse_hex(line.word, &line.address) && line.module.size && !is_cut;
	line.type = is_call ? LINE_CALL : LINE_MALFORMED;
	return line;
}

static struct ts_error *malformed(struct ts_text text)
{
	text = ts_text_trim(text);
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "'%.*s' is not a call; write a hex address and its module, as in "
			       "'0x6f9 (libprice.so)'",
			       TS_TEXT_EXCERPT(text));
}

/* A title is a first line that lacks both marks of a call, `0x` and brackets, where the next call
 * has one. */
static struct ts_error *find_title(struct ts_trace *trace, struct calltree *tree)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .fd = trace->fd };
	uint64_t first_number = 0;
	bool first_is_call = false;
	for (struct ts_text text; ts_lines_next(&lines, &text);) {
		struct line line = parse_line(text);
		if (line.type != LINE_CALL && line.type != LINE_MALFORMED)
			continue;
		if (first_number) {
			if (line.type == LINE_CALL &&
			    (line.has_prefix || line.has_brackets || !first_is_call))
				tree->title_line = first_number;
			break;
		}
		if (line.has_prefix || (line.type == LINE_CALL && line.has_brackets))
			break;
		first_number = lines.number;
		first_is_call = line.type == LINE_CALL;
	}
	if (tree->title_line)
		ts_warn(&trace->warnings,
			"line %" PRIu64 " is not a call and was taken for a title",
			tree->title_line);
	return ts_lines_finish(&lines, NULL);
}

/* What the first pass learns of how the file was written. */
struct survey {
	uint32_t module;
	uint32_t column, common_divisor;
	uint64_t calls, steps_of[USUAL_STEP + 1];
	bool has_spaces, may_be_decimal;
	struct ts_string_set identified; /* Module names, and under the same numbers: */
	struct ts_u32_vector identities; /* their build-ids' numbers in: */
	struct ts_string_set build_ids;
};

static void survey_deinit(struct survey *survey)
{
	ts_string_set_deinit(&survey->identified);
	ts_u32_vector_deinit(&survey->identities);
	ts_string_set_deinit(&survey->build_ids);
}

static uint32_t greatest_common_divisor(uint32_t a, uint32_t b)
{
	while (b) {
		uint32_t rest = a % b;
		a = b;
		b = rest;
	}
	return a;
}

static bool is_module(const struct ts_trace *trace, uint32_t number, struct ts_text name)
{
	return number < trace->modules.size &&
	       ts_text_equal(ts_string_set_get(&trace->module_names, number), name);
}

static struct ts_error *survey_call(struct ts_trace *trace, struct survey *survey,
				    const struct line *line)
{
	survey->calls++;
	survey->has_spaces |= line->has_spaces;
	survey->common_divisor = greatest_common_divisor(line->column, survey->common_divisor);
	if (line->column - survey->column <= USUAL_STEP)
		survey->steps_of[line->column - survey->column]++;
	survey->column = line->column;
	uint64_t number;
	survey->may_be_decimal = survey->may_be_decimal && ts_parse_decimal(line->word, &number);
	if (is_module(trace, survey->module, line->module))
		return NULL;
	return ts_trace_add_module(trace, line->module, &survey->module);
}

static struct ts_error *survey_thread(struct ts_trace *trace, const struct survey *survey,
				      const struct line *line)
{
	uint32_t thread;
	struct ts_error *err = NULL;
	/* The calls before the first named thread belong to a nameless one. */
	if (survey->calls && !ts_string_set_size(&trace->threads))
		err = ts_trace_add_thread(trace, TS_TEXT("?"), &thread);
	return err ? err : ts_trace_add_thread(trace, line->word, &thread);
}

static struct ts_error *survey_build_id(struct survey *survey, const struct line *line)
{
	struct ts_id id;
	ts_cleanup_error struct ts_error *err = ts_id_parse(line->word, &id);
	if (err || ts_id_is_digest(id.text) || !line->module.size)
		return ts_error_format(TS_ERROR_BAD_TRACE, "write '# build-id HEX (MODULE)'");
	uint32_t module = ts_string_set_add(&survey->identified, line->module);
	uint32_t identity = ts_string_set_add(&survey->build_ids, ts_text_of(id.text));
	if (module == TS_NOT_FOUND || identity == TS_NOT_FOUND ||
	    (module == survey->identities.size &&
	     !ts_u32_vector_append(&survey->identities, identity)))
		return &ts_enomem;
	if (module >= TS_MAX_TRACE_MODULES)
		return ts_error_format(TS_ERROR_TOO_LARGE, "the trace has more than %d build-ids",
				       TS_MAX_TRACE_MODULES);
	if (survey->identities.data[module] == identity)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "%.*s had another build-id before; keep each build's calls in a "
			       "trace of its own",
			       TS_TEXT_ARGS(line->module));
}

static struct ts_error *conclude(struct ts_trace *trace, struct calltree *tree,
				 const struct survey *survey)
{
	if (survey->common_divisor >= USUAL_STEP)
		tree->step = survey->common_divisor;
	else
		tree->step = survey->steps_of[1] > survey->steps_of[USUAL_STEP] ? 1 : USUAL_STEP;
	if (survey->has_spaces && tree->step > USUAL_STEP)
		trace->indent = tree->step;
	if (survey->calls && survey->may_be_decimal)
		ts_warn(&trace->warnings, "no address has 0x or a letter; they were read as hex");

	for (uint32_t i = 0; i < trace->modules.size; i++) {
		uint32_t number = ts_string_set_find(&survey->identified,
						     ts_string_set_get(&trace->module_names, i));
		if (number >= survey->identities.size)
			continue;
		struct ts_text id =
			ts_string_set_get(&survey->build_ids, survey->identities.data[number]);
		if (!(trace->modules.data[i].build_id = strdup(id.data)))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *open_calltree(struct ts_trace *trace)
{
	struct calltree *tree = trace->state = calloc(1, sizeof(*tree));
	struct ts_error *err = tree ? find_title(trace, tree) : &ts_enomem;
	if (err)
		return err;
	ts_cleanup(survey_deinit) struct survey survey = { .may_be_decimal = true };
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .fd = trace->fd };
	for (struct ts_text text; !err && ts_lines_next(&lines, &text);) {
		struct line line = parse_line(text);
		if (lines.number == tree->title_line)
			continue;
		if (line.type == LINE_CALL)
			err = survey_call(trace, &survey, &line);
		else if (line.type == LINE_THREAD)
			err = survey_thread(trace, &survey, &line);
		else if (line.type == LINE_BUILD_ID)
			err = survey_build_id(&survey, &line);
		else if (line.type == LINE_MALFORMED)
			err = malformed(text);
	}
	err = ts_lines_finish(&lines, err);
	return err ? err : conclude(trace, tree, &survey);
}

static struct ts_error *read_calltree(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	const struct calltree *tree = trace->state;
	struct ts_event event = { .kind = TS_EVENT_ENTER };
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .fd = trace->fd };
	for (struct ts_text text; ts_lines_next(&lines, &text);) {
		struct line line = parse_line(text);
		if (line.type == LINE_THREAD)
			event.thread = ts_string_set_find(&trace->threads, line.word);
		if (line.type != LINE_CALL || lines.number == tree->title_line)
			continue;
		if (!is_module(trace, event.module, line.module))
			event.module = ts_string_set_find(&trace->module_names, line.module);
		event.location = line.address;
		event.depth = 1 + line.column / tree->step;
		struct ts_error *err = ts_event_sink_put(sink, event);
		if (err)
			return err;
	}
	return ts_lines_finish(&lines, NULL);
}

const struct ts_trace_format ts_calltree_format = {
	.kind = "calltree",
	.open = open_calltree,
	.read = read_calltree,
	.close = free,
};
