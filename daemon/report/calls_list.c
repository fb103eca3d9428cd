/* The calls one after another, as an indented tree or as a JSON array. */
#include <inttypes.h>

#include "daemon/report/calls.h"
#include "daemon/report/frames.h"

struct call_listing {
	const struct ts_report *report;
	const struct ts_trace *trace;
	uint32_t thread;
};

static void write_thread_change(struct call_listing *listing, uint32_t thread)
{
	const struct ts_string_set *threads = &listing->trace->threads;
	if (thread == listing->thread || ts_string_set_size(threads) < 2)
		return;
	listing->thread = thread;
	ts_buffer_format(&listing->report->out->buffer, "# thread %s\n",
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
	struct call_listing *listing = context;
	const struct ts_report *report = listing->report;
	struct ts_buffer *out = &report->out->buffer;
	if (listing->trace->has_clock)
		write_clock(out, listing->trace, call->event);
	else
		write_thread_change(listing, call->event->thread);
	ts_buffer_repeat(out, ' ', (size_t)(call->event->depth - 1) * listing->trace->indent);
	size_t count;
	const struct ts_frame *frames = ts_site_frames(&report->input->sites, call->site, &count);
	for (size_t i = 0; i < count; i++) {
		if (i)
			ts_buffer_string(out, " (inlined by) ");
		ts_buffer_text(out, ts_or_unknown(frames[i].function.demangled));
		if (report->lines) {
			ts_buffer_string(out, " (");
			ts_write_place(out, &frames[i]);
			ts_buffer_char(out, ')');
		}
	}
	ts_buffer_char(out, '\n');
	return ts_stream_pump(listing->report->out);
}

struct ts_error *ts_write_calls(const struct ts_report *report)
{
	struct call_listing listing = { report, report->input->trace, TS_NOT_FOUND };
	return ts_walk_calls(report, write_call_text, &listing);
}

static struct ts_error *write_call_json(void *context, struct ts_call *call)
{
	const struct call_listing *listing = context;
	const struct ts_trace *trace = listing->trace;
	struct ts_json *json = listing->report->json;
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "depth", call->event->depth);
	if (ts_string_set_size(&trace->threads))
		ts_json_text(json, "thread",
			     ts_string_set_get(&trace->threads, call->event->thread));
	if (trace->has_clock)
		ts_write_u64_json(json, "time", call->event->time);
	ts_json_text(json, "module", ts_string_set_get(&trace->module_names, call->site->module));
	ts_json_hex(json, "address", call->site->address);
	size_t count;
	const struct ts_frame *frames =
		ts_site_frames(&listing->report->input->sites, call->site, &count);
	ts_write_frames_json(json, frames, call->site->frame_count, call->site->reason);
	ts_json_end_object(json);
	return ts_stream_pump(listing->report->out);
}

struct ts_error *ts_write_calls_json(const struct ts_report *report)
{
	struct call_listing listing = { report, report->input->trace, TS_NOT_FOUND };
	ts_json_begin_array(report->json, "calls");
	struct ts_error *err = ts_walk_calls(report, write_call_json, &listing);
	ts_json_end_array(report->json);
	return err;
}
