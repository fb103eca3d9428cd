/* The slowest calls, as text and as JSON. */
#include <inttypes.h>

#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/slow_calls.h"

enum {
	LISTED_PARTS = 5
};

static void write_part(const struct ts_timed_source *source, const struct ts_call_part *part,
		       struct ts_text name, struct ts_buffer *text)
{
	ts_buffer_string(text, "    ");
	ts_write_duration(text, source, part->self_ticks, TS_COLUMN_WIDTH);
	ts_buffer_format(text, " %8" PRIu64, part->calls);
	ts_write_duration(text, source, part->typical_self_ticks, TS_COLUMN_WIDTH);
	ts_buffer_format(text, " %8" PRIu64 "  %.*s\n", part->typical_calls, TS_TEXT_ARGS(name));
}

static void write_parts(const struct ts_timed_source *source, const struct ts_slow_call *call,
			const struct ts_slow_call *typical, struct ts_buffer *text)
{
	ts_buffer_string(text, "  where the time went, beside a typical call of");
	ts_write_duration(text, source, typical->ticks, 0);
	ts_buffer_format(text, ":\n    %*s %8s%*s %8s  function\n", TS_COLUMN_WIDTH, "self",
			 "calls", TS_COLUMN_WIDTH, "typical", "calls");
	uint64_t rest = call->ticks, typical_rest = typical->ticks;
	for (size_t i = 0; i < call->parts.size && i < LISTED_PARTS; i++) {
		const struct ts_call_part *part = &call->parts.data[i];
		write_part(source, part, source->functions[part->function].function.demangled,
			   text);
		rest -= part->self_ticks < rest ? part->self_ticks : rest;
		typical_rest -= part->typical_self_ticks < typical_rest ? part->typical_self_ticks
									: typical_rest;
	}
	if (!rest && !typical_rest)
		return;
	ts_buffer_string(text, "    ");
	ts_write_duration(text, source, rest, TS_COLUMN_WIDTH);
	ts_buffer_format(text, " %8s", "");
	ts_write_duration(text, source, typical_rest, TS_COLUMN_WIDTH);
	ts_buffer_format(text, " %8s  (others)\n", "");
}

static struct ts_error *write_call(const struct ts_report *report,
				   const struct ts_slow_calls *found,
				   const struct ts_slow_call *call)
{
	const struct ts_timed_source *source = &report->input->timed;
	struct ts_stream *out = report->out;
	struct ts_timed_thread thread = source->log->threads.data[call->thread];
	struct ts_buffer *text = &out->buffer;
	ts_buffer_string(text, "took");
	ts_write_duration(text, source, call->ticks, 0);
	ts_buffer_string(text, ", self");
	ts_write_duration(text, source, call->self_ticks, 0);
	/* In full, so that it can start a window. */
	uint64_t start = call->entered - source->log->first_ticks;
	if (source->ticks_per_second)
		ts_buffer_format(text, ", at %.9f s", ts_timed_seconds(source, start));
	else
		ts_buffer_format(text, ", at %" PRIu64 " ticks", start);
	ts_buffer_format(text, ", process %" PRIu32 ", thread %" PRIu32 "\n", thread.pid,
			 thread.tid);
	struct ts_error *err = NULL;
	for (uint32_t i = call->link; i != TS_NOT_FOUND && !err; i = found->links.data[i].caller) {
		const struct ts_stack_link *link = &found->links.data[i];
		ts_buffer_string(text, "    ");
		ts_write_function(text, &source->functions[link->function]);
		if (link->has_argument)
			ts_buffer_format(text, "  argument %" PRIu64, link->argument);
		ts_buffer_char(text, '\n');
		err = ts_stream_pump(out);
	}
	write_parts(source, call, &found->typical[call->function], text);
	return err;
}

struct ts_error *ts_write_slowest(const struct ts_report *report)
{
	ts_cleanup(ts_slow_calls_deinit) struct ts_slow_calls found = { 0 };
	struct ts_error *err = ts_find_slow_calls(report, &found);
	for (size_t i = 0; i < found.calls.size && !err; i++)
		err = write_call(report, &found, &found.calls.data[i]);
	return err;
}

static void write_times_json(const struct ts_timed_source *source, const struct ts_slow_call *call,
			     struct ts_json *json)
{
	struct ts_timed_thread thread = source->log->threads.data[call->thread];
	ts_write_u64_json(json, "duration", call->ticks);
	ts_write_u64_json(json, "self", call->self_ticks);
	ts_write_u64_json(json, "entered", call->entered);
	ts_json_number(json, "pid", thread.pid);
	ts_json_number(json, "tid", thread.tid);
}

static void write_parts_json(const struct ts_timed_source *source, const struct ts_slow_call *call,
			     struct ts_json *json)
{
	ts_json_begin_array(json, "parts");
	ts_vector_for_each (part, &call->parts) {
		ts_json_begin_object(json, NULL);
		ts_write_function_json(json, source, part->function);
		ts_json_number(json, "calls", part->calls);
		ts_write_u64_json(json, "self", part->self_ticks);
		ts_json_number(json, "typical_calls", part->typical_calls);
		ts_write_u64_json(json, "typical_self", part->typical_self_ticks);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}

static struct ts_error *write_call_json(const struct ts_report *report,
					const struct ts_slow_calls *found,
					const struct ts_slow_call *call)
{
	const struct ts_timed_source *source = &report->input->timed;
	struct ts_json *json = report->json;
	struct ts_stream *out = report->out;
	ts_json_begin_object(json, NULL);
	write_times_json(source, call, json);
	ts_json_begin_object(json, "typical");
	write_times_json(source, &found->typical[call->function], json);
	ts_json_end_object(json);
	write_parts_json(source, call, json);
	ts_json_begin_array(json, "stack");
	struct ts_error *err = NULL;
	for (uint32_t i = call->link; i != TS_NOT_FOUND && !err; i = found->links.data[i].caller) {
		const struct ts_stack_link *link = &found->links.data[i];
		ts_json_begin_object(json, NULL);
		ts_write_function_json(json, source, link->function);
		if (link->has_argument)
			ts_write_u64_json(json, "argument", link->argument);
		ts_json_end_object(json);
		err = ts_stream_pump(out);
	}
	ts_json_end_array(json);
	ts_json_end_object(json);
	return err;
}

struct ts_error *ts_write_slowest_json(const struct ts_report *report)
{
	struct ts_json *json = report->json;
	ts_cleanup(ts_slow_calls_deinit) struct ts_slow_calls found = { 0 };
	struct ts_error *err = ts_find_slow_calls(report, &found);
	ts_json_number(json, "ticks_per_second", report->input->timed.ticks_per_second);
	ts_write_u64_json(json, "first_ticks", report->input->timed.log->first_ticks);
	ts_json_begin_array(json, "calls");
	for (size_t i = 0; i < found.calls.size && !err; i++)
		err = write_call_json(report, &found, &found.calls.data[i]);
	ts_json_end_array(json);
	return err;
}
