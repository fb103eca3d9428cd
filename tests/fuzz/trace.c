/* Traces in text and profiles, of the detected kind and of the kind that a first line "kind=NAME"
 * forces. After a first line "pattern=REGEX", the rest is a log with frames of that shape. */
#include "common/cues.h"
#include "common/inflater.h"
#include "common/maps_line.h"
#include "common/scan.h"
#include "daemon/report/report.h"
#include "daemon/trace/fdata.h"
#include "daemon/trace/log/log.h"
#include "daemon/trace/saved_stacks.h"
#include "tests/fuzz/fuzz.h"

struct reading {
	const struct ts_trace *trace;
	struct ts_buffer events, text;
};

static bool is_utf16(struct ts_text input)
{
	return (input.size && (unsigned char)input.data[0] >= 0xfe) ||
	       ts_text_starts_with(input, TS_TEXT("\0\0\xfe\xff"));
}

static bool is_named(const struct ts_trace *trace, uint64_t location)
{
	return location == TS_LOCATION_CUT || location < ts_string_set_size(&trace->names) ||
	       location - TS_LOCATION_PLACE < ts_string_set_size(&trace->profile.places);
}

static struct ts_error *keep_events(void *context, const struct ts_event *events, size_t count)
{
	struct reading *reading = context;
	size_t threads = ts_string_set_size(&reading->trace->threads);
	for (const struct ts_event *event = events; event < events + count; event++) {
		TS_REQUIRE(event->module == TS_NO_MODULE
				   ? is_named(reading->trace, event->location)
				   : event->module < reading->trace->modules.size);
		TS_REQUIRE(!event->thread || event->thread < threads);
		TS_REQUIRE(event->depth);
		const uint64_t fields[] = { event->location, event->time,  event->module,
					    event->thread,   event->depth, event->weight };
		ts_buffer_append(&reading->events, fields, sizeof(fields));
	}
	return NULL;
}

static struct ts_error *check_directive(void *context, const struct ts_fdata_record *record)
{
	uint64_t *last_line = context;
	TS_REQUIRE(record->line > *last_line);
	*last_line = record->line;
	for (size_t i = 0; i < record->place_count; i++)
		TS_REQUIRE(record->places[i].kind.size && record->places[i].anchor.size &&
			   record->places[i].offset.size && record->counts[i].size);
	struct ts_text rest = record->text, before, name;
	for (size_t size = rest.size; ts_fdata_next_symbol(&rest, &before, &name); size = rest.size)
		TS_REQUIRE(before.size + name.size + rest.size < size);
	return NULL;
}

/* Frames are rewritten in place, so they must lie in their line, in order. */
static struct ts_error *keep_log_line(void *context, const struct ts_log_line *line)
{
	struct reading *reading = context;
	const char *done = line->text.data;
	ts_vector_for_each (frame, &line->frames) {
		TS_REQUIRE(frame->module == TS_NO_MODULE ||
			   frame->module < reading->trace->modules.size);
		TS_REQUIRE(frame->span.data >= done);
		done = frame->span.data + frame->span.size;
		TS_REQUIRE(done <= line->text.data + line->text.size);
		ts_fuzz_is_one_line(ts_log_own_frame(frame).file);
		ts_fuzz_is_one_line(frame->joint.before);
		ts_fuzz_is_one_line(frame->joint.after);
		const uint64_t fields[] = { frame->style, frame->module, frame->address };
		ts_buffer_append(&reading->events, fields, sizeof(fields));
	}
	ts_buffer_text(&reading->text, line->text);
	ts_buffer_text(&reading->text, line->end);
	return NULL;
}

/* No byte of a log is lost, and the context that it leaves can begin the next piece. */
static void read_log(struct ts_text input, struct reading *reading)
{
	ts_fuzz_succeeds(ts_log_read(reading->trace, keep_log_line, reading));
	if (input.data && !is_utf16(input))
		TS_REQUIRE(ts_text_equal(
			ts_buffer_view(&reading->text),
			ts_text_skip(input, ts_log_facts(reading->trace)->text_offset)));
	reading->text.size = 0;
	ts_log_write_context(reading->trace, (struct ts_log_progress){ 0 }, &reading->text);
	ts_buffer_char(&reading->text, '\n');
	ts_cleanup(ts_trace_closep) struct ts_trace *next = NULL;
	ts_fuzz_succeeds(
		ts_trace_open(ts_fuzz_file(ts_buffer_view(&reading->text)), "piece", &next));
	ts_buffer_deinit(&reading->text);
}

static struct ts_error *add_weights(void *context, const struct ts_event *events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*(uint64_t *)context += events[i].weight;
	return NULL;
}

static uint64_t total_of(const struct ts_trace *trace, size_t value)
{
	uint64_t total = 0;
	ts_fuzz_succeeds(ts_trace_read(trace, value, add_weights, &total));
	return total;
}

static struct ts_error *keep_bytes(void *context, const char *bytes, size_t size)
{
	ts_buffer_append(context, bytes, size);
	return NULL;
}

/* As if a binary had a name for every other address. */
static void name_sites(const struct ts_trace *trace, struct ts_sites *sites)
{
	const struct ts_frame frame = { { TS_TEXT("_Z1fv"), TS_TEXT("f()") }, .line = 1 };
	ts_fuzz_succeeds(ts_sites_collect(sites, trace, TS_EVERY_VALUE));
	ts_vector_for_each (site, &sites->all) {
		site->first_frame = sites->frames.size;
		site->address = site->location;
		if (site->module == TS_NO_MODULE)
			ts_fuzz_succeeds(ts_place_frames(trace, site->location, &sites->frames));
		else if (site->location % 2)
			TS_REQUIRE(ts_frame_vector_append(&sites->frames, frame));
		else
			site->reason = TS_REASON_MODULE_MISSING;
		site->frame_count = sites->frames.size - site->first_frame;
	}
}

/* Written as pprof, a profile is sound, and weighs the same under each value. */
static void write_pprof(const struct ts_trace *trace, ts_report_writer *write)
{
	struct ts_named_trace named = { .trace = trace };
	struct ts_stream out = { 0 };
	ts_cleanup(ts_warnings_deinit) struct ts_warnings warnings = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer plain = { 0 };
	name_sites(trace, &named.sites);
	if (!ts_fuzz_refused(write(&(struct ts_report){ &named, .out = &out, .warnings = &warnings,
							.lines = true, .per_thread = true }))) {
		struct ts_inflater *inflater;
		ts_fuzz_succeeds(ts_inflater_create(keep_bytes, &plain, &inflater));
		ts_fuzz_succeeds(ts_inflater_write(inflater, out.buffer.data, out.buffer.size));
		ts_fuzz_succeeds(ts_inflater_finish(inflater));
		ts_inflater_destroy(inflater);
		ts_cleanup(ts_trace_closep) struct ts_trace *again = NULL;
		ts_fuzz_succeeds(
			ts_trace_open(ts_fuzz_file(ts_buffer_view(&plain)), "pprof", &again));
		TS_REQUIRE(ts_warnings_count(&again->warnings) <=
			   ts_warnings_count(&trace->warnings));
		for (size_t i = 0; trace->values[i].name; i++)
			TS_REQUIRE(total_of(again, i) == total_of(trace, i));
	}
	ts_buffer_deinit(&out.buffer);
	ts_sites_deinit(&named.sites);
}

static struct ts_error *check_saved_stack(void *count, const struct ts_unwind_request *request,
					  const struct ts_unwind_mapping *mappings,
					  const void *stack)
{
	for (size_t i = 0; request->mapping_count != TS_SAME_MAPPINGS && i < request->mapping_count;
	     i++)
		TS_REQUIRE(mappings[i].start < mappings[i].end &&
			   (mappings[i].module < TS_MAX_UNWIND_MODULES ||
			    (request->is_of_dump && mappings[i].module == TS_NO_MODULE)) &&
			   (!i || mappings[i - 1].end <= mappings[i].start));
	ts_fuzz_is_one_line((struct ts_text){ stack, request->stack_size });
	++*(uint64_t *)count;
	return NULL;
}

static struct ts_error *check_remainder(void *count, struct ts_text bytes)
{
	(void)count;
	ts_fuzz_is_one_line(bytes);
	return NULL;
}

/* A job reads a trace again after its reply has begun, so what was accepted must stay readable. */
static const struct ts_reader *read_trace(struct ts_text input, const char *kind,
					  struct ts_buffer *events_ret)
{
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	if (ts_fuzz_refused(ts_trace_open(ts_fuzz_file(input), kind, &trace)))
		return NULL;
	struct reading reading = { .trace = trace };
	uint64_t line = 0;
	if (ts_trace_yields(trace, TS_FORM_DIRECTIVES))
		ts_fuzz_refused(ts_fdata_read(trace, TS_TEXT("FDATA"), check_directive, &line));
	else if (ts_trace_yields(trace, TS_FORM_LOG))
		read_log(input, &reading);
	else
		ts_fuzz_succeeds(ts_trace_read(trace, trace->main_value, keep_events, &reading));
	uint64_t stacks = 0;
	if (trace->reader->read_saved_stacks)
		ts_fuzz_succeeds(trace->reader->read_saved_stacks(
			trace,
			&(struct ts_stack_sink){ check_saved_stack, check_remainder, &stacks }));
	TS_REQUIRE(stacks == trace->saved_stacks);
	if (ts_trace_yields(trace, TS_FORM_SAMPLES))
		write_pprof(trace, ts_write_pprof);
	if (ts_trace_yields(trace, TS_FORM_PPROF))
		write_pprof(trace, ts_rewrite_pprof);
	*events_ret = reading.events;
	return trace->reader;
}

/* Line ends from Windows must make no difference. */
static void read_with_crlf(struct ts_text input, const char *kind, struct ts_text expected)
{
	if (!input.size || memchr(input.data, '\r', input.size) ||
	    memchr(input.data, 0, input.size) || is_utf16(input))
		return;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer events = { 0 };
	while (input.size) {
		ts_buffer_text(&text, ts_fuzz_take(&input, TS_TEXT("\n")));
		if (input.data[-1] == '\n')
			ts_buffer_string(&text, "\r\n");
	}
	TS_REQUIRE(read_trace(ts_buffer_view(&text), kind, &events));
	TS_REQUIRE(ts_text_equal(ts_buffer_view(&events), expected));
}

static void read_maps_line(struct ts_text input)
{
	struct ts_text text = ts_fuzz_take(&input, TS_TEXT("\n"));
	struct ts_maps_line line;
	if (ts_maps_line_parse(text, &line) && line.path.size)
		TS_REQUIRE(line.path.data > text.data &&
			   line.path.data + line.path.size <= text.data + text.size);
}

static void check_cues(struct ts_text input)
{
	static struct ts_cue_set set;
	if (!set.count)
		ts_cue_set_init(&set, ts_log_cues, ts_log_cue_count);
	struct ts_text line = ts_text_next_line(&input);
	bool has_cue = false;
	for (const struct ts_text *cue = ts_log_cues; cue < ts_log_cues + ts_log_cue_count; cue++)
		has_cue |= *cue->data == '\n' ? ts_text_starts_with(line, ts_text_skip(*cue, 1))
					      : ts_text_find(line, *cue) != NULL;
	TS_REQUIRE(has_cue == (ts_find_cue(&set, line, 0, NULL) < line.size));
}

static void read_by_pattern(struct ts_text input)
{
	struct ts_text line = ts_fuzz_take(&input, TS_TEXT("\n"));
	ts_cleanup_free char *pattern = strndup(line.data, line.size);
	const struct ts_string_vector patterns = { .data = (const char *[]){ pattern }, .size = 1 };
	ts_cleanup(ts_trace_closep) struct ts_trace *log = NULL;
	if (ts_fuzz_refused(ts_trace_open(ts_fuzz_file(input), "crashlog", &log)) ||
	    ts_fuzz_refused(ts_log_add_patterns(log, &patterns)))
		return;
	struct reading reading = { .trace = log };
	read_log(input, &reading);
	ts_buffer_deinit(&reading.events);
}

void ts_fuzz(struct ts_text input)
{
	check_cues(input);
	if (ts_fuzz_skip(&input, TS_TEXT("pattern="))) {
		read_by_pattern(input);
		return;
	}
	ts_cleanup_free char *kind = NULL;
	if (ts_fuzz_skip(&input, TS_TEXT("kind="))) {
		struct ts_text name = ts_fuzz_take(&input, TS_TEXT("\n"));
		kind = strndup(name.data, name.size);
	}
	read_maps_line(input);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer events = { 0 };
	const struct ts_reader *reader = read_trace(input, kind, &events);
	if (reader && !reader->variant && !(reader->yields & (TS_FORM_TIMED | TS_FORM_PPROF)))
		read_with_crlf(input, reader->kind, ts_buffer_view(&events));
}
