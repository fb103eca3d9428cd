/* What ESP-IDF and Zephyr print of a fault. Their addresses are those of the firmware's ELF file,
 * or of a ROM. */
#include "daemon/trace/log/shapes/parsers.h"

enum {
	XTENSA_CALL_SIZE = 3
};

enum meaning {
	PC,
	LINK, /* A return address, but of the caller only in a leaf. */
	CALL, /* In no stack, and stepped back. */
};

struct label {
	const char *text;
	enum meaning meaning;
};

/* An address with or without `0x`, of a pointer's width. */
static bool scan_register(struct ts_text *rest, struct ts_log_frame *frame)
{
	ts_scan_blanks(rest);
	bool has_prefix = ts_scan(rest, TS_TEXT("0x"));
	struct ts_text digits = ts_scan_all(rest, isxdigit);
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	return (has_prefix || digits.size == 8 || digits.size == 16) &&
	       (!rest->size || (unsigned char)*rest->data <= ' ') &&
	       ts_parse_hex(digits, &frame->address) && frame->address;
}

/* The first of @p labels, which end with a zeroed one, that is in the line. */
static bool parse_labelled(const struct label *labels, struct ts_text line,
			   struct ts_log_frame *frame)
{
	for (; labels->text; labels++) {
		struct ts_text rest = line, label = ts_text_of(labels->text);
		if (!ts_scan_past(&rest, label))
			continue;
		const char *start = rest.data - label.size;
		if (!scan_register(&rest, frame))
			continue;
		frame->leads = labels->meaning == PC;
		frame->is_aside = !frame->leads;
		frame->is_return_address = labels->meaning == LINK;
		ts_log_end_at(frame, start, rest);
		return true;
	}
	return false;
}

/* "Backtrace: 0xADDRESS:0xSTACK ...". It has taken a call's size off each, the first included. */
static bool parse_esp_backtrace(const struct ts_log_state *state, struct ts_text rest,
				struct ts_log_frame *frame)
{
	const size_t size = strlen("0x400d1234");
	if (!state->in_line && !ts_scan_past(&rest, TS_TEXT("Backtrace:")))
		return false;
	const char *colon = ts_text_find(rest, TS_TEXT(":0x"));
	if (!colon || (size_t)(colon - rest.data) < size ||
	    (size_t)(ts_text_end(rest) - colon) <= size)
		return false;
	/* Some versions leave out the blank after the first. */
	struct ts_text address = { colon - size, size }, stack = { colon + 1, size };
	uint64_t pointer;
	if (!ts_scan_hex(&address, &frame->address) || address.size ||
	    !ts_scan_hex(&stack, &pointer) || stack.size)
		return false;
	rest = ts_text_between(stack.data, ts_text_end(rest));
	const char *next = ts_text_find(rest, TS_TEXT(" 0x"));
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	frame->step = XTENSA_CALL_SIZE;
	frame->begins_stack = !state->in_line;
	ts_log_end_at(frame, colon - size, next ? ts_text_between(rest.data, next) : rest);
	return true;
}

bool ts_parse_esp_idf(const struct ts_log_state *state, struct ts_text line,
		      struct ts_log_frame *frame)
{
	static const struct label labels[] = { { "PC      : ", PC },
					       { "MEPC    : ", PC },
					       { "RA      : ", LINK },
					       { "called at PC ", CALL },
					       { 0 } };
	return parse_esp_backtrace(state, line, frame) || parse_labelled(labels, line, frame);
}

/* "N: ra: ADDRESS" or "lr: ", perhaps with another register before it and "[SYMBOL+0xN]" after. */
static bool parse_call_trace(struct ts_text line, struct ts_log_frame *frame)
{
	const char *label = ts_text_find(line, TS_TEXT(" ra: "));
	if (!label && !(label = ts_text_find(line, TS_TEXT(" lr: "))))
		return false;
	struct ts_text before = ts_trim_end(ts_text_between(line.data, label));
	struct ts_text rest = ts_text_between(label + strlen(" ra: "), ts_text_end(line));
	const char *other = ts_text_find_last(before, TS_TEXT(" fp: "));
	if (other || (other = ts_text_find_last(before, TS_TEXT(" sp: "))))
		before = ts_trim_end(ts_text_between(before.data, other));
	if (!ts_text_cut_suffix(&before, TS_TEXT(":")) || !ts_log_cut_number(&before, frame) ||
	    !scan_register(&rest, frame))
		return false;
	struct ts_text after = rest;
	if (ts_scan(&after, TS_TEXT(" ["))) {
		struct ts_text symbol = ts_scan_field(&after, ']');
		frame->function = ts_scan_field(&symbol, '+');
		rest = after;
	}
	ts_log_end_at(frame, ts_text_end(before), rest);
	return true;
}

bool ts_parse_zephyr(const struct ts_log_state *state, struct ts_text line,
		     struct ts_log_frame *frame)
{
	static const struct label labels[] = { { "instruction address (r15/pc): ", PC },
					       { "instruction address = ", PC },
					       { "r14/lr: ", LINK },
					       { " mepc: ", PC },
					       { "  ra: ", LINK },
					       { "ELR_ELn: ", PC },
					       { "EIP: ", PC },
					       { "RIP: ", PC },
					       { 0 } };
	(void)state;
	if (parse_call_trace(line, frame))
		return true;
	frame->has_number = false;
	if (!parse_labelled(labels, line, frame))
		return false;
	if (ts_text_starts_with(frame->extent, TS_TEXT("r14")))
		frame->address &= ~UINT64_C(1); /* Thumb's mark. */
	/* Many a dump of registers has x86's, so those count only as errors of Zephyr's log. */
	return !ts_text_starts_with(ts_text_skip(frame->extent, 1), TS_TEXT("IP: ")) ||
	       ts_text_find(line, TS_TEXT("<err> ")) || ts_text_starts_with(line, TS_TEXT("E: "));
}
