/* Call trees: one call a line, as "INDENT ADDRESS (MODULE)". See docs/call-trees.md.
 *
 * The dialect of ftrace.py has a level for every two blanks of any kind, and reads an address as C
 * does, so that bare digits are decimal. */
#include <ctype.h>
#include <inttypes.h>

#include "daemon/trace/build_ids.h"
#include "daemon/trace/lines.h"

enum {
	TAB_STOP = 8,
	USUAL_STEP = 2,
	LONG_LINE = 200, /* Detection may not see the end of one. */
	MAX_SPELLINGS = 20000000
};

/* For a word that ftrace.py cannot read. No code is there. */
#define NO_ADDRESS UINT64_MAX

struct calltree {
	uint32_t step;	     /* Columns a level. */
	uint64_t title_line; /* 0 if there is none. */
};

struct line {
	enum {
		LINE_NOTHING,
		LINE_CALL,
		LINE_THREAD,
		LINE_MALFORMED
	} type;
	uint32_t column;
	bool has_spaces, has_prefix, has_brackets;
	uint64_t address;
	struct ts_text word; /* The address or thread as written. */
	struct ts_text module;
};

static void parse_comment(struct ts_text text, struct line *line)
{
	struct ts_text keyword = ts_text_next_word(&text);
	line->word = ts_text_next_word(&text);
	if (ts_text_equal(keyword, TS_TEXT("thread")) && line->word.size &&
	    !ts_text_trim(text).size)
		line->type = LINE_THREAD;
}

static uint64_t script_address(const struct line *line)
{
	uint64_t address;
	if (line->has_prefix)
		return ts_parse_hex(line->word, &address) ? address : NO_ADDRESS;
	char digits[32] = "", *end;
	if (line->word.size >= sizeof(digits) || !isdigit((unsigned char)line->word.data[0]))
		return NO_ADDRESS;
	memcpy(digits, line->word.data, line->word.size);
	address = strtoull(digits, &end, 0);
	return *end ? NO_ADDRESS : address;
}

static struct line parse_line(const struct ts_trace *trace, struct ts_text text)
{
	struct line line = { 0 };
	size_t start = 0;
	for (; start < text.size && ts_is_blank(text.data[start]); start++) {
		bool is_tab = text.data[start] == '\t' && !trace->format->dialect;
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
	line.module = ts_unwrap_module_name(text);
	line.has_brackets = ts_text_starts_with(ts_text_trim(text), TS_TEXT("("));
	line.has_prefix =
		line.word.size > 2 && (line.word.data[1] | 0x20) == 'x' && line.word.data[0] == '0';
	/* A bracket that is never closed is the mark of a line that was cut short. */
	bool is_cut = line.module.size && line.module.data[0] == '(' &&
		      !memchr(line.module.data, ')', line.module.size);
	bool has_address = ts_parse_hex(line.word, &line.address);
	if (trace->format->dialect) {
		has_address |= line.has_brackets;
		line.address = script_address(&line);
	}
	line.type = has_address && line.module.size && !is_cut ? LINE_CALL : LINE_MALFORMED;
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

/* The script takes any two words for a call, and fails on one. */
static bool is_script_title(const struct line *line)
{
	return line->type == LINE_MALFORMED && line->module.size;
}

/* A title is a first line that lacks both marks of a call, `0x` and brackets, where the next call
 * has one. */
static struct ts_error *find_title(struct ts_trace *trace, struct calltree *tree)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	uint64_t first_number = 0;
	bool first_is_call = false;
	for (struct ts_text text; ts_lines_next(&lines, &text);) {
		struct line line = parse_line(trace, text);
		if (line.type != LINE_CALL && line.type != LINE_MALFORMED)
			continue;
		if (first_number) {
			if (line.type == LINE_CALL &&
			    (line.has_prefix || line.has_brackets || !first_is_call))
				tree->title_line = first_number;
			break;
		}
		if (line.has_prefix || (line.type == LINE_CALL && line.has_brackets) ||
		    (trace->format->dialect && !is_script_title(&line)))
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
	uint64_t first_bare_line; /* The first whose address has no 0x. */
	bool has_spaces, may_be_decimal;
	struct ts_build_ids build_ids;
	struct ts_string_set spellings; /* Of ftrace.py: a module's number and an address. */
	struct ts_buffer spelling;
};

static void survey_deinit(struct survey *survey)
{
	ts_build_ids_deinit(&survey->build_ids);
	ts_string_set_deinit(&survey->spellings);
	ts_buffer_deinit(&survey->spelling);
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

static struct ts_error *count_spelling(struct ts_trace *trace, struct survey *survey,
				       struct ts_text address)
{
	struct ts_buffer *key = &survey->spelling;
	key->size = 0;
	ts_buffer_append(key, &survey->module, sizeof(survey->module));
	ts_buffer_text(key, address);
	size_t known = ts_string_set_size(&survey->spellings);
	uint32_t number = ts_string_set_add(&survey->spellings, ts_buffer_view(key));
	if (key->failed || number == TS_NOT_FOUND)
		return &ts_enomem;
	if (number == MAX_SPELLINGS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the trace has more than %d distinct addresses; split it",
				       MAX_SPELLINGS);
	trace->modules.data[survey->module].spellings += number == known;
	return NULL;
}

static struct ts_error *survey_call(struct ts_trace *trace, struct survey *survey,
				    const struct line *line, uint64_t line_number)
{
	if (!line->has_prefix && !survey->first_bare_line)
		survey->first_bare_line = line_number;
	survey->calls++;
	survey->has_spaces |= line->has_spaces;
	survey->common_divisor = greatest_common_divisor(line->column, survey->common_divisor);
	if (line->column - survey->column <= USUAL_STEP)
		survey->steps_of[line->column - survey->column]++;
	survey->column = line->column;
	uint64_t number;
	survey->may_be_decimal = survey->may_be_decimal && ts_parse_decimal(line->word, &number);
	struct ts_error *err = NULL;
	if (!is_module(trace, survey->module, line->module))
		err = ts_trace_add_module(trace, line->module, &survey->module);
	return err || !trace->format->dialect ? err : count_spelling(trace, survey, line->word);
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

static void conclude(struct ts_trace *trace, struct calltree *tree, const struct survey *survey)
{
	if (trace->format->dialect) {
		tree->step = USUAL_STEP;
		if (survey->first_bare_line)
			ts_warn(&trace->warnings,
				"line %" PRIu64 ": an address without 0x is not read as hex",
				survey->first_bare_line);
		return;
	}
	if (survey->common_divisor >= USUAL_STEP)
		tree->step = survey->common_divisor;
	else
		tree->step = survey->steps_of[1] > survey->steps_of[USUAL_STEP] ? 1 : USUAL_STEP;
	if (survey->has_spaces && tree->step > USUAL_STEP)
		trace->indent = tree->step;
	if (survey->calls && survey->may_be_decimal)
		ts_warn(&trace->warnings, "no address has 0x or a letter; they were read as hex");
}

static struct ts_error *open_calltree(struct ts_trace *trace)
{
	struct calltree *tree = trace->state = calloc(1, sizeof(*tree));
	struct ts_error *err = tree ? find_title(trace, tree) : &ts_enomem;
	if (err)
		return err;
	ts_cleanup(survey_deinit) struct survey survey = { .may_be_decimal = true };
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	for (struct ts_text text; !err && ts_lines_next(&lines, &text);) {
		struct line line = parse_line(trace, text);
		if (lines.number == tree->title_line)
			continue;
		if (line.type == LINE_CALL)
			err = survey_call(trace, &survey, &line, lines.number);
		else if (line.type == LINE_THREAD)
			err = survey_thread(trace, &survey, &line);
		else if (line.type == LINE_NOTHING)
			err = ts_build_ids_note(&survey.build_ids, text);
		else if (line.type == LINE_MALFORMED)
			err = malformed(text);
	}
	if ((err = ts_lines_finish(&lines, err)))
		return err;
	conclude(trace, tree, &survey);
	return ts_build_ids_apply(&survey.build_ids, trace);
}

static struct ts_error *read_calltree(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	const struct calltree *tree = trace->state;
	struct ts_event event = { .kind = TS_EVENT_ENTER };
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	for (struct ts_text text; ts_lines_next(&lines, &text);) {
		struct line line = parse_line(trace, text);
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

/* Many a sentence begins with a word that is hex, so a call needs more of a mark than that. */
static bool looks_like_a_call(struct ts_text text, const struct line *line)
{
	struct ts_text rest = line->module;
	ts_text_next_word(&rest);
	if (line->has_prefix)
		return line->has_brackets || !rest.size ||
		       memchr(line->module.data, '/', line->module.size);
	if (line->type != LINE_CALL)
		return false;
	if (line->has_brackets)
		return text.data[text.size - 1] == ')' || text.size > LONG_LINE;
	return !rest.size && line->word.size > 2 && isdigit((unsigned char)line->word.data[0]) &&
	       !ts_parse_decimal(line->word, &(uint64_t){ 0 });
}

static bool names_a_file(struct ts_text module)
{
	return memchr(module.data, '/', module.size) || memmem(module.data, module.size, ".so", 3);
}

/* A bare number and a word, as both "1189 shop" and "123 started" are. */
static bool is_pair(const struct line *line)
{
	return line->type == LINE_CALL && line->word.size > 2 &&
	       !memchr(line->module.data, ' ', line->module.size);
}

/* A tree begins with a call, after a title at most. If that call is unmistakable, faults after it
 * are reported. Otherwise half of the lines must be calls, or all must be pairs and one of them
 * more than that. */
static bool detect_calltree(struct ts_text head)
{
	const struct ts_trace trace = { .format = &ts_calltree_format };
	size_t lines = 0, calls = 0, pairs = 0;
	uint32_t column = UINT32_MAX;
	bool has_mark = false, is_empty = !head.size;
	while (head.size) {
		struct ts_text next = ts_text_next_line(&head), text = ts_text_trim(next);
		struct line line = parse_line(&trace, next);
		if (lines <= 1 &&
		    (line.type == LINE_THREAD || ts_text_starts_with(text, TS_TEXT("# build-id "))))
			return true;
		if (line.type == LINE_NOTHING || line.type == LINE_THREAD)
			continue;
		bool is_call = looks_like_a_call(text, &line);
		bool has_file = line.module.size && names_a_file(line.module);
		if (++lines <= 2 && is_call && line.has_prefix && (line.has_brackets || has_file))
			return true;
		calls += is_call;
		pairs += is_pair(&line);
		if (lines == 2 && !calls && !pairs)
			return false;
		has_mark |= is_call || has_file || line.column > column;
		column = line.column;
	}
	if (!lines)
		return is_empty;
	return 2 * calls >= lines || (pairs == lines && has_mark);
}

const struct ts_trace_format ts_calltree_format = {
	.kind = "calltree",
	.detect = detect_calltree,
	.open = open_calltree,
	.read = read_calltree,
	.close = free,
};

const struct ts_trace_format ts_ftrace_py_format = {
	.kind = "calltree",
	.dialect = "ftrace.py",
	.open = open_calltree,
	.read = read_calltree,
	.close = free,
};
