/* What Linux prints of its own stacks, and of a process that it kills. */
#include "daemon/trace/log/shapes/parsers.h"

static int is_in_symbol(int c)
{
	return isalnum(c) || c == '_' || c == '.' || c == '$';
}

/* What stands before the symbol says what the address is. False for a mere pointer to a function.
 */
static bool read_label(struct ts_text before, struct ts_log_frame *frame)
{
	static const char *const pcs[] = { "IP: ",  "IP is at ", "IP  [<", "IP [",
					   "pc : ", "PC is at ", NULL };
	static const char *const links[] = { "lr : ", "LR is at ", "LR [", "ra : ", NULL };
	static const char *const asides[] = { "? ", " in ", " at: ", NULL };
	if (ts_text_any(before, ts_holds, pcs))
		return frame->leads = true;
	if (ts_holds(before, TS_TEXT("WARNING: ")))
		return frame->is_aside = frame->is_pc = true;
	frame->is_aside =
		ts_text_any(before, ts_holds, links) || ts_text_any(before, ts_ends_with, asides);
	return frame->address &&
	       (frame->is_aside || ts_is_log_prefix(before) ||
		ts_ends_with(before, TS_TEXT("] (")) || ts_ends_with(before, TS_TEXT(" from ")) ||
		ts_text_equal(before, TS_TEXT(" ")));
}

/* " [MODULE]" or " [MODULE BUILD-ID]". */
static void scan_module(struct ts_text *rest, struct ts_log_frame *frame)
{
	struct ts_text after = *rest, id = { 0 };
	if (!ts_scan(&after, TS_TEXT(" [")))
		return;
	struct ts_text name = ts_scan_all(&after, is_in_symbol);
	if (ts_scan(&after, TS_TEXT(" ")))
		id = ts_scan_all(&after, isxdigit);
	if (!name.size || !ts_scan(&after, TS_TEXT("]")))
		return;
	frame->path = name;
	frame->build_id = id;
	frame->is_in_kernel_module = true;
	*rest = after;
}

/* "SYMBOL+0xOFFSET/0xSIZE". */
bool ts_parse_kernel(const struct ts_log_state *state, struct ts_text line,
		     struct ts_log_frame *frame)
{
	(void)state;
	struct ts_text rest = line, before;
	/* On ARM, a line may repeat the frame before it: "(callee+0x1/0x2) from (caller+0x3/0x4)".
	 */
	do {
		const char *plus = ts_text_find(rest, TS_TEXT("+0x"));
		if (!plus)
			return false;
		before = ts_text_between(line.data, plus);
		rest = ts_text_between(plus + 1, ts_text_end(line));
		frame->symbol = frame->function = ts_cut_all(&before, is_in_symbol);
		frame->path = TS_TEXT(TS_KERNEL_IMAGE);
		frame->is_in_kernel_module = false;
		frame->build_id.size = 0;
		if (!frame->symbol.size || !ts_scan_hex(&rest, &frame->address) ||
		    !ts_scan(&rest, TS_TEXT("/")) || !ts_scan_hex(&rest, &frame->size) ||
		    !frame->size || frame->address > frame->size)
			return false;
		scan_module(&rest, frame);
	} while (ts_scan(&rest, TS_TEXT(") from ")));
	if (!read_label(before, frame))
		return false;
	if (ts_ends_with(before, TS_TEXT("(")))
		ts_scan(&rest, TS_TEXT(")"));
	if (rest.size && (unsigned char)*rest.data > ' ')
		return false;
	frame->is_pc |= ts_scan(&rest, TS_TEXT(" (P)"));
	frame->is_aside |=
		ts_scan(&rest, TS_TEXT(" (unreliable)")) || ts_scan(&rest, TS_TEXT(" (L)"));
	ts_log_end_at(frame, frame->symbol.data, rest);
	/* As syzbot and decode_stacktrace.sh leave it. */
	struct ts_text place = ts_text_next_word(&rest);
	if (!frame->is_finished && ts_has_place(place) && memchr(place.data, '/', place.size)) {
		frame->is_finished = true;
		frame->place = place;
	}
	return true;
}

/* "segfault at 0 ip ADDRESS ... in NAME[START+SIZE]", or "traps: ... ip:ADDRESS ...". The mapping
 * is that of the segment. Newer kernels put the offset in the file and a comma before it. */
bool ts_parse_dmesg(const struct ts_log_state *state, struct ts_text line,
		    struct ts_log_frame *frame)
{
	(void)state;
	struct ts_text rest = line;
	bool is_segfault = ts_scan_past(&rest, TS_TEXT("segfault at "));
	if (!is_segfault && !ts_scan_past(&rest, TS_TEXT("traps: ")))
		return false;
	const char *start = rest.data;
	frame->is_return_address = ts_holds(rest, TS_TEXT(" trap int3 ")); /* It has run by then. */
	if (!ts_scan_past(&rest, is_segfault ? TS_TEXT(" ip ") : TS_TEXT(" ip:")) ||
	    !ts_scan_digits(&rest, &frame->runtime_address) ||
	    !ts_scan_past(&rest, TS_TEXT(" in ")))
		return false;
	struct ts_text name = rest;
	uint64_t mapping;
	do {
		if (!ts_scan_past(&rest, TS_TEXT("[")))
			return false;
		frame->path = ts_text_between(name.data, rest.data - 1);
	} while (!ts_scan_digits(&rest, &mapping) ||
		 (ts_scan(&rest, TS_TEXT(",")) && !ts_scan_digits(&rest, &mapping)) ||
		 !ts_scan(&rest, TS_TEXT("+")) || !ts_scan_digits(&rest, &frame->size) ||
		 !ts_scan(&rest, TS_TEXT("]")));
	frame->address = frame->runtime_address - mapping;
	frame->is_pc = !frame->is_return_address;
	frame->begins_stack = true;
	if (ts_ends_with(frame->path, TS_TEXT(" (deleted)")))
		frame->path.size -= strlen(" (deleted)");
	ts_log_end_at(frame, start, rest);
	return frame->address < frame->size;
}
