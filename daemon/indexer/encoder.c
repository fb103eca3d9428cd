#include "daemon/indexer/encoder.h"

static void cache_deinit(struct ts_name_cache *cache)
{
	ts_pair_set_deinit(&cache->origins);
	ts_callee_vector_deinit(&cache->callees);
}

void ts_encoder_deinit(struct ts_encoder *encoder)
{
	ts_inlined_call_vector_deinit(&encoder->calls);
	ts_unit_files_deinit(&encoder->files);
	ts_split_check_deinit(&encoder->check);
	cache_deinit(&encoder->in_unit);
	cache_deinit(&encoder->across_units);
	ts_body_builder_deinit(&encoder->builder);
}

bool ts_encoder_begin(struct ts_encoder *encoder, struct ts_dwarf_reader *names, bool split,
		      struct ts_text build_folder)
{
	encoder->names = names;
	encoder->split = split;
	encoder->damaged_names = false;
	encoder->calls.size = 0;
	cache_deinit(&encoder->in_unit);
	return ts_unit_files_begin(&encoder->files, split ? NULL : names, build_folder);
}

static struct ts_callee describe(struct ts_encoder *encoder,
				 const struct ts_dwarf_function *function, uint32_t name)
{
	bool is_plain = name && function->short_name.data == function->name.data;
	struct ts_callee callee = {
		.name = name,
		.short_name =
			is_plain ? name
				 : ts_builder_short_name(encoder->writer, function->short_name),
		.file = ts_unit_files_declared(&encoder->files, function),
		.line = function->line,
	};
	uint32_t number = encoder->check.is_active
				  ? ts_split_check_add(&encoder->check, function, callee.file)
				  : 0;
	if (number == TS_NOT_FOUND)
		ts_builder_fail(encoder->writer);
	else
		callee.checked = number;
	return callee;
}

static struct ts_body_declaration declaration_of(const struct ts_encoder *encoder,
						 struct ts_callee callee,
						 struct ts_code_start start)
{
	return (struct ts_body_declaration){ callee.short_name, callee.file, callee.line,
					     start.is_known,
					     (int64_t)(start.address - encoder->body_start) };
}

void ts_encoder_enter(struct ts_encoder *encoder, const struct ts_dwarf_function *function,
		      struct ts_code_start start)
{
	encoder->function = describe(encoder, function, 0);
	encoder->function_start = start;
}

static struct ts_callee find_callee(struct ts_encoder *encoder, const struct ts_inlined_call *call)
{
	bool relative = call->origin_form >= DW_FORM_ref1 && call->origin_form <= DW_FORM_ref_udata;
	struct ts_name_cache *cache =
		relative || encoder->split ? &encoder->in_unit : &encoder->across_units;
	uint32_t number = ts_pair_set_find(&cache->origins, call->origin_form, call->origin);
	if (number != TS_NOT_FOUND)
		return cache->callees.data[number];

	struct ts_dwarf_function function = ts_dwarf_names_function(encoder->names, call->entry);
	struct ts_callee callee =
		describe(encoder, &function, ts_builder_name(encoder->writer, function.name));
	encoder->damaged_names |= function.damaged;
	if (call->origin_form && !function.damaged &&
	    (!ts_callee_vector_append(&cache->callees, callee) ||
	     ts_pair_set_add(&cache->origins, call->origin_form, call->origin) == TS_NOT_FOUND))
		ts_builder_fail(encoder->writer);
	return callee;
}

/* The call's number in the body in hand. It recurses at most TS_MAX_INLINE_DEPTH deep. */
static uint32_t call_number(struct ts_encoder *encoder, uint32_t position)
{
	struct ts_inlined_call *call = &encoder->calls.data[position];
	if (call->body == encoder->body_count)
		return call->number;
	struct ts_body_place place = {
		.file = ts_unit_files_number(&encoder->files, call->file),
		.line = call->line,
		.column = call->column,
		.discriminator = call->discriminator,
		.call = call->parent ? call_number(encoder, call->parent - 1) : 0,
	};
	call->body = encoder->body_count;
	struct ts_callee callee = find_callee(encoder, call);
	call->checked = callee.checked;
	call->number = ts_body_add_call(&encoder->builder, callee.name, place,
					declaration_of(encoder, callee, call->start));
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
	uint32_t file = ts_unit_files_number(&encoder->files, row->file);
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
	encoder->body_start = span.start;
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
		uint32_t checked =
			call ? encoder->calls.data[call->item].checked : encoder->function.checked;
		/* The range of a first call may take in the row that opens its caller. */
		if (checked && lines && rows.next[-1].address == address &&
		    (!call || address != span.start))
			ts_split_check_row(&encoder->check, checked, place.file, place.line);
		ts_body_add_row(&encoder->builder, address, place);
	}
	return ts_body_finish(&encoder->builder,
			      declaration_of(encoder, encoder->function, encoder->function_start),
			      encoder->writer->bodies, encoder->writer->declarations);
}

uint32_t ts_encoder_write_without_calls(struct ts_encoder *encoder, struct ts_span span,
					const struct ts_line_row *opening)
{
	const struct ts_body_declaration unknown = { 0 };
	uint32_t file = opening ? ts_unit_files_number(&encoder->files, opening->file) : 0;
	uint32_t call = ts_body_add_call(&encoder->builder, 0,
					 (struct ts_body_place){ .file = file }, unknown);
	struct row_walk rows = { 0 };
	for (uint64_t address = span.start, next; address < span.end; address = next) {
		next = span.end;
		struct ts_body_place place = follow_rows(encoder, &rows, &span, address, &next);
		if (place.file && (!opening || place.file != file || place.line != opening->line))
			place.call = call;
		ts_body_add_row(&encoder->builder, address, place);
	}
	return ts_body_finish(&encoder->builder, unknown, encoder->writer->bodies,
			      encoder->writer->declarations);
}
