#include "daemon/report/frames.h"

static void write_line(struct ts_buffer *out, struct ts_text file, uint32_t line)
{
	ts_buffer_text(out, ts_or_unknown(file));
	ts_buffer_char(out, ':');
	ts_buffer_decimal(out, line);
}

void ts_write_place(struct ts_buffer *out, const struct ts_frame *frame)
{
	write_line(out, frame->file, frame->line);
	ts_buffer_char(out, ':');
	ts_buffer_decimal(out, frame->column);
}

void ts_write_frame_text(struct ts_buffer *out, struct ts_frame frame, bool is_caller,
			 const struct ts_answer_style *style)
{
	ts_write_function_text(out, &frame, is_caller, style);
	if (style->basenames)
		frame.file = ts_text_base_name(frame.file);
	if (style->gnu)
		write_line(out, frame.file, frame.line);
	else
		ts_write_place(out, &frame);
	if (style->gnu && frame.discriminator)
		ts_buffer_format(out, " (discriminator %u)", frame.discriminator);
	ts_buffer_char(out, '\n');
}

void ts_write_answer_text(struct ts_buffer *out, uint64_t given_address,
			  const struct ts_answer *answer, const struct ts_answer_style *style)
{
	const struct ts_frame_vector *frames = &answer->frames;
	ts_write_address_text(out, given_address, style);
	struct ts_frame innermost = frames->size ? frames->data[0] : (struct ts_frame){ 0 };
	if (!style->functions && answer->omission == TS_OMISSION_DWO_MISSING)
		innermost = answer->location;
	/* Without inlines, LLVM's style joins the outermost name to the innermost line. */
	if (frames->size && !style->inlines && !style->gnu)
		innermost.function = ts_vector_last(frames)->function;
	ts_write_frame_text(out, innermost, false, style);
	for (size_t i = 1; style->inlines && i < frames->size; i++)
		ts_write_frame_text(out, frames->data[i], true, style);
	if (!style->gnu)
		ts_buffer_char(out, '\n');
}

static void write_place_json(struct ts_json *json, const struct ts_frame *frame)
{
	ts_json_text(json, "file", frame->file);
	ts_json_number(json, "line", frame->line);
	ts_json_number(json, "column", frame->column);
}

void ts_write_frames_json(struct ts_json *json, const struct ts_frame *frames, size_t count,
			  enum ts_reason reason)
{
	ts_json_begin_array(json, "frames");
	for (size_t i = 0; i < count; i++) {
		const struct ts_frame *frame = &frames[i];
		ts_json_begin_object(json, NULL);
		ts_json_text(json, "function", ts_or_unknown(frame->function.demangled));
		if (frame->function.linkage.data != frame->function.demangled.data)
			ts_json_text(json, "linkage_name", frame->function.linkage);
		if (frame->file.size)
			write_place_json(json, frame);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
	if (!count && reason)
		ts_json_string(json, "reason", ts_reason_name(reason));
}

void ts_write_answer_json(struct ts_json *json, uint64_t given_address, uint64_t address,
			  const struct ts_answer *answer, const struct ts_answer_style *style)
{
	ts_json_begin_object(json, NULL);
	ts_json_hex(json, "address", given_address);
	if (answer->symbol.linkage.size) {
		ts_json_begin_object(json, "symbol");
		ts_json_text(json, "name", answer->symbol.demangled);
		ts_json_hex(json, "offset", address - answer->symbol_start);
		ts_json_end_object(json);
	}
	if (style->inlines || !answer->frames.size)
		ts_write_frames_json(json, answer->frames.data, answer->frames.size,
				     answer->reason);
	else
		ts_write_frames_json(json, ts_vector_last(&answer->frames), 1, answer->reason);
	if (answer->omission)
		ts_json_string(json, "omitted", ts_omission_name(answer->omission));
	if (answer->omission == TS_OMISSION_DWO_MISSING) {
		ts_json_begin_object(json, "location");
		write_place_json(json, &answer->location);
		ts_json_end_object(json);
	}
	if (answer->aliases.size) {
		ts_json_begin_array(json, "aliases");
		ts_vector_for_each (alias, &answer->aliases)
			ts_json_text(json, NULL, alias->demangled);
		ts_json_end_array(json);
	}
	ts_json_end_object(json);
}
