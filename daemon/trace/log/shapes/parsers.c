#include "daemon/trace/log/shapes/parsers.h"

#include "common/cues.h"

bool ts_starts_like_a_path(struct ts_text text)
{
	return ts_scan(&text, TS_TEXT("/")) || ts_scan(&text, TS_TEXT("./")) ||
	       ts_scan(&text, TS_TEXT("../"));
}

/* A web page or a chat keeps a run of blanks by making some of them no-break spaces. */
bool ts_scan_blanks(struct ts_text *rest)
{
	size_t size = rest->size;
	while (ts_scan_all(rest, isblank).size || ts_scan(rest, TS_TEXT("\xc2\xa0")))
		continue;
	return rest->size < size;
}

struct ts_text ts_trim_end(struct ts_text text)
{
	for (size_t size = 1; text.size && size; text.size -= size)
		size = ts_is_blank(text.data[text.size - 1]) ? 1 : ts_final_colour_size(text);
	return text;
}

const char *ts_open_bracket(struct ts_text text)
{
	size_t depth = 0;
	for (size_t i = text.size; i--;) {
		depth += text.data[i] == ')';
		if (text.data[i] == '(' && !depth--)
			return text.data + i;
	}
	return NULL;
}

bool ts_has_place(struct ts_text text)
{
	for (size_t i = 1; i < text.size; i++)
		if (text.data[i - 1] == ':' && isdigit((unsigned char)text.data[i]))
			return true;
	return false;
}

bool ts_is_log_prefix(struct ts_text text)
{
	struct ts_text prefix = ts_trim_end(text);
	if (!prefix.size || ts_final_colour_size(text) || text.size - prefix.size > 1)
		return true;
	char last = ts_text_end(prefix)[-1];
	if (last == 'Z' && prefix.size > 1) /* Of a time. */
		last = ts_text_end(prefix)[-2];
	return prefix.size < text.size &&
	       (isdigit((unsigned char)last) || (last && strchr(":]|>", last)));
}

bool ts_ends_with(struct ts_text text, struct ts_text end)
{
	return ts_text_equal(text, end) || ts_text_cut_suffix(&text, end);
}

struct ts_text ts_cut_all(struct ts_text *text, int (*test)(int))
{
	if (!text->size)
		return *text;
	const char *end = ts_text_end(*text);
	while (text->size && test((unsigned char)text->data[text->size - 1]))
		text->size--;
	return ts_text_between(ts_text_end(*text), end);
}

bool ts_scan_digits(struct ts_text *rest, uint64_t *ret)
{
	struct ts_text after = *rest;
	if (!ts_parse_hex(ts_scan_all(&after, isxdigit), ret))
		return false;
	*rest = after;
	return true;
}

bool ts_log_cut_number(struct ts_text *before, struct ts_log_frame *frame)
{
	struct ts_text text = *before, digits = ts_cut_all(&text, isdigit);
	if (digits.size > TS_MAX_FRAME_DIGITS ||
	    (text.size && !isblank((unsigned char)ts_text_end(text)[-1]) &&
	     !ts_final_colour_size(text)) ||
	    !ts_parse_decimal(digits, &frame->number))
		return false;
	*before = text;
	return frame->has_number = true;
}

void ts_log_finish(struct ts_log_frame *frame, struct ts_text source)
{
	const char *blank = ts_text_find(source, TS_TEXT(" /"));
	if (!blank && ts_has_place(source))
		blank = ts_text_find_last(source, TS_TEXT(" "));
	frame->is_finished = true;
	frame->function = blank ? ts_text_between(source.data, blank) : source;
	if (blank)
		frame->place = ts_text_between(blank + 1, ts_text_end(source));
}

void ts_log_name(struct ts_log_frame *frame, struct ts_text name)
{
	static const char *const unknown[] = { "?", "??", "???", "n/a", "(unknown)", NULL };
	frame->span = name;
	if (ts_has_place(name))
		ts_log_finish(frame, name);
	else if (!ts_text_any(name, ts_text_equal, unknown))
		frame->function = name;
}

void ts_log_end_at(struct ts_log_frame *frame, const char *start, struct ts_text rest)
{
	frame->span = (struct ts_text){ rest.data, 0 };
	frame->extent = ts_text_between(start, rest.data);
	if (ts_scan(&rest, TS_TEXT(" in ")))
		ts_log_finish(frame, ts_trim_end(rest));
}
