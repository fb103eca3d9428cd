/* The calls one after another, as an indented tree or as a JSON array. */
#include <inttypes.h>

#include "daemon/report/calls.h"
#include "daemon/report/frames.h"

struct listing {
	const struct ts_calls *calls;
	struct ts_stream *out;
	struct ts_json *json;
	uint32_t thread;
};

static void write_thread_change(struct listing *listing, uint32_t thread)
{
	const struct ts_string_set *threads = &listing->calls->trace->threads;
	if (thread == listing->thread || ts_string_set_size(threads) < 2)
		return;
	listing->thread = thread;
	ts_buffer_format(&listing->out->buffer, "# thread %s\n",
			 ts_string_set_get(threads, thread).data);
}

static void write_clock(struct ts_buffer *out, const struct ts_trace *trace,
			const struct ts_event *event)
{
	ts_buffer_format(out, "%" PRIu64 " %06" PRIu32 "\t%s\t", ts_event_seconds(event),
			 event->microseconds,
			 ts_string_set_get(&trace->threads, event->thread).data);
}

static struct ts_error *write_call_text(void *context, struct ts_call *call)
{
	struct listing *listing = context;
	const struct ts_calls *calls = listing->calls;
	struct ts_buffer *out = &listing->out->buffer;
	if (calls->trace->has_clock)
		write_clock(out, calls->trace, call->event);
	else
		write_thread_change(listing, call->event->thread);
	ts_buffer_repeat(out, ' ', (size_t)(call->event->depth - 1) * calls->trace->indent);
	size_t count;
	const struct ts_frame *frames = ts_site_frames(calls->sites, call->site, &count);
	for (size_t i = 0; i < count; i++) {
		if (i)
			ts_buffer_string(out, " (inlined by) ");
		ts_buffer_text(out, ts_or_unknown(frames[i].function.demangled));
		if (calls->lines) {
			ts_buffer_string(out, " (");
			ts_write_place(out, &frames[i]);
			ts_buffer_char(out, ')');
		}
	}
	ts_buffer_char(out, '\n');
	return ts_stream_pump(listing->out);
}

struct ts_error *ts_calls_write_text(const struct ts_calls *calls, struct ts_stream *out)
{
	struct listing listing = { calls, out, NULL, TS_NOT_FOUND };
	return ts_calls_walk(calls, write_call_text, &listing);
}

static struct ts_error *write_call_json(void *context, struct ts_call *call)
{
	const struct listing *listing = context;
	const struct ts_trace *trace = listing->calls->trace;
	struct ts_json *json = listing->json;
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "depth", call->event->depth);
	if (ts_string_set_size(&trace->threads))
		ts_json_text(json, "thread",
			     ts_string_set_get(&trace->threads, call->event->thread));
	if (trace->has_clock) {
		ts_json_key(json, "time");
		ts_buffer_format(json->out, "\"%" PRIu64 "\"", call->event->time);
	}
	ts_json_text(json, "module", ts_string_set_get(&trace->module_names, call->site->module));
	ts_json_hex(json, "address", call->site->address);
	size_t count;
	const struct ts_frame *frames = ts_site_frames(listing->calls->sites, call->site, &count);
	ts_write_frames_json(json, frames, call->site->frame_count, call->site->reason);
	ts_json_end_object(json);
	return ts_stream_pump(listing->out);
}

struct ts_error *ts_calls_write_json(const struct ts_calls *calls, struct ts_json *json,
				     struct ts_stream *out)
{
	struct listing listing = { calls, out, json, TS_NOT_FOUND };
	ts_json_begin_array(json, "calls");
	struct ts_error *err = ts_calls_walk(calls, write_call_json, &listing);
	ts_json_end_array(json);
	return err;
}
