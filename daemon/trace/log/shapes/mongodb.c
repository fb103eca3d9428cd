/* MongoDB's frames, which are objects of JSON, and its list of modules. Any other text may stand
 * around them, and the line may be cut short, so they are scanned and not parsed. */
#include "daemon/trace/log/shapes/parsers.h"

#define OFFSET TS_TEXT("\"o\":\"")

struct member {
	struct ts_text key, value;
};

static bool scan_string(struct ts_text *rest, struct ts_text *ret)
{
	ts_scan_blanks(rest);
	if (!ts_scan(rest, TS_TEXT("\"")))
		return false;
	size_t size = 0;
	while (size < rest->size && rest->data[size] != '"')
		size += rest->data[size] == '\\' ? 2 : 1;
	if (size >= rest->size)
		return false;
	*ret = (struct ts_text){ rest->data, size };
	*rest = ts_text_skip(*rest, size + 1);
	return true;
}

/* A member whose value is a string or a number, and the comma after it. */
static bool scan_member(struct ts_text *rest, struct member *ret)
{
	struct ts_text after = *rest;
	if (!scan_string(&after, &ret->key))
		return false;
	ts_scan_blanks(&after);
	if (!ts_scan(&after, TS_TEXT(":")) || (!scan_string(&after, &ret->value) &&
					       !(ret->value = ts_scan_all(&after, isdigit)).size))
		return false;
	ts_scan_blanks(&after);
	ts_scan(&after, TS_TEXT(","));
	*rest = after;
	return true;
}

/* The program is the one without a path. */
struct ts_error *ts_list_mongodb_modules(struct ts_log_state *state, struct ts_text line)
{
	if (!ts_scan_past(&line, TS_TEXT("\"somap\"")))
		return NULL;
	ts_log_forget_modules(state, TS_LOG_MONGODB);
	struct ts_error *err = NULL;
	while (!err && ts_scan_past(&line, TS_TEXT("{"))) {
		struct ts_listed_module module = { .style = TS_LOG_MONGODB };
		struct ts_text path = TS_TEXT(TS_PROGRAM_MODULE), build_id = { 0 };
		for (struct member member; scan_member(&line, &member);) {
			if (ts_text_equal(member.key, TS_TEXT("b")))
				ts_scan_digits(&member.value, &module.start);
			else if (ts_text_equal(member.key, TS_TEXT("path")) && member.value.size)
				path = member.value;
			else if (ts_text_equal(member.key, TS_TEXT("buildId")))
				build_id = member.value;
		}
		if (module.start && ts_scan(&line, TS_TEXT("}")))
			err = ts_log_list_module(state, module, path, build_id);
	}
	return err;
}

static void find_module(const struct ts_log_state *state, uint64_t base, struct ts_log_frame *frame)
{
	frame->runtime_address = base + frame->address;
	ts_vector_for_each (module, &state->modules) {
		if (module->style == TS_LOG_MONGODB && module->start == base) {
			frame->path = ts_text_of(module->path);
			frame->build_id = ts_text_of(module->build_id);
			return;
		}
	}
	frame->path = TS_TEXT(TS_PROGRAM_MODULE);
	frame->origin = TS_FROM_PROCESS;
	frame->address = frame->runtime_address;
}

/* "b" is the module's base and "o" the offset, "s" the symbol and "C" its readable form. The span
 * is empty: the member "frames" goes in last. */
bool ts_parse_mongodb(const struct ts_log_state *state, struct ts_text line,
		      struct ts_log_frame *frame)
{
	const char *offset = ts_text_find(line, OFFSET);
	const char *brace = offset ? memrchr(line.data, '{', offset - line.data) : NULL;
	if (!brace)
		return false;
	struct ts_text rest = ts_text_between(brace + 1, ts_text_end(line));
	uint64_t base = 0;
	bool has_offset = false;
	for (struct member member; scan_member(&rest, &member);) {
		if (ts_text_equal(member.key, TS_TEXT("b")))
			ts_scan_digits(&member.value, &base);
		else if (ts_text_equal(member.key, TS_TEXT("o")))
			has_offset = ts_parse_hex(member.value, &frame->address);
		else if (ts_text_equal(member.key, TS_TEXT("s")) ||
			 ts_text_equal(member.key, TS_TEXT("C")))
			frame->function = member.value;
	}
	frame->span = (struct ts_text){ rest.data, 0 };
	frame->extent = ts_text_between(brace, rest.data);
	frame->is_finished = ts_text_starts_with(rest, TS_TEXT("\"frames\":"));
	if (!has_offset || !base || base % TS_LOWEST_BARE_ADDRESS ||
	    !(frame->is_finished || ts_text_starts_with(rest, TS_TEXT("}"))))
		return false;
	find_module(state, base, frame);
	/* Since 4.4, a line for each frame follows the line with all. `number` tells them apart. */
	struct ts_text before = ts_text_between(line.data, brace);
	frame->number = ts_ends_with(before, TS_TEXT("\"frame\":"));
	frame->begins_stack = ts_ends_with(before, TS_TEXT("[")) || frame->number != state->number;
	return true;
}
