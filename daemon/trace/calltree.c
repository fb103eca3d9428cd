#include "daemon/trace/calltree.h"

#include <ctype.h>
#include <inttypes.h>

#include "daemon/trace/build_ids.h"

enum {
	USUAL_STEP = 2,
	LONG_LINE = 200, /* Detection may not see the end of one. */
};

static const struct ts_calltree_dialect usual = { .tab_stop = 8 };

struct calltree {
	struct ts_calltree_dialect dialect; /* Its step is known once the tree is open. */
	uint64_t title_line;		    /* 0 if there is none. */
};

static void parse_comment(struct ts_text text, struct ts_calltree_line *line)
{
	struct ts_text keyword = ts_text_next_word(&text);
	line->word = ts_text_next_word(&text);
	if (ts_text_equal(keyword, TS_TEXT("thread")) && line->word.size &&
	    !ts_text_trim(text).size)
		line->type = TS_LINE_THREAD;
}

static struct ts_calltree_line parse_line(const struct ts_calltree_dialect *dialect,
					  struct ts_text text)
{
	struct ts_calltree_line line = { 0 };
	size_t start = 0;
	for (; start < text.size && ts_is_blank(text.data[start]); start++) {
		bool is_tab = text.data[start] == '\t';
		line.column += is_tab ? dialect->tab_stop - line.column % dialect->tab_stop : 1;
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
	text = ts_text_trim(text);
	line.module = ts_unwrap_module_name(text);
	line.has_brackets = text.size && text.data[0] == '(';
	line.has_prefix =
		line.word.size > 2 && (line.word.data[1] | 0x20) == 'x' && line.word.data[0] == '0';
	/* A bracket that is never closed is the mark of a line that was cut short. */
	bool is_cut = line.module.size && line.module.data[0] == '(' &&
		      !memchr(line.module.data, ')', line.module.size);
	bool has_address = dialect->read_address ? dialect->read_address(&line)
						 : ts_parse_hex(line.word, &line.address);
	line.type = has_address && line.module.size && !is_cut ? TS_LINE_CALL : TS_LINE_MALFORMED;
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
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	uint64_t first_number = 0;
	bool first_is_call = false;
	for (struct ts_text text; ts_lines_next(&lines, &text);) {
		struct ts_calltree_line line = parse_line(&tree->dialect, text);
		if (line.type != TS_LINE_CALL && line.type != TS_LINE_MALFORMED)
			continue;
		if (first_number) {
			if (line.type == TS_LINE_CALL &&
			    (line.has_prefix || line.has_brackets || !first_is_call))
				tree->title_line = first_number;
			break;
		}
		if (line.has_prefix || (line.type == TS_LINE_CALL && line.has_brackets) ||
		    (tree->dialect.may_be_title && !tree->dialect.may_be_title(&line)))
			break;
		first_number = lines.number;
		first_is_call = line.type == TS_LINE_CALL;
	}
	if (tree->title_line)
		ts_warn(&trace->warnings,
			"line %" PRIu64 " is not a call and was taken for a title",
			tree->title_line);
	return ts_lines_finish(&lines, NULL);
}

/* What the first pass learns of how the file was written. */
struct calltree_check {
	uint32_t module;
	uint32_t column, common_divisor;
	uint64_t calls, steps_of[USUAL_STEP + 1];
	bool has_spaces, may_be_decimal;
};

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

static struct ts_error *check_call(struct ts_trace *trace, struct calltree_check *check,
				   const struct ts_calltree_line *line)
{
	check->calls++;
	check->has_spaces |= line->has_spaces;
	check->common_divisor = greatest_common_divisor(line->column, check->common_divisor);
	if (line->column - check->column <= USUAL_STEP)
		check->steps_of[line->column - check->column]++;
	check->column = line->column;
	uint64_t number;
	check->may_be_decimal = check->may_be_decimal && ts_parse_decimal(line->word, &number);
	if (is_module(trace, check->module, line->module))
		return NULL;
	return ts_trace_add_module(trace, line->module, &check->module);
}

static struct ts_error *check_thread(struct ts_trace *trace, const struct calltree_check *check,
				     const struct ts_calltree_line *line)
{
	uint32_t thread;
	struct ts_error *err = NULL;
	/* The calls before the first named thread belong to a nameless one. */
	if (check->calls && !ts_string_set_size(&trace->threads))
		err = ts_trace_add_thread(trace, TS_TEXT("?"), &thread);
	return err ? err : ts_trace_add_thread(trace, line->word, &thread);
}

static void conclude(struct ts_trace *trace, struct calltree *tree,
		     const struct calltree_check *check)
{
	if (tree->dialect.step)
		return;
	if (check->common_divisor >= USUAL_STEP)
		tree->dialect.step = check->common_divisor;
	else
		tree->dialect.step =
			check->steps_of[1] > check->steps_of[USUAL_STEP] ? 1 : USUAL_STEP;
	if (check->has_spaces && tree->dialect.step > USUAL_STEP)
		trace->indent = tree->dialect.step;
	if (check->calls && check->may_be_decimal)
		ts_warn(&trace->warnings, "no address has 0x or a letter; they were read as hex");
}

/* Flattened, like ts_calltree_read(). */
__attribute__((flatten)) struct ts_error *
ts_calltree_open(struct ts_trace *trace, const struct ts_calltree_dialect *dialect)
{
	struct calltree *tree = trace->state = calloc(1, sizeof(*tree));
	if (!tree)
		return &ts_enomem;
	tree->dialect = *dialect;
	struct ts_error *err = find_title(trace, tree);
	if (err)
		return err;
	struct calltree_check check = { .may_be_decimal = true };
	ts_cleanup(ts_build_ids_deinit) struct ts_build_ids build_ids = { 0 };
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	for (struct ts_text text; !err && ts_lines_next(&lines, &text);) {
		struct ts_calltree_line line = parse_line(&tree->dialect, text);
		if (lines.number == tree->title_line)
			continue;
		if (line.type == TS_LINE_CALL)
			err = check_call(trace, &check, &line);
		else if (line.type == TS_LINE_THREAD)
			err = check_thread(trace, &check, &line);
		else if (line.type == TS_LINE_NOTHING)
			err = ts_build_ids_note(&build_ids, text);
		else if (line.type == TS_LINE_MALFORMED)
			err = malformed(text);
	}
	if ((err = ts_lines_finish(&lines, err)))
		return err;
	conclude(trace, tree, &check);
	return ts_build_ids_apply(&build_ids, trace);
}

static struct ts_error *open_calltree(struct ts_trace *trace)
{
	return ts_calltree_open(trace, &usual);
}

bool ts_calltree_next(const struct ts_trace *trace, struct ts_lines *lines,
		      struct ts_calltree_line *line, struct ts_event *event)
{
	const struct calltree *tree = trace->state;
	for (struct ts_text text; ts_lines_next(lines, &text);) {
		*line = parse_line(&tree->dialect, text);
		if (line->type == TS_LINE_THREAD)
			event->thread = ts_string_set_find(&trace->threads, line->word);
		if (line->type != TS_LINE_CALL || lines->number == tree->title_line)
			continue;
		if (trace->modules.size > 1 && !is_module(trace, event->module, line->module))
			event->module = ts_string_set_find(&trace->module_names, line->module);
		event->location = line->address;
		event->depth = 1 + line->column / tree->dialect.step;
		return true;
	}
	return false;
}

/* Flattened, because it runs once a call. */
__attribute__((flatten)) struct ts_error *ts_calltree_read(const struct ts_trace *trace,
							   struct ts_event_sink *sink)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_event event = { .weight = 1 };
	struct ts_error *err = NULL;
	for (struct ts_calltree_line line; !err && ts_calltree_next(trace, &lines, &line, &event);)
		err = ts_event_sink_put(sink, event);
	return err ? err : ts_lines_finish(&lines, NULL);
}

/* Many a sentence begins with a word that is hex, so a call needs more of a mark than that. */
static bool looks_like_a_call(struct ts_text text, const struct ts_calltree_line *line)
{
	struct ts_text rest = line->module;
	ts_text_next_word(&rest);
	if (line->has_prefix)
		return line->has_brackets || !rest.size ||
		       memchr(line->module.data, '/', line->module.size);
	if (line->type != TS_LINE_CALL)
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
static bool is_pair(const struct ts_calltree_line *line)
{
	return line->type == TS_LINE_CALL && line->word.size > 2 &&
	       !memchr(line->module.data, ' ', line->module.size);
}

/* A tree begins with a call, after a title at most. If that call is unmistakable, faults after it
 * are reported. Otherwise half of the lines must be calls, or all must be pairs and one of them
 * more than that. */
static bool detect_calltree(struct ts_text head)
{
	size_t lines = 0, calls = 0, pairs = 0;
	uint32_t column = UINT32_MAX;
	bool has_mark = false, is_empty = !head.size;
	while (head.size) {
		struct ts_text next = ts_text_next_line(&head), text = ts_text_trim(next);
		struct ts_calltree_line line = parse_line(&usual, next);
		if (lines <= 1 && (line.type == TS_LINE_THREAD ||
				   ts_text_starts_with(text, TS_TEXT("# build-id "))))
			return true;
		if (line.type == TS_LINE_NOTHING || line.type == TS_LINE_THREAD)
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

const struct ts_reader ts_calltree_reader = {
	.kind = "calltree",
	.title = "Call tree",
	.yields = TS_FORM_STACKS | TS_FORM_CALLS,
	.detect = detect_calltree,
	.open = open_calltree,
	.read = ts_calltree_read,
};
