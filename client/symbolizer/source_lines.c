#include "client/symbolizer/source_lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/json_tree.h"
#include "common/scan.h"

enum {
	MAX_SOURCE_BYTES = 256 << 20
};

/* LLVM rounds the logarithm up, so 10 and 100 get a digit too few. */
static int width_of_numbers(uint64_t last)
{
	int width = 0;
	for (uint64_t power = 1; power < last; power *= 10)
		width++;
	return width;
}

static void append_lines(FILE *source, uint64_t line, uint64_t count, struct ts_buffer *out)
{
	uint64_t first = line > count / 2 ? line - count / 2 : 1, last = first + count - 1;
	ts_cleanup_free char *bytes = NULL;
	size_t capacity = 0;
	ssize_t size;
	for (uint64_t number = 1; number <= last && (size = getline(&bytes, &capacity, source)) > 0;
	     number++) {
		if (number < first)
			continue;
		struct ts_text text = { bytes, size };
		text.size -= bytes[text.size - 1] == '\n';
		text.size -= text.size && bytes[text.size - 1] == '\r';
		ts_buffer_format(out, "%*" PRIu64 " %c: ", width_of_numbers(last), number,
				 number == line ? '>' : ' ');
		ts_buffer_text(out, text);
		ts_buffer_char(out, '\n');
	}
}

/* False if there is no such file. */
static bool append_source(struct ts_text path, uint64_t line, uint64_t count, struct ts_buffer *out)
{
	ts_cleanup_free char *name = strndup(path.data, path.size);
	struct stat status;
	if (!name || stat(name, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_size > MAX_SOURCE_BYTES || line > UINT32_MAX)
		return false;
	FILE *source = fopen(name, "re");
	if (!source)
		return false;
	append_lines(source, line, count, out);
	fclose(source);
	return true;
}

/* Take @p lead and the number after it off the end of @p text. */
static bool cut_number(struct ts_text *text, struct ts_text lead, uint64_t *ret)
{
	struct ts_text rest = *text;
	while (rest.size && isdigit((unsigned char)rest.data[rest.size - 1]))
		rest.size--;
	if (!ts_parse_decimal(ts_text_skip(*text, rest.size), ret) ||
	    !ts_text_cut_suffix(&rest, lead))
		return false;
	*text = rest;
	return true;
}

static void append_to_text(const struct ts_arguments *arguments, struct ts_text reply_line,
			   uint64_t count, struct ts_buffer *out)
{
	ts_buffer_text(out, reply_line);
	ts_buffer_char(out, '\n');
	struct ts_text place = reply_line;
	uint64_t line, unused;
	struct ts_text rest = place;
	if (ts_text_cut_suffix(&rest, TS_TEXT(")")) &&
	    cut_number(&rest, TS_TEXT(" (discriminator "), &unused))
		place = rest;
	ts_text_cut_suffix(&place, TS_TEXT(" (approximate)"));
	if (!ts_arguments_is(arguments, "style", "gnu"))
		cut_number(&place, TS_TEXT(":"), &unused);
	if (!cut_number(&place, TS_TEXT(":"), &line))
		return;
	if (!ts_arguments_is(arguments, "pretty", "true")) {
		append_source(place, line, count, out);
	} else if (ts_arguments_is(arguments, "functions", "false")) {
		if (!ts_scan_past(&place, TS_TEXT(" (inlined by) ")) &&
		    ts_arguments_is(arguments, "print-address", "true"))
			ts_scan_past(&place, TS_TEXT(": "));
		append_source(place, line, count, out);
	} else {
		/* The name and the path may both hold that word. */
		while (ts_scan_past(&place, TS_TEXT(" at ")) &&
		       !append_source(place, line, count, out))
			continue;
	}
}

static void append_to_json(struct ts_text reply, uint64_t count, struct ts_buffer *out)
{
	ts_cleanup_json json_t *object = ts_json_parse_reply(reply);
	size_t i;
	json_t *frame;
	json_array_foreach (json_object_get(object, "Symbol"), i, frame) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer source = { 0 };
		append_source(ts_text_of(ts_json_member(frame, "FileName")),
			      json_integer_value(json_object_get(frame, "Line")), count, &source);
		out->failed |= source.failed;
		/* Lines that are not UTF-8 are left out. */
		if (source.size)
			json_object_set_new(frame, "Source",
					    json_stringn(source.data, source.size));
	}
	if (object)
		out->failed |= !ts_json_dump(object, JSON_COMPACT | JSON_SORT_KEYS, out);
	else
		ts_buffer_text(out, reply);
	ts_buffer_char(out, '\n');
}

void ts_append_with_source_lines(const struct ts_arguments *arguments, struct ts_text replies,
				 struct ts_buffer *out)
{
	uint64_t count;
	bool is_json = ts_arguments_is(arguments, "style", "json");
	if (!ts_parse_decimal(ts_text_of(ts_arguments_get(arguments, "source-lines", "0")),
			      &count) ||
	    !count || (!is_json && ts_arguments_is(arguments, "verbose", "true"))) {
		ts_buffer_text(out, replies);
		return;
	}
	count = count < UINT32_MAX ? count : UINT32_MAX;
	for (struct ts_text rest = replies; ts_scan_past(&rest, TS_TEXT("\n")); replies = rest) {
		struct ts_text line = { replies.data, replies.size - rest.size - 1 };
		if (is_json)
			append_to_json(line, count, out);
		else
			append_to_text(arguments, line, count, out);
	}
}
