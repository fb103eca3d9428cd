#include "daemon/trace/log/patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "daemon/trace/log/shapes/parsers.h"

enum {
	MAX_PATTERNS = 16,
	MAX_PATTERN_SIZE = 1024,
	/* A repeat scans without steps, so a long line is searched in overlapping windows. */
	WINDOW_SIZE = 4096,
	STEPS_AT_FIRST = 20000000,
	STEPS_PER_BYTE = 200,
	HEAP_LIMIT_KIB = 8 << 10,
};

enum group {
	ADDRESS,
	RETURN_ADDRESS,
	PC,
	OFFSET,
	MODULE,
	SYMBOL,
	BUILD_ID,
	NUMBER,
	GROUP_COUNT
};

static const char *const group_names[GROUP_COUNT][6] = {
	[ADDRESS] = { "address", "addr" },
	[RETURN_ADDRESS] = { "return_address", "ra" },
	[PC] = { "pc" },
	[OFFSET] = { "offset", "off" },
	[MODULE] = { "module", "path", "binary", "object", "lib" },
	[SYMBOL] = { "symbol", "function", "sym", "func" },
	[BUILD_ID] = { "build_id", "buildid" },
	[NUMBER] = { "number", "frame", "index" },
};

struct pattern {
	pcre2_code *code;
	const char *source;
	pcre2_match_data *match;
	int groups[GROUP_COUNT]; /* Their numbers. Negative for those that it lacks. */
};

struct ts_frame_matcher {
	struct pattern patterns[MAX_PATTERNS];
	size_t count;
	pcre2_match_context *context;
	int64_t steps_left;
};

void ts_frame_matcher_destroy(struct ts_frame_matcher *matcher)
{
	if (!matcher)
		return;
	for (size_t i = 0; i < matcher->count; i++) {
		pcre2_code_free(matcher->patterns[i].code);
		pcre2_match_data_free(matcher->patterns[i].match);
	}
	pcre2_match_context_free(matcher->context);
	free(matcher);
}

/* PCRE2's own limit begins anew at each place in each line, so it bounds no total. */
static int count_step(pcre2_callout_block *block, void *matcher)
{
	(void)block;
	return ((struct ts_frame_matcher *)matcher)->steps_left-- > 0 ? 0 : PCRE2_ERROR_MATCHLIMIT;
}

static struct ts_error *compile(struct pattern *pattern, struct ts_text source)
{
	int code;
	size_t offset;
	pattern->source = source.data;
	if (source.size > MAX_PATTERN_SIZE)
		return ts_error_format(TS_ERROR_BAD_PATTERN,
				       "frame_pattern is longer than %d bytes; give several",
				       MAX_PATTERN_SIZE);
	pattern->code = pcre2_compile((PCRE2_SPTR)source.data, source.size,
				      PCRE2_AUTO_CALLOUT | PCRE2_NEVER_UTF, &code, &offset, NULL);
	if (!pattern->code) {
		PCRE2_UCHAR why[160];
		pcre2_get_error_message(code, why, sizeof(why));
		return ts_error_format(
			TS_ERROR_BAD_PATTERN,
			"frame_pattern '%.200s' is not a valid pattern at character "
			"%zu: %s; write \\ before a character that is meant literally",
			source.data, offset, (const char *)why);
	}
	bool has_address = false;
	for (enum group group = 0; group < GROUP_COUNT; group++) {
		int *number = &pattern->groups[group];
		*number = -1;
		for (const char *const *name = group_names[group]; *name && *number < 0; name++)
			*number =
				pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)*name);
		has_address |= group <= OFFSET && *number >= 0;
	}
	if (!has_address)
		return ts_error_format(
			TS_ERROR_BAD_PATTERN,
			"frame_pattern '%.200s' has no group for the address; name one "
			"address, return_address, pc or offset, as in "
			"(?<module>\\S+) at (?<address>0x[0-9a-f]+)",
			source.data);
	pattern->match = pcre2_match_data_create_from_pattern(pattern->code, NULL);
	return pattern->match ? NULL : &ts_enomem;
}

struct ts_error *ts_frame_matcher_create(const struct ts_string_set *sources,
					 struct ts_frame_matcher **ret)
{
	size_t count = ts_string_set_size(sources);
	*ret = NULL;
	if (count > MAX_PATTERNS)
		return ts_error_format(TS_ERROR_BAD_PATTERN,
				       "frame_pattern is given more than %d times; give fewer",
				       MAX_PATTERNS);
	if (!count)
		return NULL;
	struct ts_frame_matcher *matcher = calloc(1, sizeof(*matcher));
	if (!matcher || !(matcher->context = pcre2_match_context_create(NULL))) {
		free(matcher);
		return &ts_enomem;
	}
	matcher->steps_left = STEPS_AT_FIRST;
	pcre2_set_callout(matcher->context, count_step, matcher);
	pcre2_set_heap_limit(matcher->context, HEAP_LIMIT_KIB);
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++)
		err = compile(&matcher->patterns[matcher->count++], ts_string_set_get(sources, i));
	if (err)
		ts_frame_matcher_destroy(matcher);
	else
		*ret = matcher;
	return err;
}

/* Empty if the group took no part in the match. */
static struct ts_text text_of(const struct pattern *pattern, struct ts_text line, int number)
{
	const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(pattern->match);
	if (number < 0 || bounds[2 * number] == PCRE2_UNSET ||
	    bounds[2 * number] > bounds[(2 * number) + 1])
		return (struct ts_text){ 0 };
	return ts_text_between(line.data + bounds[2 * number],
			       line.data + bounds[(2 * number) + 1]);
}

static bool read_match(const struct pattern *pattern, struct ts_text line, bool is_in_string,
		       struct ts_log_frame *frame)
{
	struct ts_text texts[GROUP_COUNT], whole = text_of(pattern, line, 0);
	for (enum group group = 0; group < GROUP_COUNT; group++)
		texts[group] = text_of(pattern, line, pattern->groups[group]);
	*frame = (struct ts_log_frame){ .function = texts[SYMBOL], .build_id = texts[BUILD_ID] };
	ts_log_set_shape(frame, TS_LOG_PATTERN);
	enum group kind = ADDRESS;
	while (kind < OFFSET && !texts[kind].size)
		kind++;
	struct ts_text address = texts[texts[OFFSET].size ? OFFSET : kind];
	if (!whole.size || !ts_parse_hex(address, &frame->address) || address.data < whole.data ||
	    ts_text_end(address) > ts_text_end(whole))
		return false;
	if (kind == RETURN_ADDRESS)
		frame->rule = TS_RULE_RETURNS;
	frame->is_pc = kind == PC;
	if (texts[OFFSET].size && texts[SYMBOL].size) {
		frame->origin = TS_FROM_SYMBOL;
		frame->symbol = texts[SYMBOL];
	} else if (texts[OFFSET].size) {
		frame->origin = TS_FROM_IMAGE;
	}
	frame->path = texts[MODULE].size ? texts[MODULE] : TS_TEXT(TS_PROGRAM_MODULE);
	frame->has_number = ts_parse_decimal(texts[NUMBER], &frame->number);
	frame->extent = is_in_string ? address : whole;
	struct ts_text rest = ts_text_between(ts_text_end(frame->extent), ts_text_end(line));
	frame->span = (struct ts_text){ rest.data, 0 };
	/* The shape may go on with these words itself, so only a place shows that it has names. */
	if (ts_scan(&rest, TS_TEXT(" in "))) {
		frame->lead = rest = ts_trim_end(rest);
		if (ts_has_place(rest))
			ts_log_finish(frame, rest);
	}
	return true;
}

static struct ts_error *search(struct ts_frame_matcher *matcher, const struct pattern *pattern,
			       struct ts_text line, size_t from, bool is_in_string,
			       struct ts_log_frame *ret, bool *found_ret)
{
	const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(pattern->match);
	for (*found_ret = false; from < line.size && !*found_ret;) {
		bool is_cut = line.size - from > WINDOW_SIZE;
		size_t end = is_cut ? from + WINDOW_SIZE : line.size;
		int status =
			pcre2_match(pattern->code, (PCRE2_SPTR)line.data, end, from,
				    is_cut ? PCRE2_NOTEOL : 0, pattern->match, matcher->context);
		if (status < 0 && status != PCRE2_ERROR_NOMATCH)
			return ts_error_format(
				TS_ERROR_BAD_PATTERN,
				"frame_pattern '%.200s' takes too many steps on '%.*s'; "
				"avoid a repeat inside a repeat, and begin with fixed text",
				pattern->source, TS_TEXT_EXCERPT(line));
		/* What reaches the end of a window may go on behind it. */
		if (status < 0 || (is_cut && bounds[1] == end))
			from = is_cut ? from + (WINDOW_SIZE / 2) : end;
		else if (bounds[0] < from ||
			 !(*found_ret = read_match(pattern, line, is_in_string, ret)))
			from = bounds[1] > from ? bounds[1] : from + 1;
	}
	return NULL;
}

struct ts_error *ts_match_frame(struct ts_frame_matcher *matcher, struct ts_text line, size_t from,
				bool is_in_string, struct ts_log_frame *ret, bool *found_ret)
{
	if (!from)
		matcher->steps_left += (int64_t)line.size * STEPS_PER_BYTE;
	*found_ret = false;
	for (size_t i = 0; i < matcher->count; i++) {
		struct ts_log_frame frame;
		bool is_found;
		/* Each frame of a line has all patterns search the rest again. */
		matcher->steps_left -= i ? (int64_t)(line.size - from) / 16 : 0;
		struct ts_error *err = search(matcher, &matcher->patterns[i], line, from,
					      is_in_string, &frame, &is_found);
		if (err)
			return err;
		if (is_found && (!*found_ret || frame.extent.data < ret->extent.data))
			*ret = frame;
		*found_ret |= is_found;
	}
	return NULL;
}
