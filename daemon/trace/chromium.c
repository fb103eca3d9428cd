/* Chromium's offset dumps: one decimal offset from the start of the code a line. See
 * docs/cygprofile.md. */
#include <ctype.h>
#include <inttypes.h>

#include "daemon/trace/lines.h"
#include "daemon/trace/trace.h"

enum line_type {
	LINE_NOTHING,
	LINE_OFFSET,
	LINE_WORDS, /* A title, if it comes first. */
	LINE_MALFORMED
};

static enum line_type parse_line(struct ts_text text, uint64_t *offset_ret)
{
	text = ts_text_trim(text);
	if (!text.size || text.data[0] == '#')
		return LINE_NOTHING;
	if (ts_parse_decimal(text, offset_ret))
		return LINE_OFFSET;
	return isdigit((unsigned char)text.data[0]) ? LINE_MALFORMED : LINE_WORDS;
}

/* It begins with an offset, after a title at most, and half of its lines are offsets. */
static bool detect_chromium(struct ts_text head)
{
	size_t lines = 0, offsets = 0;
	for (bool has_title = false; head.size;) {
		enum line_type type = parse_line(ts_text_next_line(&head), &(uint64_t){ 0 });
		if (type == LINE_WORDS && !has_title && !lines) {
			has_title = true;
		} else if (type != LINE_NOTHING) {
			lines++;
			offsets += type == LINE_OFFSET;
			if (!offsets)
				return false;
		}
	}
	return offsets && 2 * offsets >= lines;
}

static struct ts_error *open_chromium(struct ts_trace *trace)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_error *err = NULL;
	bool has_begun = false;
	for (struct ts_text text; !err && ts_lines_next(&lines, &text);) {
		enum line_type type = parse_line(text, &(uint64_t){ 0 });
		if (type == LINE_WORDS && !has_begun)
			ts_warn(&trace->warnings,
				"line %" PRIu64 " is not an offset and was taken for a title",
				lines.number);
		else if (type == LINE_WORDS || type == LINE_MALFORMED)
			err = ts_error_format(
				TS_ERROR_BAD_TRACE,
				"'%.*s' is not an offset; write one decimal number a line",
				TS_TEXT_EXCERPT(text));
		has_begun |= type != LINE_NOTHING;
	}
	uint32_t module;
	if ((err = ts_lines_finish(&lines, err)) ||
	    (err = ts_trace_add_module(trace, TS_TEXT("[binary]"), &module)))
		return err;
	trace->modules.data[module].locations = TS_LOCATION_RELATIVE;
	return NULL;
}

static struct ts_error *read_chromium(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	struct ts_event event = { .depth = 1, .weight = 1 };
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_error *err = NULL;
	for (struct ts_text text; !err && ts_lines_next(&lines, &text);)
		if (parse_line(text, &event.location) == LINE_OFFSET)
			err = ts_event_sink_put(sink, event);
	return err ? err : ts_lines_finish(&lines, NULL);
}

const struct ts_reader ts_chromium_reader = {
	.kind = "chromium",
	.title = "Chromium profile",
	.yields = TS_FORM_STACKS | TS_FORM_CALLS,
	.needs_binary = true,
	.detect = detect_chromium,
	.open = open_chromium,
	.read = read_chromium,
};
