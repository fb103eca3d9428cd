#include "daemon/trace/log/parts.h"

#include "common/scan.h"

/* Take "#N " off @p rest. Some writers align a short number with a second blank. */
static bool scan_number(struct ts_text *rest)
{
	*rest = ts_text_skip(*rest, 1);
	if (!ts_scan_all(rest, isdigit).size || !ts_scan(rest, TS_TEXT(" ")))
		return false;
	ts_scan(rest, TS_TEXT(" "));
	return true;
}

/* What follows the number in all frames but those that ThreadSanitizer or gdb has named. */
static bool continues_frame(struct ts_text rest)
{
	return ts_scan(&rest, TS_TEXT("0x")) || ts_scan(&rest, TS_TEXT("0X")) ||
	       ts_scan(&rest, TS_TEXT("pc ")) || ts_scan(&rest, TS_TEXT("<null>")) ||
	       ts_scan(&rest, TS_TEXT("<signal handler"));
}

/* Whether "0xN)" stands anywhere. The plus before it may be escaped. */
static bool has_offset(struct ts_text text)
{
	for (const char *x; text.size && (x = memchr(text.data, 'x', text.size));) {
		bool follows_zero = x > text.data && x[-1] == '0';
		text = ts_text_between(x + 1, ts_text_end(text));
		struct ts_text rest = text;
		if (follows_zero && ts_scan_all(&rest, isxdigit).size &&
		    ts_scan(&rest, TS_TEXT(")")))
			return true;
	}
	return false;
}

bool ts_log_may_mark_number(struct ts_text text, size_t position)
{
	struct ts_text rest = ts_text_skip(text, position);
	return (position && isdigit((unsigned char)rest.data[-1]) &&
		ts_text_starts_with(rest, TS_TEXT("# "))) ||
	       scan_number(&rest);
}

bool ts_log_may_have_numbered_frame(struct ts_text line)
{
	bool has_number = false;
	struct ts_text rest = line;
	for (const char *mark; rest.size && (mark = memchr(rest.data, '#', rest.size));) {
		rest = ts_text_between(mark, ts_text_end(rest));
		if (mark > line.data && isdigit((unsigned char)mark[-1]) &&
		    ts_text_starts_with(rest, TS_TEXT("# ")))
			return true;
		if (!scan_number(&rest))
			continue;
		if (continues_frame(rest))
			return true;
		has_number = true;
	}
	return has_number && (has_offset(line) || ts_text_find(line, TS_TEXT(") at ")));
}

/* The size of the ")[0xN]" or ") [0xN]" that begins @p text and has no names yet, or 0. */
static size_t glibc_end_size(struct ts_text text)
{
	struct ts_text rest = ts_text_skip(text, 1);
	ts_scan(&rest, TS_TEXT(" "));
	bool is_end = ts_scan(&rest, TS_TEXT("[")) && ts_scan_hex(&rest, &(uint64_t){ 0 }) &&
		      ts_scan(&rest, TS_TEXT("]")) && !ts_text_starts_with(rest, TS_TEXT(" in "));
	return is_end ? text.size - rest.size : 0;
}

static bool has_frame_end(struct ts_text text)
{
	return has_offset(text) || ts_text_find(text, TS_TEXT("(BuildId: "));
}

/* If @p rest goes on with the title of a summary or a global, take its start off @p before. */
static bool cut_title(struct ts_text *before, struct ts_text rest)
{
	return (ts_scan(&rest, TS_TEXT("Y: ")) && ts_text_cut_suffix(before, TS_TEXT("SUMMAR"))) ||
	       (ts_scan(&rest, TS_TEXT("'<null>'")) &&
		ts_text_cut_suffix(before, TS_TEXT("global ")));
}

static size_t part_size(struct ts_text text)
{
	static const bool matters[UINT8_MAX + 1] = {
		['#'] = true, [')'] = true, ['Y'] = true, ['\''] = true, ['{'] = true, ['}'] = true
	};
	const struct ts_text summary = TS_TEXT("SUMMAR");
	size_t searched = 0; /* For the end of a frame. */
	for (size_t i = 1; i < text.size; i++) {
		if (!matters[(unsigned char)text.data[i]])
			continue;
		struct ts_text before = { text.data, i }, rest = ts_text_skip(text, i);
		if (*rest.data == ')') {
			size_t end = glibc_end_size(rest);
			if (end)
				return i + end;
		} else if (ts_scan(&rest, TS_TEXT("}}}"))) {
			return text.size - rest.size;
		} else if (ts_scan(&rest, TS_TEXT("{{{"))) {
			/* A summary stays with its own element. */
			if (!ts_text_starts_with(text, summary) ||
			    has_frame_end(ts_text_skip(before, searched)))
				return i;
			searched = i;
		} else if (*rest.data == '#' && scan_number(&rest)) {
			/* Not every number begins one: a folder may be called "job #7 (linux)". */
			if (continues_frame(rest) || has_frame_end(ts_text_skip(before, searched)))
				return i;
			searched = i;
		} else if (cut_title(&before, ts_text_skip(text, i))) {
			return before.size;
		}
	}
	return text.size;
}

struct ts_text ts_log_next_part(struct ts_text *rest)
{
	struct ts_text part = { rest->data, part_size(*rest) };
	*rest = ts_text_skip(*rest, part.size);
	/* glibc does not mark the start of a path, so what joins two frames would pass for it. */
	while (ts_text_end(part)[-1] == ']' && rest->size && *rest->data &&
	       strchr(" \t,;|", *rest->data))
		*rest = ts_text_skip(*rest, 1);
	return part;
}
