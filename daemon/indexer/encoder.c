#include "daemon/indexer/encoder.h"

#define UNSEEN UINT32_MAX

static void cache_deinit(struct ts_name_cache *cache)
{
	ts_pair_set_deinit(&cache->origins);
	ts_u32_vector_deinit(&cache->names);
}

void ts_encoder_deinit(struct ts_encoder *encoder)
{
	ts_inlined_call_vector_deinit(&encoder->calls);
	ts_u32_vector_deinit(&encoder->files);
	cache_deinit(&encoder->in_unit);
	cache_deinit(&encoder->across_units);
	ts_body_builder_deinit(&encoder->builder);
	ts_buffer_deinit(&encoder->path);
}

bool ts_encoder_begin(struct ts_encoder *encoder, struct ts_dwarf_names *names, bool split,
		      struct ts_text build_folder)
{
	encoder->names = names;
	encoder->split = split;
	encoder->build_folder = build_folder;
	encoder->damaged_names = false;
	encoder->calls.size = encoder->files.size = 0;
	cache_deinit(&encoder->in_unit);
	size_t count = encoder->lines->files.size;
	if (!ts_u32_vector_reserve(&encoder->files, count))
		return false;
	while (encoder->files.size < count)
		encoder->files.data[encoder->files.size++] = UNSEEN;
	return true;
}

static void fail(struct ts_encoder *encoder)
{
	ts_index_writer_fail(&encoder->lane->draft->writer, &ts_enomem);
}

static inline uint32_t file_number(struct ts_encoder *encoder, uint32_t file)
{
	if (file >= encoder->files.size)
		return 0;
	if (encoder->files.data[file] == UNSEEN) {
		ts_line_table_path(encoder->lines, file, encoder->build_folder, &encoder->path);
		if (encoder->path.failed)
			fail(encoder);
		encoder->files.data[file] =
			ts_draft_file(encoder->lane, ts_buffer_view(&encoder->path));
	}
	return encoder->files.data[file];
}

static uint32_t callee_name(struct ts_encoder *encoder, const struct ts_inlined_call *call)
{
	bool relative = call->origin_form >= DW_FORM_ref1 && call->origin_form <= DW_FORM_ref_udata;
	struct ts_name_cache *cache =
		relative || encoder->split ? &encoder->in_unit : &encoder->across_units;
	uint32_t number = ts_pair_set_find(&cache->origins, call->origin_form, call->origin);
	if (number != TS_NOT_FOUND)
		return cache->names.data[number];

	struct ts_dwarf_function callee = ts_dwarf_names_function(encoder->names, call->entry);
	uint32_t name = ts_draft_name(encoder->lane, callee.name);
	encoder->damaged_names |= callee.damaged;
	if (call->origin_form && !callee.damaged &&
	    (!ts_u32_vector_append(&cache->names, name) ||
	     ts_pair_set_add(&cache->origins, call->origin_form, call->origin) == TS_NOT_FOUND))
		fail(encoder);
	return name;
}

/* The call's number in the body in hand. It recurses at most TS_MAX_INLINE_DEPTH deep. */
static uint32_t call_number(struct ts_encoder *encoder, uint32_t position)
{
	struct ts_inlined_call *call = &encoder->calls.data[position];
	if (call->body == encoder->body_count)
		return call->number;
	struct ts_body_place place = {
		.file = file_number(encoder, call->file),
		.line = call->line,
		.column = call->column,
		.discriminator = call->discriminator,
		.call = call->parent ? call_number(encoder, call->parent - 1) : 0,
	};
	call->body = encoder->body_count;
	call->number = ts_body_add_call(&encoder->builder, callee_name(encoder, call), place);
	return call->number;
}

/* Walks the rows of a line table in step with an ascending address. */
struct row_walk {
	const struct ts_span *span;
	const struct ts_line_row *next, *end;
};

/* The place of the last row that is not above the address. Lowers `limit` to the next row. */
static struct ts_body_place follow_rows(struct ts_encoder *encoder, struct row_walk *walk,
					const struct ts_span *span, uint64_t address,
					uint64_t *limit)
{
	const struct ts_line_table *lines = encoder->lines;
	if (span != walk->span) {
		const struct ts_line_sequence *sequence = &lines->sequences.data[span->item];
		walk->span = span;
		walk->next = ts_line_table_search(lines, sequence, address);
		walk->end = &lines->rows.data[sequence->first_row + sequence->row_count];
	}
	while (walk->next < walk->end && walk->next->address <= address)
		walk->next++;
	if (walk->next < walk->end && walk->next->address < *limit)
		*limit = walk->next->address;
	const struct ts_line_row *row = walk->next - 1;
	uint32_t file = file_number(encoder, row->file);
	if (!file)
		return (struct ts_body_place){ 0 };
	return (struct ts_body_place){ file, row->line, row->column, row->discriminator, 0 };
}

uint32_t ts_encoder_write(struct ts_encoder *encoder, struct ts_span span,
			  const struct ts_span_vector *sequences,
			  const struct ts_span_vector *calls)
{
	size_t at_sequence = ts_spans_search(sequences, span.start);
	size_t at_call = ts_spans_search(calls, span.start);
	struct row_walk rows = { 0 };
	encoder->body_count++;
	for (uint64_t address = span.start, next; address < span.end; address = next) {
		next = span.end;
		const struct ts_span *lines =
			ts_spans_follow(sequences, &at_sequence, address, &next);
		const struct ts_span *call = ts_spans_follow(calls, &at_call, address, &next);
		struct ts_body_place place = { 0 };
		if (lines)
			place = follow_rows(encoder, &rows, lines, address, &next);
		if (call)
			place.call = call_number(encoder, call->item);
		ts_body_add_row(&encoder->builder, address, place);
	}
	return ts_body_finish(&encoder->builder, encoder->lane->bodies);
}
