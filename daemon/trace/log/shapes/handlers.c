/* What the crash handlers of runtimes, libraries and servers print. */
#include "daemon/trace/log/shapes/parsers.h"

enum {
	MIN_LISTED_DIGITS = 4
};

/* "C  [MODULE+0xOFFSET]", or "V", and then perhaps "  FUNCTION+0xN" and "  (PLACE)". */
bool ts_parse_jvm(const struct ts_log_state *state, struct ts_text line, struct ts_log_frame *frame)
{
	const char *start = ts_text_find(line, TS_TEXT("C  ["));
	if (!start && !(start = ts_text_find(line, TS_TEXT("V  ["))))
		return false;
	struct ts_text before = ts_text_between(line.data, start);
	struct ts_text rest = ts_text_between(start + strlen("C  ["), ts_text_end(line));
	const char *plus = ts_text_find(rest, TS_TEXT("+0x"));
	frame->leads = ts_ends_with(before, TS_TEXT("# "));
	if (!plus || !(frame->leads || ts_is_log_prefix(before)))
		return false;
	frame->path = ts_text_between(rest.data, plus);
	rest = ts_text_between(plus + 1, ts_text_end(line));
	if (!ts_scan_hex(&rest, &frame->address) || !ts_scan(&rest, TS_TEXT("]")))
		return false;
	struct ts_text after = rest;
	uint64_t offset;
	if (ts_scan(&after, TS_TEXT("  ")) && (plus = ts_text_find(after, TS_TEXT("+0x")))) {
		frame->function = ts_text_between(after.data, plus);
		rest = ts_text_between(plus + 1, ts_text_end(line));
		ts_scan_hex(&rest, &offset);
	}
	ts_log_end_at(frame, start, rest);
	if (ts_scan(&rest, TS_TEXT("  ("))) {
		frame->place = ts_scan_field(&rest, ')');
		frame->is_finished = true;
	}
	frame->begins_stack = state->title == TS_TITLE_NATIVE_FRAMES;
	/* The first frame was then one of Java's. */
	if (frame->begins_stack && !ts_log_is_adjacent(state))
		frame->rule = TS_RULE_RETURNS;
	return true;
}

/* glog writes this for a file that it cannot read. */
static void read_glog_module(struct ts_text name, struct ts_log_frame *frame)
{
	const char *plus = ts_text_find_last(name, TS_TEXT("+0x"));
	struct ts_text path = ts_text_skip(name, 1);
	uint64_t address;
	if (!plus || *name.data != '(' || !ts_starts_like_a_path(path) ||
	    !ts_text_cut_suffix(&name, TS_TEXT(")")) ||
	    !ts_parse_hex(ts_text_between(plus + 1, ts_text_end(name)), &address))
		return;
	frame->path = ts_text_between(path.data, plus);
	frame->function.size = 0;
}

/* "@ 0xADDRESS FUNCTION", with the address aligned to the right. abseil has the frame's size before
 * the function. */
bool ts_parse_glog(const struct ts_log_state *state, struct ts_text line,
		   struct ts_log_frame *frame)
{
	(void)state;
	const char *start = ts_text_find(line, TS_TEXT("@ "));
	if (!start)
		return false;
	struct ts_text before = ts_text_between(line.data, start);
	struct ts_text rest = ts_text_between(start + 1, ts_text_end(line));
	ts_scan_blanks(&rest);
	if (!ts_is_log_prefix(before) || !ts_scan_hex(&rest, &frame->address) || !frame->address)
		return false;
	size_t width = rest.data - start - strlen("@ 0x");
	if (!ts_scan_blanks(&rest) || ts_text_starts_with(rest, TS_TEXT("0x")) ||
	    !(rest = ts_trim_end(rest)).size)
		return false;
	struct ts_text name = rest;
	if ((ts_scan_all(&name, isdigit).size || ts_scan(&name, TS_TEXT("(unknown)"))) &&
	    ts_scan_blanks(&name))
		ts_log_set_shape(frame, TS_LOG_ABSEIL);
	else
		name = rest;
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	frame->runtime_address = frame->address;
	frame->extent = ts_text_between(start, ts_text_end(rest));
	frame->leads = ts_ends_with(before, TS_TEXT("PC: "));
	ts_log_name(frame, name);
	read_glog_module(name, frame);
	return (width == 16 || (width == 8 && ts_ends_with(before, TS_TEXT("  ")))) ||
	       !frame->function.size || frame->is_finished;
}

struct ts_error *ts_list_envoy_modules(struct ts_log_state *state, struct ts_text line)
{
	struct ts_listed_module module = { .style = TS_LOG_ENVOY };
	uint64_t end;
	if (ts_text_find(line, TS_TEXT("Backtrace (use ")))
		ts_log_forget_modules(state, TS_LOG_ENVOY);
	if (!ts_scan_past(&line, TS_TEXT("Address mapping: ")) ||
	    !ts_scan_digits(&line, &module.start) || !ts_scan(&line, TS_TEXT("-")) ||
	    !ts_scan_digits(&line, &end) || !ts_scan_blanks(&line))
		return NULL;
	module.size = end - module.start;
	ts_log_forget_modules(state, TS_LOG_ENVOY);
	return ts_log_list_module(state, module, line, (struct ts_text){ 0 });
}

/* "#N: FUNCTION [0xADDRESS]", or without the function. */
bool ts_parse_envoy(const struct ts_log_state *state, struct ts_text line,
		    struct ts_log_frame *frame)
{
	struct ts_text rest = line, digits;
	do {
		if (!ts_scan_past(&rest, TS_TEXT("#")))
			return false;
		digits = ts_scan_all(&rest, isdigit);
	} while (digits.size > TS_MAX_FRAME_DIGITS || !ts_parse_decimal(digits, &frame->number) ||
		 !ts_scan(&rest, TS_TEXT(": ")));
	const char *bracket = ts_text_find(rest, TS_TEXT("[0x"));
	if (!bracket)
		return false;
	struct ts_text name = ts_text_trim(ts_text_between(rest.data, bracket));
	/* Many a program puts such a number before a frame of glibc's. */
	bool may_be_path = memchr(name.data, '/', name.size) || ts_text_find(name, TS_TEXT("+0")) ||
			   (ts_ends_with(name, TS_TEXT(")")) && !ts_text_find(name, TS_TEXT("::")));
	rest = ts_text_between(bracket + 1, ts_text_end(line));
	if ((may_be_path && !ts_text_find(line, TS_TEXT("[backtrace] "))) ||
	    !ts_scan_hex(&rest, &frame->address) || !ts_scan(&rest, TS_TEXT("]")) ||
	    frame->address < TS_LOWEST_BARE_ADDRESS)
		return false;
	frame->function = name;
	frame->runtime_address = frame->address;
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	ts_vector_for_each (module, &state->modules) {
		if (module->style != TS_LOG_ENVOY)
			continue;
		frame->origin = TS_FROM_MAPPING;
		frame->address -= module->start;
		frame->size = module->size;
		frame->path = ts_text_of(frame->address < module->size ? module->path : NULL);
	}
	ts_log_end_at(frame, digits.data - 1, rest);
	return true;
}

/* "N# ", the address or the function, and then " in PATH" or " at PLACE". */
bool ts_parse_boost(const struct ts_log_state *state, struct ts_text line,
		    struct ts_log_frame *frame)
{
	(void)state;
	const char *mark = ts_text_find(line, TS_TEXT("# "));
	struct ts_text before = ts_text_between(line.data, mark ? mark : line.data);
	if (!mark || !ts_log_cut_number(&before, frame))
		return false;
	struct ts_text rest = ts_trim_end(ts_text_between(mark + strlen("# "), ts_text_end(line)));
	frame->extent = ts_text_between(ts_text_end(before), ts_text_end(rest));
	bool has_address = ts_scan_hex(&rest, &frame->address);
	size_t digits = rest.data - mark - strlen("# 0x");
	if (has_address && digits != 8 && digits != 16)
		return false;
	frame->runtime_address = frame->address;
	frame->span = rest;
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	const char *in = ts_text_find(rest, TS_TEXT(" in "));
	const char *at = ts_text_find(rest, TS_TEXT(" at "));
	if (!in && !at)
		return has_address && !rest.size;
	frame->function = ts_text_trim(ts_text_between(rest.data, in ? in : at));
	struct ts_text end = ts_text_between((in ? in : at) + strlen(" in "), ts_text_end(rest));
	frame->is_finished = !has_address || !in;
	if (!in)
		return ts_has_place(frame->place = end);
	frame->path = end;
	frame->tail = ts_text_between(in + 1, ts_text_end(rest));
	return has_address || ts_starts_like_a_path(end);
}

/* Its first line gives the program's build-id, and so does each report. */
struct ts_error *ts_list_clickhouse_modules(struct ts_log_state *state, struct ts_text line)
{
	if (!ts_scan_past(&line, TS_TEXT("build id")))
		return NULL;
	ts_log_forget_modules(state, TS_LOG_CLICKHOUSE);
	return ts_scan(&line, TS_TEXT(": "))
		       ? ts_log_list_module(state,
					    (struct ts_listed_module){ .style = TS_LOG_CLICKHOUSE },
					    (struct ts_text){ 0 }, ts_scan_all(&line, isxdigit))
		       : NULL;
}

static void find_program_id(const struct ts_log_state *state, struct ts_log_frame *frame)
{
	ts_vector_for_each (module, &state->modules)
		if (module->style == TS_LOG_CLICKHOUSE &&
		    !ts_text_find(frame->path, TS_TEXT(".so")))
			frame->build_id = ts_text_of(module->build_id);
}

/* "N. PLACE: FUNCTION @ 0xADDRESS in PATH". The place and the path may be missing. */
bool ts_parse_clickhouse(const struct ts_log_state *state, struct ts_text line,
			 struct ts_log_frame *frame)
{
	const char *mark = ts_text_find(line, TS_TEXT(" @ 0x"));
	if (!mark)
		return false;
	struct ts_text before = ts_text_between(line.data, mark);
	struct ts_text rest = ts_text_between(mark + strlen(" @ "), ts_text_end(line));
	const char *dot;
	do {
		if (!(dot = ts_text_find_last(before, TS_TEXT(". "))))
			return false;
		before.size = dot - before.data;
	} while (!ts_log_cut_number(&before, frame));
	if (!ts_is_log_prefix(before) || !ts_scan_hex(&rest, &frame->address))
		return false;
	struct ts_text name = ts_text_between(dot + strlen(". "), mark);
	rest = ts_trim_end(rest);
	frame->extent = ts_text_between(ts_text_end(before), ts_text_end(rest));
	if (!rest.size)
		frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	else if (!ts_scan(&rest, TS_TEXT(" in ")))
		return false;
	else if (!ts_text_equal(rest, TS_TEXT("?")))
		frame->path = rest;
	find_program_id(state, frame);
	ts_log_name(frame, name);
	const char *colon = ts_text_find(name, TS_TEXT(": "));
	if (frame->is_finished && colon) {
		frame->place = ts_text_between(name.data, colon);
		frame->function = ts_text_between(colon + strlen(": "), ts_text_end(name));
	}
	/* The report of a signal leaves out the frames of its handler. */
	frame->is_pc = frame->number >= 2 &&
		       (state->style != TS_LOG_CLICKHOUSE || frame->number < state->number);
	/* A sentence may have this shape too, but not such a name or path. */
	frame->is_doubtful = !rest.size && frame->function.size &&
			     !ts_text_find(name, TS_TEXT("::")) &&
			     !memchr(name.data, '_', name.size);
	return true;
}

/* "0xADDRESS" or "PATH+0xADDRESS", as a whole word. */
static bool parse_listed(struct ts_text word, struct ts_log_frame *frame)
{
	const char *plus = ts_text_find_last(word, TS_TEXT("+0x"));
	struct ts_text path = ts_text_between(word.data, plus ? plus : word.data);
	struct ts_text rest = ts_text_skip(word, plus ? path.size + 1 : 0);
	if ((!plus && rest.size < strlen("0x") + MIN_LISTED_DIGITS) ||
	    !ts_scan_hex(&rest, &frame->address) || rest.size ||
	    (plus && !ts_starts_like_a_path(path) && !ts_text_find(path, TS_TEXT(".so"))) ||
	    memchr(path.data, '(', path.size))
		return false;
	frame->path = plus ? path : TS_TEXT(TS_PROGRAM_MODULE);
	frame->origin = plus ? TS_FROM_LINK : TS_FROM_PROCESS;
	return true;
}

static int is_in_word(int c)
{
	return c > ' ';
}

/* The next frame of a list. The names that an earlier run has added are passed over. */
static bool parse_in_list(const struct ts_log_state *state, struct ts_text rest,
			  struct ts_log_frame *frame)
{
	bool has_names = state->in_line && ts_text_starts_with(rest, TS_TEXT(" in "));
	struct ts_text word;
	while (rest = ts_text_trim(rest),
	       !parse_listed(word = ts_scan_all(&rest, is_in_word), frame))
		if (!has_names || !word.size)
			return false;
	struct ts_text names = rest;
	const char *next = ts_text_find(names, TS_TEXT(" 0x"));
	if (next)
		names.size = next - names.data;
	ts_log_end_at(frame, word.data, names);
	frame->begins_stack = !state->in_line;
	return true;
}

/* Seastar prints a frame a line, or all after a title. It has stepped back from each, and counts
 * the program's from its link-time addresses. Bare addresses are many a handler's way too. */
bool ts_parse_seastar(const struct ts_log_state *state, struct ts_text line,
		      struct ts_log_frame *frame)
{
	struct ts_text rest = line;
	frame->step =
		state->has_shards || (!state->in_line && ts_holds(line, TS_TEXT(" on shard ")));
	if (state->in_line || ts_scan_past(&rest, TS_TEXT("acktrace: ")) ||
	    ts_scan_past(&rest, TS_TEXT("tack trace: ")))
		return parse_in_list(state, rest, frame);
	const char *names = ts_text_find(line, TS_TEXT(" in "));
	struct ts_text before = ts_trim_end(names ? ts_text_between(line.data, names) : line);
	struct ts_text word = ts_cut_all(&before, is_in_word);
	if (!parse_listed(word, frame) || !ts_is_log_prefix(before))
		return false;
	frame->is_doubtful = frame->origin == TS_FROM_PROCESS && !ts_log_is_titled(state, frame);
	ts_log_end_at(frame, word.data, ts_text_between(ts_text_end(word), ts_text_end(line)));
	return true;
}
