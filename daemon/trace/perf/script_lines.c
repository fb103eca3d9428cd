#include "daemon/trace/perf/script_lines.h"

#include "common/scan.h"

enum {
	NANOSECOND_DIGITS = 9,
	PERIOD_WIDTH = 10,
};

static bool parse_time(struct ts_text word, uint64_t *ret)
{
	if (!ts_parse_decimal(ts_scan_all(&word, isdigit), ret) || !ts_scan(&word, TS_TEXT(".")))
		return false;
	struct ts_text fraction = ts_scan_all(&word, isdigit);
	for (size_t i = 0; i < NANOSECOND_DIGITS; i++)
		*ret = (*ret * 10) + (i < fraction.size ? fraction.data[i] - '0' : 0);
	return fraction.size && ts_text_equal(word, TS_TEXT(":"));
}

static bool take_id(struct ts_text *word, uint32_t *ret)
{
	uint64_t id = 0;
	bool is_id = ts_scan(word, TS_TEXT("-1")) ||
		     (ts_parse_decimal(ts_scan_all(word, isdigit), &id) && id <= UINT32_MAX);
	*ret = id;
	return is_id;
}

static bool parse_ids(struct ts_text word, struct ts_script_header *header)
{
	uint32_t pid, tid;
	if (!take_id(&word, &pid))
		return false;
	tid = pid;
	bool has_both = ts_scan(&word, TS_TEXT("/"));
	if ((has_both && !take_id(&word, &tid)) || word.size)
		return false;
	header->pid = has_both ? pid : 0;
	header->tid = tid;
	return true;
}

static void parse_event(struct ts_text rest, struct ts_script_header *header)
{
	header->rest = rest;
	struct ts_text word = ts_text_next_word(&rest);
	uint64_t period = 1;
	bool has_period = ts_parse_decimal(word, &period);
	struct ts_text event = has_period ? ts_text_next_word(&rest) : word;
	if (ts_text_cut_suffix(&event, TS_TEXT(":"))) {
		header->event = event;
		header->rest = rest;
	} else if (!has_period || event.size) {
		return;
	}
	header->period = has_period ? period : 1;
}

/* A name may hold blanks and numbers, so the ids are the last number before the time. Without a
 * time, they are the last of the first numbers that is not padded as a period is. */
bool ts_script_header_parse(struct ts_text line, struct ts_script_header *ret)
{
	struct ts_script_header first = { .period = 1 }, last = first;
	struct ts_text rest = line = ts_text_trim(line), after_first = { 0 };
	bool has_ids = false;
	for (struct ts_text word; (word = ts_text_next_word(&rest)).size;) {
		if (has_ids && (last.has_time = parse_time(word, &last.time))) {
			parse_event(rest, &last);
			*ret = last;
			return true;
		}
		if (!parse_ids(word, &last))
			continue;
		last.name = ts_text_trim(ts_text_between(line.data, word.data));
		bool follows_first =
			after_first.data && ts_text_trim(after_first).data == word.data;
		if (!first.name.size ||
		    (follows_first && (rest.data - after_first.data <= PERIOD_WIDTH ||
				       memchr(word.data, '/', word.size)))) {
			first = last;
			after_first = rest;
		}
		has_ids = true;
	}
	rest = ts_text_trim(after_first);
	if (ts_text_starts_with(rest, TS_TEXT("[")))
		ts_text_next_word(&rest);
	first.time = 0;
	parse_event(rest, &first);
	*ret = first;
	return first.name.size;
}

static bool cut_offset(struct ts_text *text, uint64_t *ret)
{
	const char *plus = ts_text_find_last(*text, TS_TEXT("+0x"));
	if (!plus || !ts_parse_hex(ts_text_between(plus + 1, ts_text_end(*text)), ret))
		return false;
	*text = ts_text_between(text->data, plus);
	return true;
}

/* The names of C++ and Java functions have brackets too. */
static struct ts_text cut_module(struct ts_text *text)
{
	const char *path = ts_text_find_last(*text, TS_TEXT("(/"));
	const char *start = path ? path : ts_text_find_last(*text, TS_TEXT("(["));
	if (!start || ts_text_end(*text)[-1] != ')' ||
	    (start > text->data && !ts_is_blank(start[-1])))
		return TS_TEXT("");
	struct ts_text module = ts_text_between(start + 1, ts_text_end(*text) - 1);
	*text = ts_text_trim(ts_text_between(text->data, start));
	return module;
}

static struct ts_text unless_unknown(struct ts_text text)
{
	return ts_text_equal(text, TS_TEXT("[unknown]")) ? TS_TEXT("") : text;
}

bool ts_script_frame_parse(struct ts_text line, struct ts_script_frame *ret)
{
	*ret = (struct ts_script_frame){ 0 };
	if (!ts_parse_hex(ts_text_next_word(&line), &ret->address))
		return false;
	line = ts_text_trim(line);
	if ((ret->is_inlined = ts_text_cut_suffix(&line, TS_TEXT("(inlined)"))))
		line = ts_text_trim(line);
	struct ts_text module = cut_module(&line);
	uint64_t offset;
	if ((ret->is_offset = cut_offset(&module, &offset)))
		ret->address = offset;
	cut_offset(&line, &offset);
	ret->function = unless_unknown(line);
	ret->module = unless_unknown(module);
	return true;
}
