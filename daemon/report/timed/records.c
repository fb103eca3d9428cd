/* The records as they were logged, in YAML and in JSON. */
#include <inttypes.h>
#include <nettle/base64.h>

#include "daemon/report/report.h"
#include "daemon/report/timed/snippets.h"

struct record_writer {
	struct ts_stream *out;
	struct ts_snippets functions, threads;
	struct ts_counter ticks;
	bool has_records;
};

static struct ts_error *write_records(struct record_writer *writer,
				      const struct ts_timed_source *source,
				      ts_snippet_renderer *render_function,
				      ts_snippet_renderer *render_thread,
				      struct ts_timed_visitor visitor)
{
	struct ts_error *err;
	if (!(err = ts_snippets_init(&writer->functions, source, source->log->functions.size,
				     render_function)) &&
	    !(err = ts_snippets_init(&writer->threads, source, source->log->threads.size,
				     render_thread)))
		err = ts_timed_walk(source->trace, source->cut, &visitor, writer);
	ts_snippets_deinit(&writer->functions);
	ts_snippets_deinit(&writer->threads);
	return err;
}

/* Of a valid character of @p length bytes. */
static uint32_t code_point(const char *bytes, size_t length)
{
	uint32_t point = (unsigned char)bytes[0] & (length == 1 ? 0x7fU : 0x7fU >> length);
	for (size_t i = 1; i < length; i++)
		point = (point << 6) | (bytes[i] & 0x3f);
	return point;
}

/* YAML forbids some characters, and takes others for line ends. */
static bool needs_escape(uint32_t point)
{
	return point < ' ' || (point >= 0x7f && point < 0xa0) || point == 0x2028 ||
	       point == 0x2029 || point == 0xfeff || (point >= 0xfffd && point <= 0xffff);
}

static void quote_yaml(struct ts_buffer *out, struct ts_text text)
{
	ts_buffer_char(out, '"');
	while (text.size) {
		size_t length = ts_utf8_length(text);
		uint32_t point = length ? code_point(text.data, length) : 0xfffd;
		if (needs_escape(point)) {
			ts_buffer_format(out, "\\u%04" PRIX32, point);
		} else {
			ts_buffer_repeat(out, '\\', point == '"' || point == '\\');
			ts_buffer_append(out, text.data, length);
		}
		text = ts_text_skip(text, length ? length : 1);
	}
	ts_buffer_char(out, '"');
}

static void write_yaml_payload(struct ts_buffer *out, struct ts_text payload)
{
	if (ts_is_utf8(payload)) {
		quote_yaml(out, payload);
		return;
	}
	size_t size = BASE64_ENCODE_RAW_LENGTH(payload.size);
	ts_buffer_string(out, "!!binary ");
	if (ts_buffer_reserve(out, size)) {
		base64_encode_raw(out->data + out->size, payload.size,
				  (const uint8_t *)payload.data);
		out->size += size;
	}
}

static void render_yaml_function(struct ts_buffer *out, const struct ts_timed_source *source,
				 size_t number)
{
	ts_buffer_format(
		out, ", func-id: %" PRId32 ", function: ", source->log->functions.data[number].id);
	quote_yaml(out, source->functions[number].function.demangled);
}

static void render_yaml_thread(struct ts_buffer *out, const struct ts_timed_source *source,
			       size_t number)
{
	struct ts_timed_thread thread = source->log->threads.data[number];
	if (thread.tid)
		ts_buffer_format(out, ", thread: %" PRIu32, thread.tid);
	if (thread.pid)
		ts_buffer_format(out, ", process: %" PRIu32, thread.pid);
	ts_buffer_string(out, ", kind: ");
}

static struct ts_error *write_yaml_record(void *context, const struct ts_timed_record *record)
{
	struct record_writer *writer = context;
	struct ts_buffer *out = &writer->out->buffer;
	writer->has_records = true;
	ts_buffer_string(out, "\n  - { type: ");
	ts_buffer_decimal(out, record->kind == TS_RECORD_TYPED_EVENT ? record->event_type : 0);
	ts_buffer_text(out, ts_timed_is_event(record)
				    ? TS_TEXT(", func-id: 0")
				    : ts_snippet(&writer->functions, record->function));
	for (size_t i = 0; i < record->argument_count; i++) {
		ts_buffer_string(out, i ? ", " : ", args: [ ");
		ts_buffer_decimal(out, record->arguments[i]);
	}
	ts_buffer_text(out, record->argument_count ? TS_TEXT(" ], cpu: ") : TS_TEXT(", cpu: "));
	ts_buffer_decimal(out, record->cpu);
	ts_buffer_text(out, ts_snippet(&writer->threads, record->thread));
	ts_buffer_string(out, ts_record_kind_names[record->kind]);
	ts_buffer_string(out, ", tsc: ");
	ts_counter_append(&writer->ticks, out, record->ticks);
	ts_buffer_string(out, ", data: ");
	if (ts_timed_is_event(record))
		write_yaml_payload(out, record->payload);
	else
		ts_buffer_string(out, "''");
	ts_buffer_string(out, " }");
	return ts_stream_pump(writer->out);
}

struct ts_error *ts_write_records_yaml(const struct ts_report *report)
{
	const struct ts_timed_source *source = &report->input->timed;
	const struct ts_timed_trace *log = source->log;
	/* The YAML form has one version, and llvm-xray refuses any other number. */
	ts_buffer_format(&report->out->buffer,
			 "---\nheader:\n  version:         1\n  type:            %u\n"
			 "  constant-tsc:    %s\n  nonstop-tsc:     %s\n"
			 "  cycle-frequency: %" PRIu64 "\nrecords:",
			 log->type, log->constant_tsc ? "true" : "false",
			 log->nonstop_tsc ? "true" : "false", source->ticks_per_second);
	struct record_writer writer = { .out = report->out };
	struct ts_error *err =
		write_records(&writer, source, render_yaml_function, render_yaml_thread,
			      (struct ts_timed_visitor){ .record = write_yaml_record });
	ts_buffer_string(&report->out->buffer, writer.has_records ? "\n...\n" : " []\n...\n");
	return err ? err : ts_buffer_check(&report->out->buffer);
}

static void render_json_function(struct ts_buffer *out, const struct ts_timed_source *source,
				 size_t number)
{
	ts_buffer_format(
		out, ",\"id\":%" PRId32 ",\"function\":", source->log->functions.data[number].id);
	ts_json_quote(out, source->functions[number].function.demangled);
}

static void render_json_thread(struct ts_buffer *out, const struct ts_timed_source *source,
			       size_t number)
{
	struct ts_timed_thread thread = source->log->threads.data[number];
	ts_buffer_format(out, "\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"cpu\":", thread.pid,
			 thread.tid);
}

static struct ts_error *write_json_record(void *context, const struct ts_timed_record *record)
{
	struct record_writer *writer = context;
	struct ts_buffer *out = &writer->out->buffer;
	struct ts_json json = { out, true };
	ts_buffer_repeat(out, ',', writer->has_records);
	writer->has_records = true;
	ts_buffer_string(out, "\n{\"kind\":\"");
	ts_buffer_string(out, ts_record_kind_names[record->kind]);
	ts_buffer_text(out, ts_snippet(&writer->threads, record->thread));
	ts_buffer_decimal(out, record->cpu);
	ts_buffer_string(out, ",\"ticks\":\"");
	ts_counter_append(&writer->ticks, out, record->ticks);
	ts_buffer_char(out, '"');
	if (record->kind == TS_RECORD_TYPED_EVENT)
		ts_json_number(&json, "type", record->event_type);
	if (ts_timed_is_event(record))
		ts_write_payload(&json, record->payload);
	else
		ts_buffer_text(out, ts_snippet(&writer->functions, record->function));
	if (record->argument_count) {
		ts_json_begin_array(&json, "arguments");
		for (size_t i = 0; i < record->argument_count; i++)
			ts_write_u64_json(&json, NULL, record->arguments[i]);
		ts_json_end_array(&json);
	}
	ts_json_end_object(&json);
	return ts_stream_pump(writer->out);
}

struct ts_error *ts_write_records_json(const struct ts_report *report)
{
	const struct ts_timed_source *source = &report->input->timed;
	struct ts_json *json = report->json;
	const struct ts_timed_trace *log = source->log;
	ts_json_begin_object(json, "header");
	ts_json_number(json, "version", log->version);
	ts_json_string(json, "mode", log->type ? "fdr" : "basic");
	ts_json_bool(json, "constant_tsc", log->constant_tsc);
	ts_json_bool(json, "nonstop_tsc", log->nonstop_tsc);
	ts_json_number(json, "ticks_per_second", source->ticks_per_second);
	ts_json_end_object(json);
	ts_json_begin_array(json, "records");
	struct record_writer writer = { .out = report->out };
	struct ts_error *err =
		write_records(&writer, source, render_json_function, render_json_thread,
			      (struct ts_timed_visitor){ .record = write_json_record });
	ts_json_end_array(json);
	return err;
}
