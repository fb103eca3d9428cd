/* Cygprofile logs: lines of /proc/PID/maps, and one call a line as "SEC USEC PID:TID ADDRESS". See
 * docs/cygprofile.md.
 *
 * The dialect of symbolize.py knows one module, that of line 1, and does not read line 2. */
#include <ctype.h>
#include <inttypes.h>

#include "daemon/trace/build_ids.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/mappings.h"

enum {
	CALL_FIELDS = 4,
	SCRIPT_TITLE_LINE = 2
};

struct call {
	uint64_t time, address;
	uint32_t microseconds;
	struct ts_text thread;
};

static bool parse_call(struct ts_text text, struct call *call)
{
	uint64_t seconds, microseconds;
	if (!ts_parse_decimal(ts_text_next_word(&text), &seconds) ||
	    !ts_parse_decimal(ts_text_next_word(&text), &microseconds) || microseconds > UINT32_MAX)
		return false;
	call->microseconds = microseconds;
	call->thread = ts_text_next_word(&text);
	return ts_parse_hex(ts_text_next_word(&text), &call->address) &&
	       !ts_text_next_word(&text).size &&
	       !__builtin_mul_overflow(seconds, TS_MICROSECONDS_A_SECOND, &call->time) &&
	       !__builtin_add_overflow(call->time, microseconds, &call->time);
}

static size_t count_words(struct ts_text text)
{
	size_t count = 0;
	while (ts_text_next_word(&text).size)
		count++;
	return count;
}

/* Crash logs hold mappings too, so there must be a call with a process and a thread, or the title
 * of the calls, or calls and next to nothing else. Without a mapping, the call must come first. */
static bool detect_cygprofile(struct ts_text head)
{
	size_t mappings = 0, calls = 0, others = 0;
	while (head.size) {
		struct ts_text line = ts_text_next_line(&head), text = ts_text_trim(line);
		if (parse_call(text, &(struct call){ 0 }) && memchr(text.data, ':', text.size) &&
		    (mappings || others <= 1))
			return true;
		if (mappings && (ts_text_starts_with(text, TS_TEXT("secs")) ||
				 ts_text_equal(text, TS_TEXT("START"))))
			return true;
		if (ts_maps_line_parse(line, &(struct ts_maps_line){ 0 }))
			mappings++;
		else if (text.size && isdigit((unsigned char)text.data[0]))
			calls += count_words(text) == CALL_FIELDS;
		else if (text.size && text.data[0] != '#')
			others++;
	}
	return mappings && calls && others <= 1;
}

/* What both passes keep as they go, since a mapping holds only for the calls after it. */
struct reader {
	struct ts_lines lines;
	struct ts_mappings mappings;
	struct ts_maps_line first; /* The first executable mapping, without its path. */
	bool as_script;
};

static void reader_deinit(struct reader *reader)
{
	ts_lines_deinit(&reader->lines);
	ts_mappings_deinit(&reader->mappings);
}

static struct reader reader_of(const struct ts_trace *trace)
{
	return (struct reader){ .lines.file.fd = trace->fd,
				.as_script = trace->format->dialect != NULL };
}

static struct ts_error *add_mapping(struct reader *reader, const struct ts_maps_line *line)
{
	if (!line->executable)
		return NULL;
	if (!reader->first.executable)
		reader->first = (struct ts_maps_line){ .start = line->start,
						       .offset = line->offset,
						       .executable = true };
	return ts_mappings_add(&reader->mappings, line);
}

static bool is_unread(const struct reader *reader)
{
	return reader->as_script && reader->lines.number == SCRIPT_TITLE_LINE;
}

static bool is_dropped(const struct reader *reader, const struct call *call)
{
	return reader->as_script && call->address <= reader->first.start;
}

/* Returns the path of the call's module, which is empty if it has none. */
static struct ts_text locate(const struct reader *reader, uint64_t address, uint64_t *location_ret)
{
	const struct ts_mapping *mapping = ts_mappings_find(&reader->mappings, address);
	const struct ts_mapping endless = { .start = reader->first.start,
					    .offset = reader->first.offset };
	if (reader->as_script && (!mapping || mapping->path))
		mapping = mapping ? NULL : &endless;
	if (mapping &&
	    !__builtin_add_overflow(address - mapping->start, mapping->offset, location_ret))
		return ts_string_set_get(&reader->mappings.paths, mapping->path);
	*location_ret = address | TS_LOCATION_UNMAPPED;
	return (struct ts_text){ 0 };
}

/* Lines of one sort that deserve one warning together. */
struct tally {
	uint64_t count, first_line;
};

struct survey {
	struct ts_trace *trace;
	struct reader reader;
	struct ts_build_ids build_ids;
	uint64_t calls;
	struct tally unmapped, dropped, skipped;
};

static void survey_deinit(struct survey *survey)
{
	reader_deinit(&survey->reader);
	ts_build_ids_deinit(&survey->build_ids);
}

static void count_line(const struct survey *survey, struct tally *tally)
{
	if (!tally->count++)
		tally->first_line = survey->reader.lines.number;
}

static void warn_of(const struct survey *survey, struct tally tally, const char *what)
{
	struct ts_warnings *warnings = &survey->trace->warnings;
	if (tally.count == 1)
		ts_warn(warnings, "line %" PRIu64 ": %s", tally.first_line, what);
	else if (tally.count)
		ts_warn(warnings, "line %" PRIu64 " and %" PRIu64 " more: %s", tally.first_line,
			tally.count - 1, what);
}

static struct ts_error *no_mapping(const char *fault)
{
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "%s; begin the log with the binary's r-xp line of /proc/PID/maps",
			       fault);
}

/* @p mapping holds the call, unless it is NULL. */
static struct ts_error *add_module(struct ts_trace *trace, struct ts_text path,
				   const struct ts_mapping *mapping)
{
	size_t known = trace->modules.size;
	uint32_t number;
	struct ts_error *err = ts_trace_add_module(trace, path, &number);
	if (err)
		return err;
	struct ts_trace_module *module = &trace->modules.data[number];
	module->locations = TS_LOCATION_FILE_OFFSET;
	if (mapping && number == known)
		module->placement =
			(struct ts_placement){ mapping->start, mapping->end, mapping->offset };
	else if (!mapping || mapping->start != module->placement.start)
		module->placement = (struct ts_placement){ 0 };
	return NULL;
}

/* Only a mapping that has calls becomes a module, so that no other needs a binary. */
static struct ts_error *survey_call(struct survey *survey, const struct call *call)
{
	const struct reader *reader = &survey->reader;
	if (!reader->first.executable)
		return no_mapping("this call comes before any executable mapping");
	if (is_unread(reader)) {
		ts_warn(&survey->trace->warnings,
			"line 2 is a call but is skipped as the title; put a title before it");
		return NULL;
	}
	if (is_dropped(reader, call)) {
		count_line(survey, &survey->dropped);
		return NULL;
	}
	survey->calls++;
	uint64_t location;
	uint32_t thread;
	struct ts_text path = locate(reader, call->address, &location);
	if (!path.size)
		count_line(survey, &survey->unmapped);
	const struct ts_mapping *mapping = ts_mappings_find(&reader->mappings, call->address);
	struct ts_error *err = path.size ? add_module(survey->trace, path, mapping) : NULL;
	return err ? err : ts_trace_add_thread(survey->trace, call->thread, &thread);
}

/* A line that is neither a call nor a mapping. */
static struct ts_error *survey_other(struct survey *survey, struct ts_text text)
{
	const struct reader *reader = &survey->reader;
	text = ts_text_trim(text);
	if (!text.size || text.data[0] == '#')
		return ts_build_ids_note(&survey->build_ids, text);
	bool begins_as_call = isdigit((unsigned char)text.data[0]);
	bool is_title = !begins_as_call && !reader->as_script &&
			(!survey->calls || ts_text_starts_with(text, TS_TEXT("secs")));
	if (is_title || is_unread(reader))
		return NULL;
	if (count_words(text) == CALL_FIELDS)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "'%.*s' is not a call; write seconds, microseconds, thread "
				       "and hex address, as in '17 795828 35:36 0x509e105c'",
				       TS_TEXT_EXCERPT(text));
	if (begins_as_call)
		count_line(survey, &survey->skipped);
	return NULL;
}

static struct ts_error *survey_line(struct survey *survey, struct ts_text text)
{
	struct reader *reader = &survey->reader;
	struct call call;
	struct ts_maps_line mapping = { 0 };
	if (parse_call(text, &call))
		return survey_call(survey, &call);
	bool is_mapping = ts_maps_line_parse(text, &mapping);
	if (reader->as_script && reader->lines.number == 1 && !mapping.executable)
		return no_mapping("this is not an executable mapping");
	return is_mapping ? add_mapping(reader, &mapping) : survey_other(survey, text);
}

static struct ts_error *conclude(const struct survey *survey)
{
	struct ts_trace *trace = survey->trace;
	const struct reader *reader = &survey->reader;
	if (!reader->first.executable)
		return no_mapping(reader->lines.number ? "there is no executable mapping"
						       : "the log is empty");
	trace->has_clock = true;
	warn_of(survey, survey->skipped, "skipped, since a call has four fields");
	warn_of(survey, survey->dropped,
		"skipped, since the address is not above the mapping's start");
	warn_of(survey, survey->unmapped,
		reader->as_script ? "the address is in another file than that of line 1"
				  : "the address is in none of the mappings before it");
	/* Calls outside every mapping count as the first module's, so there must be one. */
	struct ts_error *err = NULL;
	if (!trace->modules.size && (survey->calls || reader->as_script))
		err = add_module(trace, ts_string_set_get(&reader->mappings.paths, 0), NULL);
	return err ? err : ts_build_ids_apply(&survey->build_ids, trace);
}

static struct ts_error *open_cygprofile(struct ts_trace *trace)
{
	ts_cleanup(survey_deinit) struct survey survey = { .trace = trace,
							   .reader = reader_of(trace) };
	struct ts_error *err = NULL;
	for (struct ts_text text; !err && ts_lines_next(&survey.reader.lines, &text);)
		err = survey_line(&survey, text);
	err = ts_lines_finish(&survey.reader.lines, err);
	return err ? err : conclude(&survey);
}

static struct ts_event event_of(const struct ts_trace *trace, const struct reader *reader,
				const struct call *call)
{
	struct ts_event event = { .time = call->time,
				  .microseconds = call->microseconds,
				  .thread = ts_string_set_find(&trace->threads, call->thread),
				  .depth = 1,
				  .kind = TS_EVENT_VISIT };
	struct ts_text path = locate(reader, call->address, &event.location);
	if (path.size && trace->modules.size > 1)
		event.module = ts_string_set_find(&trace->module_names, path);
	return event;
}

static struct ts_error *read_cygprofile(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	ts_cleanup(reader_deinit) struct reader reader = reader_of(trace);
	for (struct ts_text text; ts_lines_next(&reader.lines, &text);) {
		struct call call;
		struct ts_maps_line mapping;
		struct ts_error *err = NULL;
		if (!parse_call(text, &call))
			err = ts_maps_line_parse(text, &mapping) ? add_mapping(&reader, &mapping)
								 : NULL;
		else if (!is_unread(&reader) && !is_dropped(&reader, &call))
			err = ts_event_sink_put(sink, event_of(trace, &reader, &call));
		if (err)
			return err;
	}
	return ts_lines_finish(&reader.lines, NULL);
}

const struct ts_trace_format ts_cygprofile_format = {
	.kind = "cygprofile",
	.detect = detect_cygprofile,
	.open = open_cygprofile,
	.read = read_cygprofile,
	.close = free,
};

const struct ts_trace_format ts_symbolize_py_format = {
	.kind = "cygprofile",
	.dialect = "symbolize.py",
	.open = open_cygprofile,
	.read = read_cygprofile,
	.close = free,
};
