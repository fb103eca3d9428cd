#include "daemon/report/pprof/output.h"

enum {
	GZIP_WINDOW_BITS = 16 + MAX_WBITS,
	GZIP_MEMORY_LEVEL = 8,
	CHUNK_SIZE = 64 << 10,
};

static void check_memory(struct ts_pprof_output *output, bool has_memory)
{
	if (!has_memory && !output->err)
		output->err = &ts_enomem;
}

void ts_pprof_output_begin(struct ts_pprof_output *output, struct ts_stream *out,
			   const struct ts_pprof_tables *base)
{
	output->out = out;
	output->base = base;
	check_memory(output, deflateInit2(&output->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
					  GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
	ts_pprof_add_string(output, TS_TEXT(""));
}

void ts_pprof_output_deinit(struct ts_pprof_output *output)
{
	deflateEnd(&output->gzip);
	ts_error_destroy(output->err);
	ts_buffer_deinit(&output->pending);
	ts_string_set_deinit(&output->strings);
	ts_string_set_deinit(&output->functions);
	ts_u64_vector_deinit(&output->function_ids);
}

static void compress_pending(struct ts_pprof_output *output, int flush)
{
	z_stream *gzip = &output->gzip;
	struct ts_buffer *out = &output->out->buffer;
	check_memory(output, !output->pending.failed);
	gzip->next_in = (const Bytef *)output->pending.data;
	gzip->avail_in = output->pending.size;
	gzip->avail_out = 0;
	while (!output->err && !gzip->avail_out) {
		if (ts_buffer_reserve(out, CHUNK_SIZE)) {
			gzip->next_out = (Bytef *)out->data + out->size;
			gzip->avail_out = CHUNK_SIZE;
			deflate(gzip, flush);
			out->size += CHUNK_SIZE - gzip->avail_out;
		}
		output->err = ts_stream_pump(output->out);
	}
	output->pending.size = 0;
}

void ts_pprof_copy(struct ts_pprof_output *output, struct ts_text field)
{
	ts_buffer_text(&output->pending, field);
	if (output->pending.size >= CHUNK_SIZE)
		compress_pending(output, Z_NO_FLUSH);
}

void ts_pprof_put(struct ts_pprof_output *output, const Ts__Pprof__Profile *fields)
{
	struct ts_buffer *pending = &output->pending;
	if (ts_buffer_reserve(pending, ts__pprof__profile__get_packed_size(fields)))
		pending->size +=
			ts__pprof__profile__pack(fields, (uint8_t *)pending->data + pending->size);
	if (pending->size >= CHUNK_SIZE)
		compress_pending(output, Z_NO_FLUSH);
}

/* Those of the base, if it has any, include the empty one and come first. */
static size_t first_new_string(const struct ts_pprof_output *output)
{
	return output->base && output->base->string_ends.size;
}

int64_t ts_pprof_add_string(struct ts_pprof_output *output, struct ts_text text)
{
	uint32_t number = ts_string_set_add(&output->strings, text);
	check_memory(output, number != TS_NOT_FOUND);
	return number && first_new_string(output) ? output->base->string_ends.size + number - 1
						  : number;
}

static uint64_t add_function(struct ts_pprof_output *output, const struct ts_frame *frame)
{
	struct ts_u64_vector *ids = &output->function_ids;
	const int64_t texts[] = { ts_pprof_add_string(output, frame->function.demangled),
				  ts_pprof_add_string(output, frame->function.linkage),
				  ts_pprof_add_string(output, frame->file) };
	uint32_t number = ts_string_set_add(&output->functions,
					    (struct ts_text){ (const char *)texts, sizeof(texts) });
	if (number < ids->size)
		return ids->data[number];
	Ts__Pprof__Function function = TS__PPROF__FUNCTION__INIT;
	function.id = ids->size ? *ts_vector_last(ids) + 1 : 1;
	while (output->base && ts_pprof_find(output->base, function, function.id))
		function.id++;
	function.name = texts[0];
	function.linkage_name = texts[1];
	function.file = texts[2];
	check_memory(output, number != TS_NOT_FOUND && ts_u64_vector_append(ids, function.id));
	ts_pprof_put_one(output, functions, &function);
	return function.id;
}

void ts_pprof_put_location(struct ts_pprof_output *output, Ts__Pprof__Location location,
			   const struct ts_frame *frames, size_t count)
{
	ts_cleanup_free Ts__Pprof__Line *lines = calloc(count + 1, sizeof(*lines));
	ts_cleanup_free Ts__Pprof__Line **pointers = calloc(count + 1, sizeof(Ts__Pprof__Line *));
	check_memory(output, lines && pointers);
	if (!lines || !pointers)
		return;
	for (size_t i = 0; i < count; i++) {
		ts__pprof__line__init(pointers[i] = &lines[i]);
		lines[i].function = add_function(output, &frames[i]);
		lines[i].line = frames[i].line;
		lines[i].column = frames[i].column;
	}
	location.n_lines = count;
	location.lines = pointers;
	ts_pprof_put_one(output, locations, &location);
}

struct ts_error *ts_pprof_output_finish(struct ts_pprof_output *output)
{
	for (size_t i = first_new_string(output);
	     i < ts_string_set_size(&output->strings) && !output->err; i++) {
		struct ts_text text = ts_string_set_get(&output->strings, i);
		ProtobufCBinaryData bytes = { text.size, (uint8_t *)text.data };
		ts_pprof_put_one(output, strings, bytes);
	}
	compress_pending(output, Z_FINISH);
	return ts_steal(output->err);
}
