#include "daemon/indexer/go_lines.h"

#include "daemon/indexer/elf/go.h"
#include "daemon/indexer/encoder.h"

struct go_encoder {
	struct ts_thread_writer *writer;
	struct ts_go_table table;
	struct ts_body_builder builder;
	struct ts_pair_set files; /* By their units and numbers. */
	struct ts_u32_vector file_numbers;

	/* Of the function in hand. */
	struct ts_go_function function;
	struct ts_span_vector columns[TS_GO_COLUMN_COUNT];
	struct ts_u32_vector calls; /* The body's number for each of the table's, or 0. */
};

static void encoder_deinit(struct go_encoder *encoder)
{
	ts_go_table_deinit(&encoder->table);
	ts_body_builder_deinit(&encoder->builder);
	ts_pair_set_deinit(&encoder->files);
	ts_u32_vector_deinit(&encoder->file_numbers);
	for (size_t i = 0; i < TS_GO_COLUMN_COUNT; i++)
		ts_span_vector_deinit(&encoder->columns[i]);
	ts_u32_vector_deinit(&encoder->calls);
}

static uint32_t file_number(struct go_encoder *encoder, uint32_t file)
{
	uint32_t position = ts_pair_set_add(&encoder->files, encoder->function.unit, file);
	if (position < encoder->file_numbers.size)
		return encoder->file_numbers.data[position];
	uint32_t number = ts_builder_file(encoder->writer,
					  ts_go_file(&encoder->table, &encoder->function, file), 0);
	if (!ts_u32_vector_ensure(&encoder->file_numbers, position, number))
		ts_builder_fail(encoder->writer);
	return number;
}

static struct ts_body_place place_of(struct go_encoder *encoder, uint64_t address, uint32_t depth);

/* The call's number in the body, or 0 if it cannot be read. */
static uint32_t call_number(struct go_encoder *encoder, uint32_t call, uint32_t depth)
{
	struct ts_u32_vector *calls = &encoder->calls;
	if (call < calls->size && calls->data[call])
		return calls->data[call];
	struct ts_go_call read;
	if (depth == TS_MAX_INLINE_DEPTH ||
	    !ts_go_call(&encoder->table, &encoder->function, call, &read))
		return 0;
	struct ts_body_place site = place_of(encoder, read.site, depth + 1);
	if (!site.file)
		return 0;
	while (calls->size <= call)
		if (!ts_u32_vector_append(calls, 0)) {
			ts_builder_fail(encoder->writer);
			return 0;
		}
	uint32_t name = ts_builder_name(encoder->writer, read.name);
	return calls->data[call] =
		       ts_body_add_call(&encoder->builder, name, site,
					(struct ts_body_declaration){ .short_name = name });
}

/* In a call that cannot be read, the line would pass for one of the outer function. */
static struct ts_body_place place_of(struct go_encoder *encoder, uint64_t address, uint32_t depth)
{
	const struct ts_span *file = ts_spans_find(&encoder->columns[TS_GO_FILE], address);
	const struct ts_span *line = ts_spans_find(&encoder->columns[TS_GO_LINE], address);
	const struct ts_span *call = ts_spans_find(&encoder->columns[TS_GO_CALL], address);
	struct ts_body_place place = { 0 };
	if (file && line && (!call || (place.call = call_number(encoder, call->item, depth))) &&
	    (place.file = file_number(encoder, file->item)))
		place.line = line->item;
	return place;
}

static uint32_t write_body(struct go_encoder *encoder)
{
	const struct ts_go_function *function = &encoder->function;
	const uint64_t end = function->start + function->size;
	size_t positions[TS_GO_COLUMN_COUNT] = { 0 };
	encoder->calls.size = 0;
	for (uint64_t address = function->start, next; address < end; address = next) {
		next = end;
		for (size_t i = 0; i < TS_GO_COLUMN_COUNT; i++)
			ts_spans_follow(&encoder->columns[i], &positions[i], address, &next);
		ts_body_add_row(&encoder->builder, address, place_of(encoder, address, 0));
	}
	struct ts_body_place opening = place_of(encoder, function->start, 0);
	bool is_declared = function->first_line && !opening.call;
	struct ts_body_declaration declaration = {
		.short_name = ts_builder_name(encoder->writer, function->name),
		.file = is_declared ? opening.file : 0,
		.line = is_declared ? function->first_line : 0,
		.has_start = true,
	};
	return ts_body_finish(&encoder->builder, declaration, encoder->writer->bodies,
			      encoder->writer->declarations);
}

static struct ts_error *add_function(struct go_encoder *encoder,
				     struct ts_fragment_vector *fragments)
{
	const struct ts_go_function *function = &encoder->function;
	for (size_t i = 0; i < TS_GO_COLUMN_COUNT; i++) {
		struct ts_error *err =
			ts_go_read_column(&encoder->table, function, i, &encoder->columns[i]);
		if (err)
			return err;
	}
	if (!encoder->columns[TS_GO_LINE].size)
		return NULL;
	struct ts_fragment fragment = { .start = function->start,
					.end = ts_vector_last(&encoder->columns[TS_GO_LINE])->end,
					.function = function->name,
					.body = write_body(encoder),
					.trust = TS_TRUST_CONFIRMED,
					.match_count = 1 };
	return ts_fragment_vector_append(fragments, fragment) ? NULL : &ts_enomem;
}

struct ts_error *ts_go_add_fragments(struct ts_thread_writer *writer, const struct ts_elf *program,
				     struct ts_damage *damage, struct ts_fragment_vector *fragments)
{
	ts_cleanup(encoder_deinit) struct go_encoder encoder = { .writer = writer };
	const struct ts_go_table *table = &encoder.table;
	struct ts_error *err = ts_go_table_open(program, &encoder.table);
	if (err || !table->count)
		return err;
	ts_vector_for_each (fragment, fragments)
		if (fragment->start >= table->start && fragment->start < table->end)
			return NULL;
	for (size_t i = 0; i < table->count && !err; i++)
		if (ts_go_table_get(table, i, &encoder.function))
			err = ts_damage_absorb(damage, add_function(&encoder, fragments));
	return err;
}
