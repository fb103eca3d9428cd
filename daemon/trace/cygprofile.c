#include "daemon/trace/cygprofile.h"

#include <ctype.h>

#include "daemon/trace/build_ids.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/tally.h"

enum {
	CALL_FIELDS = 4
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
struct cygprofile_pass {
	struct ts_lines lines;
	struct ts_mappings mappings;
	const struct ts_cygprofile_dialect *dialect;
};

static void reader_deinit(struct cygprofile_pass *reader)
{
	ts_lines_deinit(&reader->lines);
	ts_mappings_deinit(&reader->mappings);
}

static struct ts_error *add_mapping(struct cygprofile_pass *reader, const struct ts_maps_line *line)
{
	return line->executable ? ts_mappings_add(&reader->mappings, line) : NULL;
}

/* Returns the path of the call's module, which is empty if it has none. */
static struct ts_text locate(const struct cygprofile_pass *reader, uint64_t address,
			     uint64_t *location_ret)
{
	const struct ts_mapping *mapping = reader->dialect->find(&reader->mappings, address);
	if (mapping &&
	    !__builtin_add_overflow(address - mapping->start, mapping->offset, location_ret))
		return ts_string_set_get(&reader->mappings.paths, mapping->path);
	*location_ret = address | TS_LOCATION_UNMAPPED;
	return (struct ts_text){ 0 };
}

struct cygprofile_check {
	struct ts_trace *trace;
	struct cygprofile_pass reader;
	struct ts_build_ids build_ids;
	uint64_t calls;
	struct ts_tally unmapped, skipped;
};

static void check_deinit(struct cygprofile_check *check)
{
	reader_deinit(&check->reader);
	ts_build_ids_deinit(&check->build_ids);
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
static struct ts_error *check_call(struct cygprofile_check *check, const struct call *call)
{
	const struct cygprofile_pass *reader = &check->reader;
	if (!reader->mappings.live.size)
		return no_mapping("this call comes before any executable mapping");
	check->calls++;
	uint64_t location;
	uint32_t thread;
	struct ts_text path = locate(reader, call->address, &location);
	if (!path.size)
		ts_tally_add(&check->unmapped, check->reader.lines.number);
	const struct ts_mapping *mapping = ts_mappings_find(&reader->mappings, call->address);
	struct ts_error *err = path.size ? add_module(check->trace, path, mapping) : NULL;
	return err ? err : ts_trace_add_thread(check->trace, call->thread, &thread);
}

/* A line that is neither a call nor a mapping. */
static struct ts_error *check_other(struct cygprofile_check *check, struct ts_text text)
{
	text = ts_text_trim(text);
	if (!text.size || text.data[0] == '#')
		return ts_build_ids_note(&check->build_ids, text);
	bool begins_as_call = isdigit((unsigned char)text.data[0]);
	bool is_title =
		!begins_as_call && (!check->calls || ts_text_starts_with(text, TS_TEXT("secs")));
	uint64_t title_line = check->reader.dialect->title_line;
	if (title_line ? check->reader.lines.number == title_line : is_title)
		return NULL;
	if (count_words(text) == CALL_FIELDS)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "'%.*s' is not a call; write seconds, microseconds, thread "
				       "and hex address, as in '17 795828 35:36 0x509e105c'",
				       TS_TEXT_EXCERPT(text));
	if (begins_as_call)
		ts_tally_add(&check->skipped, check->reader.lines.number);
	return NULL;
}

static struct ts_error *check_line(struct cygprofile_check *check, struct ts_text text)
{
	struct call call;
	struct ts_maps_line mapping;
	if (parse_call(text, &call))
		return check_call(check, &call);
	return ts_maps_line_parse(text, &mapping) ? add_mapping(&check->reader, &mapping)
						  : check_other(check, text);
}

static struct ts_error *conclude(const struct cygprofile_check *check)
{
	struct ts_trace *trace = check->trace;
	const struct cygprofile_pass *reader = &check->reader;
	if (!reader->mappings.live.size)
		return no_mapping(reader->lines.number ? "there is no executable mapping"
						       : "the log is empty");
	trace->has_clock = true;
	ts_tally_warn(check->skipped, "line", "skipped, since a call has four fields",
		      &trace->warnings);
	ts_tally_warn(check->unmapped, "line", reader->dialect->unmapped, &trace->warnings);
	/* Calls outside every mapping count as the first module's, so there must be one. */
	struct ts_error *err = NULL;
	if (!trace->modules.size && check->calls)
		err = add_module(trace, ts_string_set_get(&reader->mappings.paths, 0), NULL);
	return err ? err : ts_build_ids_apply(&check->build_ids, trace);
}

struct ts_error *ts_cygprofile_open(struct ts_trace *trace,
				    const struct ts_cygprofile_dialect *dialect)
{
	ts_cleanup(check_deinit) struct cygprofile_check check = {
		.trace = trace, .reader = { .lines.file.fd = trace->fd, .dialect = dialect }
	};
	struct ts_error *err = NULL;
	for (struct ts_text text; !err && ts_lines_next(&check.reader.lines, &text);)
		err = check_line(&check, text);
	err = ts_lines_finish(&check.reader.lines, err);
	return err ? err : conclude(&check);
}

static struct ts_event event_of(const struct ts_trace *trace, const struct cygprofile_pass *reader,
				const struct call *call)
{
	struct ts_event event = { .time = call->time,
				  .microseconds = call->microseconds,
				  .thread = ts_string_set_find(&trace->threads, call->thread),
				  .depth = 1,
				  .weight = 1 };
	struct ts_text path = locate(reader, call->address, &event.location);
	if (path.size && trace->modules.size > 1)
		event.module = ts_string_set_find(&trace->module_names, path);
	return event;
}

struct ts_error *ts_cygprofile_read(const struct ts_trace *trace,
				    const struct ts_cygprofile_dialect *dialect,
				    struct ts_event_sink *sink)
{
	ts_cleanup(reader_deinit) struct cygprofile_pass reader = { .lines.file.fd = trace->fd,
								    .dialect = dialect };
	for (struct ts_text text; ts_lines_next(&reader.lines, &text);) {
		struct call call;
		struct ts_maps_line mapping;
		struct ts_error *err = NULL;
		if (!parse_call(text, &call))
			err = ts_maps_line_parse(text, &mapping) ? add_mapping(&reader, &mapping)
								 : NULL;
		else
			err = ts_event_sink_put(sink, event_of(trace, &reader, &call));
		if (err)
			return err;
	}
	return ts_lines_finish(&reader.lines, NULL);
}

static const struct ts_cygprofile_dialect usual = {
	.find = ts_mappings_find, .unmapped = "the address is in none of the mappings before it"
};

static struct ts_error *open_cygprofile(struct ts_trace *trace)
{
	return ts_cygprofile_open(trace, &usual);
}

static struct ts_error *read_cygprofile(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	return ts_cygprofile_read(trace, &usual, sink);
}

const struct ts_reader ts_cygprofile_reader = {
	.kind = "cygprofile",
	.title = "Function log",
	.yields = TS_FORM_STACKS | TS_FORM_CALLS,
	.has_only_first_calls = true,
	.detect = detect_cygprofile,
	.open = open_cygprofile,
	.read = read_cygprofile,
};
