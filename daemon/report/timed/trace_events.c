/* Chrome's trace events.
 *
 * Viewers read times as doubles, which cannot hold nanoseconds since 1970. So times count from the
 * log's first record, whose ticks are in `otherData`. */
#include <inttypes.h>

#include "common/clock.h"
#include "daemon/report/report.h"
#include "daemon/report/timed/snippets.h"

/* Microseconds have four decimals, which tell ticks apart up to 10 GHz. */
#define STEPS_A_SECOND UINT64_C(10000000000)

struct event_writer {
	const struct ts_timed_source *source;
	struct ts_stream *out;
	struct ts_snippets functions, threads;
	struct ts_u64_vector arguments; /* Of the latest entry. */
	bool has_events;

	uint64_t ticks_per_second;
	uint64_t steps_per_tick;       /* 0 unless it is whole. */
	uint64_t second, second_start; /* Of the latest time, to save a division. */
	struct ts_counter microseconds;
};

static void writer_deinit(struct event_writer *writer)
{
	ts_snippets_deinit(&writer->functions);
	ts_snippets_deinit(&writer->threads);
	ts_u64_vector_deinit(&writer->arguments);
}

static void render_function(struct ts_buffer *out, const struct ts_timed_source *source,
			    size_t number)
{
	ts_buffer_string(out, "{\"name\":");
	ts_json_quote(out, source->functions[number].function.demangled);
}

static void render_thread(struct ts_buffer *out, const struct ts_timed_source *source,
			  size_t number)
{
	struct ts_timed_thread thread = source->log->threads.data[number];
	ts_buffer_format(out, "\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"ts\":", thread.pid,
			 thread.tid);
}

static void write_time(struct event_writer *writer, uint64_t ticks)
{
	struct ts_buffer *out = &writer->out->buffer;
	uint64_t rate = writer->ticks_per_second;
	ticks -= writer->source->log->first_ticks;
	if (ticks < writer->second_start || ticks - writer->second_start >= rate) {
		writer->second = ticks / rate;
		writer->second_start = writer->second * rate;
	}
	ticks -= writer->second_start;
	uint64_t steps = writer->steps_per_tick
				 ? ticks * writer->steps_per_tick
				 : (uint64_t)((unsigned __int128)ticks * STEPS_A_SECOND / rate);
	uint32_t microseconds = steps / 10000;
	if (writer->second <= UINT32_MAX)
		ts_counter_append(&writer->microseconds, out,
				  (writer->second * 1000000) + microseconds);
	else
		ts_buffer_format(out, "%" PRIu64 "%06" PRIu32, writer->second, microseconds);
	if (ts_buffer_reserve(out, strlen(".0000"))) {
		out->data[out->size] = '.';
		ts_put_four_digits(out->data + out->size + 1, steps % 10000);
		out->size += strlen(".0000");
	}
}

/* The event stays open for more members. */
static void begin_event(struct event_writer *writer, struct ts_text start, char phase,
			uint32_t thread, uint64_t ticks)
{
	struct ts_buffer *out = &writer->out->buffer;
	if (writer->has_events)
		ts_buffer_string(out, ",\n");
	writer->has_events = true;
	ts_buffer_text(out, start);
	ts_buffer_string(out, ",\"ph\":\"");
	ts_buffer_char(out, phase);
	ts_buffer_text(out, ts_snippet(&writer->threads, thread));
	write_time(writer, ticks);
}

static struct ts_error *end_event(struct event_writer *writer)
{
	ts_buffer_char(&writer->out->buffer, '}');
	return ts_stream_pump(writer->out);
}

static struct ts_error *write_instant(struct event_writer *writer,
				      const struct ts_timed_record *record)
{
	bool is_typed = record->kind == TS_RECORD_TYPED_EVENT;
	struct ts_json json = { &writer->out->buffer, true };
	begin_event(writer,
		    is_typed ? TS_TEXT("{\"name\":\"typed event\"")
			     : TS_TEXT("{\"name\":\"custom event\""),
		    'i', record->thread, record->ticks);
	ts_json_string(&json, "s", "t");
	ts_json_begin_object(&json, "args");
	if (is_typed)
		ts_json_number(&json, "type", record->event_type);
	ts_write_payload(&json, record->payload);
	ts_json_end_object(&json);
	return end_event(writer);
}

static struct ts_error *on_record(void *context, const struct ts_timed_record *record)
{
	struct event_writer *writer = context;
	if (ts_timed_is_event(record))
		return write_instant(writer, record);
	writer->arguments.size = 0;
	for (size_t i = 0; i < record->argument_count; i++)
		if (!ts_u64_vector_append(&writer->arguments, record->arguments[i]))
			return &ts_enomem;
	return NULL;
}

static struct ts_error *on_enter(void *context, const struct ts_timed_call *call)
{
	struct event_writer *writer = context;
	struct ts_buffer *out = &writer->out->buffer;
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	begin_event(writer, ts_snippet(&writer->functions, frame->function), 'B', call->thread,
		    frame->entered);
	for (size_t i = 0; i < writer->arguments.size; i++) {
		ts_buffer_string(out, i ? ",\"arg" : ",\"args\":{\"arg");
		ts_buffer_decimal(out, i);
		ts_buffer_string(out, "\":\"");
		ts_buffer_decimal(out, writer->arguments.data[i]);
		ts_buffer_string(out, i + 1 < writer->arguments.size ? "\"" : "\"}");
	}
	writer->arguments.size = 0;
	return end_event(writer);
}

static struct ts_error *on_exit_of_call(void *context, const struct ts_timed_call *call)
{
	struct event_writer *writer = context;
	begin_event(writer, ts_snippet(&writer->functions, call->stack[call->depth - 1].function),
		    'E', call->thread, call->exited);
	return end_event(writer);
}

struct ts_error *ts_write_trace_events(const struct ts_report *report)
{
	const struct ts_timed_source *source = &report->input->timed;
	if (!source->ticks_per_second)
		ts_warn(report->warnings, "the log has no tick rate, so a tick is shown as a "
					  "nanosecond; give ticks_per_second");
	static const struct ts_timed_visitor visitor = { on_record, on_enter, on_exit_of_call };
	const struct ts_timed_trace *log = source->log;
	uint64_t rate = source->ticks_per_second ? source->ticks_per_second : TS_SECOND;
	ts_cleanup(writer_deinit) struct event_writer writer = {
		.source = source,
		.out = report->out,
		.ticks_per_second = rate,
		.steps_per_tick = STEPS_A_SECOND % rate ? 0 : STEPS_A_SECOND / rate,
	};
	ts_buffer_format(&report->out->buffer,
			 "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"first_ticks\":\"%" PRIu64
			 "\",\"ticks_per_second\":\"%" PRIu64 "\"},\"traceEvents\":[\n",
			 log->first_ticks, rate);
	struct ts_error *err;
	if ((err = ts_snippets_init(&writer.functions, source, log->functions.size,
				    render_function)) ||
	    (err = ts_snippets_init(&writer.threads, source, log->threads.size, render_thread)) ||
	    (err = ts_timed_walk(source->trace, source->cut, &visitor, &writer)))
		return err;
	ts_buffer_string(&report->out->buffer, "\n]}\n");
	return ts_buffer_check(&report->out->buffer);
}
