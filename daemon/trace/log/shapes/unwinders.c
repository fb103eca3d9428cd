/* What tools print that unwind another's stack: gdb, systemd-coredump, eu-stack and valgrind. And
 * gfortran, whose frames look like theirs. */
#include "daemon/trace/log/shapes/parsers.h"

enum {
	MAX_NEXT_LINE_SIZE = 1024
};

struct head {
	struct ts_text rest; /* After the address. */
	size_t blanks, digits;
	bool is_padded; /* To the width of a pointer. */
};

/* Find "#N ", and take it off @p rest. Returns how many blanks follow it, or 0. */
static size_t find_number(struct ts_text *rest, struct ts_log_frame *frame, bool needs_address)
{
	while (ts_scan_past(rest, TS_TEXT("#"))) {
		frame->extent.data = rest->data - 1;
		struct ts_text digits = ts_scan_all(rest, isdigit);
		size_t blanks = ts_scan_all(rest, isblank).size;
		if (blanks && digits.size <= TS_MAX_FRAME_DIGITS &&
		    (!needs_address || ts_text_starts_with(*rest, TS_TEXT("0x"))) &&
		    ts_parse_decimal(digits, &frame->number))
			return blanks;
	}
	return 0;
}

/* Find "#N 0xADDRESS". The frame runs to the end of the line. */
static bool find_head(struct ts_text line, struct ts_log_frame *frame, struct head *ret)
{
	if (!(ret->blanks = find_number(&line, frame, true)))
		return false;
	ret->rest = line;
	if (!ts_scan_hex(&ret->rest, &frame->runtime_address))
		return false;
	ret->digits = ret->rest.data - line.data - strlen("0x");
	ret->is_padded = ret->digits == 8 || (ret->digits == 16 && line.data[2] == '0');
	ret->rest = ts_trim_end(ret->rest);
	frame->address = frame->runtime_address;
	frame->extent = ts_text_between(frame->extent.data, ts_text_end(ret->rest));
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	return true;
}

/* These writers align their numbers to two digits, and sanitizers do not. */
static bool is_aligned(const struct ts_log_state *state, const struct ts_log_frame *frame,
		       const struct head *head)
{
	return head->blanks == 2 || (state->style == frame->style && frame->number >= 10);
}

/* "FUNCTION (ARGUMENTS)", and then perhaps " at PLACE" or " from PATH". */
static bool parse_gdb_call(struct ts_text call, struct ts_log_frame *frame)
{
	const char *at = ts_text_find_last(call, TS_TEXT(") at "));
	const char *from = ts_text_find_last(call, TS_TEXT(") from "));
	const char *end = at ? at : from;
	if (!end && !ts_ends_with(call, TS_TEXT(")")))
		return false;
	const char *bracket =
		ts_open_bracket(ts_text_between(call.data, end ? end : ts_text_end(call) - 1));
	if (!bracket || bracket < call.data + 2 || bracket[-1] != ' ')
		return false;
	ts_log_name(frame, ts_text_between(call.data, bracket - 1));
	frame->span = call;
	frame->tail = ts_text_between(bracket, ts_text_end(call));
	frame->is_finished |= at || bracket[1] != ')';
	if (at)
		frame->place = ts_text_between(at + strlen(") at "), ts_text_end(call));
	else if (from)
		frame->path = ts_text_between(from + strlen(") from "), ts_text_end(call));
	return true;
}

/* gdb leaves out the address of an inlined call, and of a line's first instruction. */
static bool parse_gdb_without_address(const struct ts_log_state *state, struct ts_text line,
				      struct ts_log_frame *frame)
{
	struct head head = { .blanks = find_number(&line, frame, false) };
	if (!head.blanks || !is_aligned(state, frame, &head))
		return false;
	line = ts_trim_end(line);
	frame->extent = ts_text_between(frame->extent.data, ts_text_end(line));
	if (!ts_text_equal(line, TS_TEXT("<signal handler called>")))
		return parse_gdb_call(line, frame) && ts_has_place(frame->place);
	frame->span = frame->function = line;
	return frame->is_finished = true;
}

bool ts_parse_gdb(const struct ts_log_state *state, struct ts_text line, struct ts_log_frame *frame)
{
	struct head head;
	if (!find_head(line, frame, &head))
		return parse_gdb_without_address(state, line, frame);
	return head.is_padded && is_aligned(state, frame, &head) &&
	       ts_scan(&head.rest, TS_TEXT(" in ")) && parse_gdb_call(head.rest, frame);
}

/* "Module NAME with build-id ID", or "Module NAME from deb PACKAGE, build-id=ID". */
struct ts_error *ts_list_systemd_modules(struct ts_log_state *state, struct ts_text line)
{
	if (ts_text_find(line, TS_TEXT("dumped core")))
		ts_log_forget_modules(state, TS_LOG_SYSTEMD);
	if (!ts_scan_past(&line, TS_TEXT("odule ")))
		return NULL;
	const char *end = ts_text_find(line, TS_TEXT(" with build-id"));
	if (!end && !(end = ts_text_find(line, TS_TEXT(" from "))))
		return NULL;
	struct ts_text path = ts_text_between(line.data, end);
	if (!ts_scan_past(&line, TS_TEXT("build-id")))
		return NULL;
	ts_scan_all(&line, ispunct);
	ts_scan_blanks(&line);
	return ts_log_list_module(state, (struct ts_listed_module){ .style = TS_LOG_SYSTEMD }, path,
				  ts_scan_all(&line, isxdigit));
}

static void find_listed(const struct ts_log_state *state, struct ts_log_frame *frame)
{
	struct ts_text name = ts_text_base_name(frame->path);
	ts_vector_for_each (module, &state->modules) {
		struct ts_text path = ts_text_of(module->path);
		if (module->style != TS_LOG_SYSTEMD ||
		    !ts_text_equal(ts_text_base_name(path), name))
			continue;
		frame->build_id = ts_text_of(module->build_id);
		if (path.size > frame->path.size)
			frame->path = path;
	}
}

/* "FUNCTION (MODULE + 0xOFFSET)". Before version 244 there is no offset. */
bool ts_parse_systemd(const struct ts_log_state *state, struct ts_text line,
		      struct ts_log_frame *frame)
{
	struct head head;
	if (!find_head(line, frame, &head) || !head.is_padded ||
	    !ts_scan(&head.rest, TS_TEXT(" ")) || !ts_text_cut_suffix(&head.rest, TS_TEXT(")")))
		return false;
	const char *bracket = ts_open_bracket(head.rest);
	if (!bracket || bracket < head.rest.data + 2 || bracket[-1] != ' ')
		return false;
	struct ts_text name = ts_text_between(head.rest.data, bracket - 1);
	frame->path = ts_text_between(bracket + 1, ts_text_end(head.rest));
	const char *plus = ts_text_find_last(frame->path, TS_TEXT(" + 0x"));
	if (plus) {
		frame->path.size = plus - frame->path.data;
		if (!ts_parse_hex(ts_text_between(plus + strlen(" + "), ts_text_end(head.rest)),
				  &frame->address))
			return false;
	} else if (!is_aligned(state, frame, &head) || ts_text_find(frame->path, TS_TEXT("+0x")) ||
		   ts_text_starts_with(name, TS_TEXT("in "))) {
		return false;
	} else {
		frame->origin = TS_FROM_PROCESS;
	}
	ts_log_name(frame, name);
	if (ts_text_equal(frame->path, TS_TEXT("n/a")))
		frame->path.size = 0;
	else
		find_listed(state, frame);
	return true;
}

/* Only its start, since a joined line may go on for long. */
static struct ts_text next_line(const struct ts_log_state *state)
{
	struct ts_text text = state->following;
	text.size = text.size < MAX_NEXT_LINE_SIZE ? text.size : MAX_NEXT_LINE_SIZE;
	return ts_text_next_line(&text);
}

/* With -b, the next line is "[BUILD-ID]@0xBASE+0xOFFSET", where it has stepped back. */
static void read_build_id(struct ts_text rest, struct ts_log_frame *frame)
{
	struct ts_text before = rest;
	uint64_t base, offset;
	if (!ts_scan_past(&rest, TS_TEXT("]@")))
		return;
	before.size = rest.data - strlen("]@") - before.data;
	struct ts_text id = ts_cut_all(&before, isxdigit);
	if (!id.size || !ts_scan_hex(&rest, &base) || !ts_scan(&rest, TS_TEXT("+")) ||
	    !ts_scan_hex(&rest, &offset) || frame->runtime_address - base - offset > 1)
		return;
	frame->build_id = id;
	if (ts_text_equal(frame->path, TS_TEXT(TS_PROGRAM_MODULE)))
		frame->path = id;
	frame->origin = TS_FROM_IMAGE;
	frame->address = frame->runtime_address - base;
	frame->is_pc = frame->address == offset;
}

/* After the address come, each perhaps: " - 1" or as many blanks, the function, and " - PATH". */
bool ts_parse_eu_stack(const struct ts_log_state *state, struct ts_text line,
		       struct ts_log_frame *frame)
{
	struct head head;
	if (!find_head(line, frame, &head) || !head.is_padded || !is_aligned(state, frame, &head) ||
	    ts_text_find(head.rest, TS_TEXT("+0x")) ||
	    ts_text_equal(head.rest, TS_TEXT(" in ???")) ||
	    (head.rest.size && *head.rest.data != ' ') ||
	    (state->style == TS_LOG_GFORTRAN && frame->number > state->number))
		return false;
	struct ts_text rest = head.rest;
	const char *names = ts_text_find(rest, TS_TEXT(" in "));
	if (names)
		rest.size = names - rest.data;
	const char *end = ts_text_end(rest);
	frame->is_pc = ts_text_starts_with(rest, TS_TEXT("    "));
	if (ts_text_equal(rest, TS_TEXT(" - 1")) || ts_text_starts_with(rest, TS_TEXT(" - 1 ")))
		rest = ts_text_skip(rest, strlen(" - 1"));
	const char *dash = ts_text_find(rest, TS_TEXT(" - "));
	if (dash) {
		frame->path = ts_text_between(dash + strlen(" - "), end);
		rest.size = dash - rest.data;
	}
	frame->function = ts_text_trim(rest);
	read_build_id(next_line(state), frame);
	ts_log_end_at(frame, frame->extent.data, ts_text_between(end, ts_text_end(head.rest)));
	return true;
}

static int is_lower_hex(int c)
{
	return isxdigit(c) && !isupper(c);
}

/* libbacktrace has stepped back, and gfortran's older unwinder, which writes capitals, has not.
 * Many handlers print a number and a bare address too, as Envoy once did. */
bool ts_parse_gfortran(const struct ts_log_state *state, struct ts_text line,
		       struct ts_log_frame *frame)
{
	struct head head;
	if (!find_head(line, frame, &head) || ts_text_find(head.rest, TS_TEXT("+0x")))
		return false;
	struct ts_text digits = { head.rest.data - head.digits, head.digits };
	ts_scan_all(&digits, is_lower_hex);
	frame->step = head.blanks == 2 && !digits.size;
	frame->span = head.rest;
	if (ts_text_equal(head.rest, TS_TEXT(" in ???")) ||
	    ts_text_equal(head.rest, TS_TEXT(" (unknown)")))
		return true;
	frame->is_doubtful = head.blanks != 2;
	if (!head.rest.size)
		return frame->address >= TS_LOWEST_BARE_ADDRESS;
	if (head.blanks != 2 || !ts_scan(&head.rest, TS_TEXT(" in ")))
		return false;
	const char *at = ts_text_find(head.rest, TS_TEXT(" at "));
	ts_log_finish(frame, at ? ts_text_between(head.rest.data, at) : head.rest);
	struct ts_text place =
		at ? ts_text_between(at, ts_text_end(head.rest)) : ts_trim_end(next_line(state));
	if (ts_scan(&place, TS_TEXT(" at ")) || ts_scan_past(&place, TS_TEXT("\tat ")))
		frame->place = place;
	return true;
}

/* "at 0xADDRESS: FUNCTION", or "by", and then perhaps "(in PATH)" or "(PLACE)". */
bool ts_parse_valgrind(const struct ts_log_state *state, struct ts_text line,
		       struct ts_log_frame *frame)
{
	(void)state;
	const char *start = ts_text_find(line, TS_TEXT("  by 0x"));
	frame->begins_stack = !start;
	if (!start && !(start = ts_text_find(line, TS_TEXT("  at 0x"))))
		return false;
	struct ts_text rest = ts_text_between(start + strlen("  at "), ts_text_end(line));
	if (!ts_scan_hex(&rest, &frame->address) || !ts_scan(&rest, TS_TEXT(": ")))
		return false;
	struct ts_text call = rest = ts_trim_end(rest);
	frame->extent = ts_text_between(start + strlen("  "), ts_text_end(rest));
	frame->runtime_address = frame->address;
	const char *bracket = ts_text_find(rest, TS_TEXT(" (in "));
	bool has_path = bracket;
	if (!ts_text_cut_suffix(&call, TS_TEXT(")")) ||
	    (!has_path && !(bracket = ts_text_find_last(call, TS_TEXT(" (")))))
		return ts_text_equal(frame->span = rest, TS_TEXT("???"));
	ts_log_name(frame, ts_text_between(rest.data, bracket));
	frame->span = rest;
	frame->tail = ts_text_between(bracket + 1, ts_text_end(rest));
	struct ts_text inside = ts_text_between(bracket + strlen(" ("), ts_text_end(call));
	if (!ts_scan(&inside, TS_TEXT("in "))) {
		frame->place = inside;
		return frame->is_finished = ts_has_place(inside);
	}
	frame->path = inside;
	/* It has better names for its own replacements than their symbols are. */
	frame->is_finished |=
		ts_text_starts_with(ts_text_base_name(inside), TS_TEXT("vgpreload_")) ||
		ts_text_equal(frame->function, TS_TEXT("(below main)"));
	return true;
}
