#include "daemon/index/body.h"

enum {
	MAX_RECORD_SIZE = 1 + 6 * 5 /* Of a row, a call or a declaration. */
};

void ts_body_builder_deinit(struct ts_body_builder *builder)
{
	ts_buffer_deinit(&builder->checkpoints);
	ts_buffer_deinit(&builder->rows);
	ts_buffer_deinit(&builder->calls);
	ts_buffer_deinit(&builder->declarations);
}

static char *put_number(char *out, uint32_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (char)(value | 0x80);
	*out++ = (char)value;
	return out;
}

static void add_declaration(struct ts_buffer *declarations, uint32_t step,
			    struct ts_body_declaration declaration)
{
	if (!ts_buffer_reserve(declarations, MAX_RECORD_SIZE))
		return;
	uint32_t start = declaration.start;
	bool fits = declaration.has_start && declaration.start > INT32_MIN &&
		    declaration.start <= INT32_MAX;
	char *out = mempcpy(declarations->data + declarations->size, &declaration.short_name,
			    sizeof(uint32_t));
	out = put_number(out, step);
	out = put_number(out, declaration.file);
	out = put_number(out, declaration.line);
	out = put_number(out, fits ? ((start << 1) ^ -(start >> 31)) + 1 : 0);
	declarations->size = out - declarations->data;
}

uint32_t ts_body_add_call(struct ts_body_builder *builder, uint32_t name,
			  struct ts_body_place place, struct ts_body_declaration declaration)
{
	struct ts_buffer *calls = &builder->calls;
	if (!ts_buffer_reserve(calls, MAX_RECORD_SIZE))
		return 0;
	uint32_t call = calls->size + 1;
	char *out = mempcpy(calls->data + calls->size, &name, sizeof(name));
	out = put_number(out, place.call ? call - place.call : 0);
	out = put_number(out, place.file);
	out = put_number(out, place.line);
	out = put_number(out, place.column);
	out = put_number(out, place.discriminator);
	calls->size = out - calls->data;
	add_declaration(&builder->declarations, call - builder->last_call, declaration);
	builder->last_call = call;
	return call;
}

static void add_checkpoint(struct ts_body_builder *builder, uint64_t address)
{
	struct ts_format_checkpoint checkpoint = { address - builder->start, builder->rows.size };
	ts_buffer_append(&builder->checkpoints, &checkpoint, sizeof(checkpoint));
	builder->address = address;
	builder->place = (struct ts_body_place){ 0 };
}

void ts_body_add_row(struct ts_body_builder *builder, uint64_t address, struct ts_body_place place)
{
	struct ts_buffer *rows = &builder->rows;
	if (!builder->row_count)
		builder->start = address;
	else if (memcmp(&place, &builder->place, sizeof(place)) == 0)
		return;
	if (builder->row_count++ % TS_FORMAT_RUN_ROWS == 0)
		add_checkpoint(builder, address);
	if (!ts_buffer_reserve(rows, MAX_RECORD_SIZE))
		return;

	uint32_t step = address - builder->address, change = place.line - builder->place.line;
	unsigned head = step < TS_ROW_STEP_MASK ? step : TS_ROW_STEP_MASK;
	head |= place.file != builder->place.file ? TS_ROW_FILE : 0;
	head |= place.call != builder->place.call ? TS_ROW_CALL : 0;
	head |= place.discriminator ? TS_ROW_DISCRIMINATOR : 0;
	char *out = rows->data + rows->size;
	*out++ = (char)head;
	if (step >= TS_ROW_STEP_MASK)
		out = put_number(out, step);
	out = put_number(out, (change << 1) ^ -(change >> 31));
	out = put_number(out, place.column);
	if (head & TS_ROW_FILE)
		out = put_number(out, place.file);
	if (head & TS_ROW_CALL)
		out = put_number(out, place.call);
	if (head & TS_ROW_DISCRIMINATOR)
		out = put_number(out, place.discriminator);
	rows->size = out - rows->data;
	builder->address = address;
	builder->place = place;
}

static uint32_t write_declarations(struct ts_body_builder *builder,
				   struct ts_body_declaration function,
				   struct ts_index_stream *stream)
{
	struct ts_buffer *declarations = &builder->declarations;
	add_declaration(declarations, 0, function);
	uint32_t offset = 0, size = declarations->size;
	char *out = NULL;
	if (declarations->failed)
		ts_index_writer_fail(stream->writer);
	else
		out = ts_index_stream_reserve(stream, sizeof(size) + size, &offset);
	if (out)
		memcpy(mempcpy(out, &size, sizeof(size)), declarations->data, size);
	declarations->size = builder->last_call = 0;
	return offset;
}

uint32_t ts_body_finish(struct ts_body_builder *builder, struct ts_body_declaration function,
			struct ts_index_stream *stream, struct ts_index_stream *declarations)
{
	uint32_t link = write_declarations(builder, function, declarations);
	ts_buffer_append(&builder->calls, &link, sizeof(link));
	struct ts_format_body body = {
		.start = builder->start,
		.run_count = builder->checkpoints.size / sizeof(struct ts_format_checkpoint),
	};
	add_checkpoint(builder, builder->address);
	struct ts_buffer *parts[] = { &builder->checkpoints, &builder->rows, &builder->calls };
	size_t size = builder->checkpoints.size + builder->rows.size + builder->calls.size;
	body.size = size;
	uint32_t offset;
	char *out = ts_index_stream_reserve(stream, sizeof(body) + size, &offset);
	if (out)
		out = mempcpy(out, &body, sizeof(body));
	for (size_t i = 0; i < TS_ARRAY_SIZE(parts); i++) {
		if (parts[i]->failed)
			ts_index_writer_fail(stream->writer);
		if (out && parts[i]->size)
			out = mempcpy(out, parts[i]->data, parts[i]->size);
		parts[i]->size = 0;
	}
	builder->row_count = 0;
	return offset;
}
