/* A log as JSON: its backtraces, and its text with names. */
#include "daemon/report/frames.h"
#include "daemon/report/log/backtraces.h"

struct backtrace_listing {
	const struct ts_trace *log;
	struct ts_json *json;
	struct ts_stream *out;
	bool is_in_stack;
};

static void end_stack(const struct backtrace_listing *listing)
{
	if (!listing->is_in_stack)
		return;
	ts_json_end_array(listing->json);
	ts_json_end_object(listing->json);
}

static struct ts_error *list_entry(void *context, const struct ts_log_entry *entry)
{
	struct backtrace_listing *listing = context;
	struct ts_json *json = listing->json;
	const struct ts_log_frame *frame = entry->frame;
	if (entry->begins_backtrace) {
		end_stack(listing);
		listing->is_in_stack = true;
		ts_json_begin_object(json, NULL);
		ts_json_string(json, "style", ts_backtrace_style(frame));
		ts_json_string(json, "role", ts_stack_role_name(entry->title->role));
		if (*entry->title->cause)
			ts_json_string(json, "cause", entry->title->cause);
		ts_json_begin_array(json, "entries");
	}
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "line", entry->line);
	ts_json_number(json, "text_line", entry->text_line);
	ts_json_number(json, "text_lines", entry->text_lines);
	if (frame->module != TS_NO_MODULE) {
		const struct ts_trace_module *module = &listing->log->modules.data[frame->module];
		ts_json_string(json, "module", module->name);
		if (module->build_id)
			ts_json_string(json, "build_id", module->build_id);
		if (frame->origin == TS_FROM_LINK || entry->answer.count)
			ts_json_hex(json, "address", entry->answer.address);
	}
	if (frame->function.size)
		ts_json_text(json, "logged_function", frame->function);
	ts_write_frames_json(json, entry->answer.frames, entry->answer.count, entry->answer.reason);
	ts_json_end_object(json);
	return ts_stream_pump(listing->out);
}

/* Pass text on as the inside of a JSON string. It never ends in the middle of a character. */
static struct ts_error *quote_text(void *context, struct ts_buffer *text)
{
	struct ts_stream *out = context;
	ts_json_escape(&out->buffer, ts_buffer_view(text));
	text->size = 0;
	return text->failed ? &ts_enomem : ts_stream_pump(out);
}

struct ts_error *ts_write_log_json(const struct ts_report *report)
{
	struct ts_json *json = report->json;
	struct backtrace_listing listing = { .log = report->input->trace,
					     .json = json,
					     .out = report->out };
	ts_json_begin_array(json, "stacks");
	struct ts_error *err = ts_walk_backtraces(report->input, list_entry, &listing);
	if (err)
		return err;
	end_stack(&listing);
	ts_json_end_array(json);

	struct ts_stream text = { .flush = quote_text, .context = report->out };
	ts_json_key(json, "text");
	ts_buffer_char(json->out, '"');
	if (!(err = ts_write_log(&(struct ts_report){ .input = report->input, .out = &text })))
		err = quote_text(report->out, &text.buffer);
	ts_buffer_char(json->out, '"');
	ts_buffer_deinit(&text.buffer);
	return err;
}
