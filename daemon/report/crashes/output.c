#include "daemon/report/crashes/output.h"

#include <inttypes.h>
#include <stddef.h>

#include "daemon/report/frames.h"

enum {
	TEXT_FRAMES = 8 /* From the signature's first. */
};

struct printer {
	const struct ts_crash_groups *groups;
	size_t examples;
	struct ts_stream *stream;
	struct ts_json *json;
	struct ts_u32_vector without_crash, unreadable;
	uint64_t crashes;
	struct ts_buffer signature;
};

static void printer_deinit(struct printer *printer)
{
	ts_u32_vector_deinit(&printer->without_crash);
	ts_u32_vector_deinit(&printer->unreadable);
	ts_buffer_deinit(&printer->signature);
}

static struct ts_error *count(struct printer *printer)
{
	const struct ts_crash_input_vector *inputs = &printer->groups->inputs;
	for (uint32_t i = 0; i < inputs->size; i++)
		if (!inputs->data[i].has_crash &&
		    !ts_u32_vector_append(inputs->data[i].fault == TS_NOT_FOUND
						  ? &printer->without_crash
						  : &printer->unreadable,
					  i))
			return &ts_enomem;
	ts_vector_for_each (group, &printer->groups->all)
		printer->crashes += group->count;
	return NULL;
}

static struct ts_text text_of(const struct printer *printer, uint32_t number)
{
	return ts_signer_text(&printer->groups->signer, number);
}

static struct ts_text signature_of(struct printer *printer, const struct ts_crash_group *group)
{
	struct ts_buffer *out = &printer->signature;
	out->size = 0;
	ts_buffer_string(out, group->signature.is_cycle ? "recursion of " : "");
	for (size_t i = 0; i < group->signature.size; i++) {
		ts_buffer_string(out, i ? " | " : "");
		ts_buffer_text(out, text_of(printer, group->signature.functions[i]));
	}
	if (group->has_namesake && text_of(printer, group->cause).size)
		ts_buffer_format(out, " (%s)", text_of(printer, group->cause).data);
	printer->stream->buffer.failed |= out->failed;
	return ts_buffer_view(out);
}

static size_t first_frame(const struct ts_crash_group *group)
{
	return group->signature.first - group->signature.fault;
}

static size_t count_builds(const struct printer *printer, const struct ts_crash_group *group)
{
	size_t builds = 0;
	ts_vector_for_each (build, &group->builds)
		builds += text_of(printer, *build).size > 0;
	return builds;
}

/* File names and logs may hold anything, and must not forge a line or steer a terminal. */
static void write_text(struct ts_buffer *out, struct ts_text text)
{
	for (size_t i = 0; i < text.size; i++) {
		unsigned char c = text.data[i];
		if (c < ' ' || c == 0x7f)
			ts_buffer_format(out, "\\x%02x", c);
		else
			ts_buffer_char(out, (char)c);
	}
}

static void write_count(struct ts_buffer *out, uint64_t count, const char *one, const char *many)
{
	ts_buffer_format(out, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

static void write_frame(const struct printer *printer, const struct ts_crash_frame *frame)
{
	struct ts_buffer *out = &printer->stream->buffer;
	struct ts_text module = ts_text_base_name(text_of(printer, frame->module));
	ts_buffer_string(out, "    ");
	write_text(out, ts_or_unknown(text_of(printer, frame->function)));
	if (text_of(printer, frame->file).size) {
		ts_buffer_char(out, ' ');
		write_text(out, text_of(printer, frame->file));
		ts_buffer_format(out, ":%" PRIu32, frame->line);
	} else if (module.size || !text_of(printer, frame->function).size) {
		ts_buffer_string(out, " (");
		write_text(out, module);
		ts_buffer_format(out, "%s0x%" PRIx64 ")", module.size ? "+" : "", frame->address);
	}
	ts_buffer_char(out, '\n');
}

static struct ts_error *write_inputs(const struct printer *printer,
				     const struct ts_u32_vector *inputs)
{
	struct ts_buffer *out = &printer->stream->buffer;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < inputs->size && i < printer->examples && !err; i++) {
		const struct ts_crash_input *input = &printer->groups->inputs.data[inputs->data[i]];
		ts_buffer_string(out, "  ");
		write_text(out, text_of(printer, input->name));
		if (input->fault != TS_NOT_FOUND) {
			ts_buffer_string(out, ": ");
			write_text(out, text_of(printer, input->fault));
		}
		ts_buffer_char(out, '\n');
		err = ts_stream_pump(printer->stream);
	}
	if (printer->examples && inputs->size > printer->examples)
		ts_buffer_format(out, "  and %zu more\n", inputs->size - printer->examples);
	return err ? err : ts_stream_pump(printer->stream);
}

static struct ts_error *write_group(struct printer *printer, const struct ts_crash_group *group)
{
	struct ts_buffer *out = &printer->stream->buffer;
	write_count(out, group->count, "crash: ", "crashes: ");
	write_text(out, signature_of(printer, group));
	ts_buffer_char(out, '\n');
	if (text_of(printer, group->cause).size) {
		ts_buffer_string(out, "  ");
		write_text(out, text_of(printer, group->cause));
		ts_buffer_string(out, ", at\n");
	}
	/* The last frame that was passed over is what the program called, such as abort(). */
	size_t first = first_frame(group);
	for (size_t i = first - (first > 0); i < group->frames.size && i < first + TEXT_FRAMES; i++)
		write_frame(printer, &group->frames.data[i]);
	if (!group->signature.is_named)
		ts_buffer_string(out, "  Some frames have no names, so this bug may be in other "
				      "groups too.\n");
	struct ts_error *err = write_inputs(printer, &group->inputs);
	ts_buffer_char(out, '\n');
	return err;
}

static struct ts_error *write_apart(const struct printer *printer,
				    const struct ts_u32_vector *inputs, const char *title)
{
	struct ts_buffer *out = &printer->stream->buffer;
	if (!inputs->size)
		return NULL;
	write_count(out, inputs->size, "input", "inputs");
	ts_buffer_format(out, " %s\n", title);
	struct ts_error *err = write_inputs(printer, inputs);
	ts_buffer_char(out, '\n');
	return err;
}

struct ts_error *ts_write_crash_groups(const struct ts_crash_groups *groups, size_t examples,
				       struct ts_stream *out)
{
	ts_cleanup(printer_deinit) struct printer printer = { .groups = groups,
							      .examples = examples,
							      .stream = out };
	struct ts_error *err = count(&printer);
	for (size_t i = 0; i < groups->all.size && !err; i++)
		err = write_group(&printer, &groups->all.data[i]);
	if (err || (err = write_apart(&printer, &printer.without_crash, "without a crash")) ||
	    (err = write_apart(&printer, &printer.unreadable, "that cannot be read")))
		return err;
	write_count(&out->buffer, printer.crashes, "crash in ", "crashes in ");
	write_count(&out->buffer, groups->all.size, "group, from ", "groups, from ");
	write_count(&out->buffer, groups->inputs.size, "input\n", "inputs\n");
	return ts_stream_pump(out);
}

static void write_frames_json(const struct printer *printer, const char *key,
			      const struct ts_crash_frame *frames, size_t count)
{
	struct ts_json *json = printer->json;
	ts_json_begin_array(json, key);
	for (const struct ts_crash_frame *frame = frames; frame < frames + count; frame++) {
		ts_json_begin_object(json, NULL);
		ts_json_text(json, "function", ts_or_unknown(text_of(printer, frame->function)));
		if (text_of(printer, frame->file).size) {
			ts_json_text(json, "file", text_of(printer, frame->file));
			ts_json_number(json, "line", frame->line);
		}
		if (text_of(printer, frame->module).size)
			ts_json_text(json, "module", text_of(printer, frame->module));
		if (!text_of(printer, frame->function).size)
			ts_json_hex(json, "address", frame->address);
		if (!text_of(printer, frame->function).size && frame->reason)
			ts_json_string(json, "reason", ts_reason_name(frame->reason));
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}

/* Lists of the same length: @p member is the offset of a text in a struct ts_crash_input. */
static struct ts_error *write_column(const struct printer *printer, const char *key,
				     const struct ts_u32_vector *inputs, size_t member)
{
	struct ts_error *err = NULL;
	ts_json_begin_array(printer->json, key);
	for (size_t i = 0; i < inputs->size && i < printer->examples && !err; i++) {
		uint32_t text;
		memcpy(&text, (const char *)&printer->groups->inputs.data[inputs->data[i]] + member,
		       sizeof(text));
		ts_json_text(printer->json, NULL, text_of(printer, text));
		err = ts_stream_pump(printer->stream);
	}
	ts_json_end_array(printer->json);
	return err ? err : ts_stream_pump(printer->stream);
}

static struct ts_error *write_examples(const struct printer *printer,
				       const struct ts_u32_vector *inputs)
{
	struct ts_error *err =
		write_column(printer, "examples", inputs, offsetof(struct ts_crash_input, name));
	if (!err && inputs == &printer->unreadable)
		err = write_column(printer, "errors", inputs,
				   offsetof(struct ts_crash_input, fault));
	else if (!err)
		err = write_column(printer, "trace_ids", inputs,
				   offsetof(struct ts_crash_input, trace_id));
	ts_json_end_object(printer->json);
	return err;
}

static struct ts_error *write_group_json(struct printer *printer,
					 const struct ts_crash_group *group)
{
	struct ts_json *json = printer->json;
	struct ts_text cause = text_of(printer, group->cause);
	size_t first = first_frame(group);
	ts_json_begin_object(json, NULL);
	ts_json_text(json, "signature", signature_of(printer, group));
	ts_json_number(json, "count", group->count);
	ts_json_number(json, "inputs", group->inputs.size);
	ts_json_number(json, "builds", count_builds(printer, group));
	ts_json_string(json, "cause", cause.size ? cause.data : NULL);
	ts_json_bool(json, "is_named", group->signature.is_named);
	write_frames_json(printer, "frames", group->frames.data + first,
			  group->frames.size - first);
	write_frames_json(printer, "runtime_frames", group->frames.data, first);
	return write_examples(printer, &group->inputs);
}

static struct ts_error *write_apart_json(const struct printer *printer, const char *key,
					 const struct ts_u32_vector *inputs)
{
	ts_json_begin_object(printer->json, key);
	ts_json_number(printer->json, "count", inputs->size);
	return write_examples(printer, inputs);
}

struct ts_error *ts_write_crash_groups_json(const struct ts_crash_groups *groups, size_t examples,
					    struct ts_stream *out, struct ts_json *json)
{
	ts_cleanup(printer_deinit) struct printer printer = {
		.groups = groups, .examples = examples, .stream = out, .json = json
	};
	struct ts_error *err = count(&printer);
	ts_json_number(json, "inputs", groups->inputs.size);
	ts_json_number(json, "crashes", printer.crashes);
	ts_json_begin_array(json, "groups");
	for (size_t i = 0; i < groups->all.size && !err; i++)
		err = write_group_json(&printer, &groups->all.data[i]);
	ts_json_end_array(json);
	if (!err)
		err = write_apart_json(&printer, "without_crash", &printer.without_crash);
	return err ? err : write_apart_json(&printer, "unreadable", &printer.unreadable);
}
