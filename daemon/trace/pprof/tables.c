#include "daemon/trace/pprof/tables.h"

#include <inttypes.h>

enum {
	MAX_ENTRIES = 4000000, /* Of each table. */
	MAX_STRING_BYTES = 128 << 20,
};

struct table_reader {
	struct ts_pprof_tables *tables;
	uint64_t offset; /* Of the field that is being read. */
	struct ts_tally damaged;
	uint64_t last_string, last_string_offset; /* The highest that a field refers to. */
};

void ts_pprof_tables_deinit(struct ts_pprof_tables *tables)
{
	ts_pair_set_deinit(&tables->mapping_ids);
	ts_pair_set_deinit(&tables->location_ids);
	ts_pair_set_deinit(&tables->function_ids);
	ts_pprof_mapping_vector_deinit(&tables->mappings);
	ts_pprof_location_vector_deinit(&tables->locations);
	ts_pprof_function_vector_deinit(&tables->functions);
	ts_pprof_line_vector_deinit(&tables->lines);
	ts_buffer_deinit(&tables->string_bytes);
	ts_u32_vector_deinit(&tables->string_ends);
}

struct ts_text ts_pprof_string(const struct ts_pprof_tables *tables, uint64_t position)
{
	if (!position || position >= tables->string_ends.size)
		return TS_TEXT("");
	const uint32_t *end = &tables->string_ends.data[position];
	return (struct ts_text){ tables->string_bytes.data + end[-1], *end - end[-1] - 1 };
}

static uint64_t refer(struct table_reader *reader, int64_t string)
{
	if ((uint64_t)string > reader->last_string) {
		reader->last_string = string;
		reader->last_string_offset = reader->offset;
	}
	return string;
}

static struct ts_error *too_many(const char *what, int limit)
{
	return ts_error_format(TS_ERROR_TOO_LARGE, "the profile has more than %d %s; split it",
			       limit, what);
}

/* An id that stands twice would give one entry's name to another. */
static struct ts_error *add_id(const struct table_reader *reader, struct ts_pair_set *ids,
			       uint64_t id, const char *what)
{
	size_t count = ids->size;
	uint32_t number = ts_pair_set_add(ids, 0, id);
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	if (number == count)
		return count < MAX_ENTRIES ? NULL : too_many(what, MAX_ENTRIES);
	return ts_error_at_offset(TS_ERROR_BAD_TRACE, reader->offset,
				  "two %s have the id %" PRIu64 ", so the file is damaged or is "
				  "several profiles in a row; merge those with `pprof -proto`",
				  what, id);
}

static struct ts_error *add_mapping(struct table_reader *reader, const Ts__Pprof__Mapping *given)
{
	struct ts_pprof_tables *tables = reader->tables;
	struct ts_pprof_mapping mapping = { { given->start, given->end, given->offset },
					    refer(reader, given->path),
					    refer(reader, given->build_id) };
	if (!ts_pprof_mapping_vector_append(&tables->mappings, mapping))
		return &ts_enomem;
	return add_id(reader, &tables->mapping_ids, given->id, "mappings");
}

static uint32_t line_number(int64_t given)
{
	return given >= 0 && given <= UINT32_MAX ? (uint32_t)given : 0;
}

static struct ts_error *add_location(struct table_reader *reader, const Ts__Pprof__Location *given)
{
	struct ts_pprof_tables *tables = reader->tables;
	struct ts_pprof_location location = { given->mapping, given->address, tables->lines.size,
					      .line_count = given->n_lines };
	if (tables->lines.size + given->n_lines > MAX_ENTRIES)
		return too_many("lines", MAX_ENTRIES);
	if (!ts_pprof_location_vector_append(&tables->locations, location) ||
	    !ts_pprof_line_vector_reserve(&tables->lines, given->n_lines))
		return &ts_enomem;
	for (size_t i = 0; i < given->n_lines; i++) {
		const Ts__Pprof__Line *line = given->lines[i];
		tables->lines.data[tables->lines.size++] =
			(struct ts_pprof_line){ line->function, line_number(line->line),
						line_number(line->column) };
	}
	return add_id(reader, &tables->location_ids, given->id, "locations");
}

static struct ts_error *add_function(struct table_reader *reader, const Ts__Pprof__Function *given)
{
	struct ts_pprof_tables *tables = reader->tables;
	struct ts_pprof_function function = { refer(reader, given->name),
					      refer(reader, given->linkage_name),
					      refer(reader, given->file) };
	if (!ts_pprof_function_vector_append(&tables->functions, function))
		return &ts_enomem;
	return add_id(reader, &tables->function_ids, given->id, "functions");
}

static struct ts_error *add_string(struct ts_pprof_tables *tables, ProtobufCBinaryData given)
{
	if (tables->string_ends.size == MAX_ENTRIES)
		return too_many("strings", MAX_ENTRIES);
	if (tables->string_bytes.size + given.len > MAX_STRING_BYTES)
		return too_many("MiB of strings", MAX_STRING_BYTES >> 20);
	ts_buffer_append(&tables->string_bytes, given.data, given.len);
	ts_buffer_char(&tables->string_bytes, '\0');
	return ts_u32_vector_append(&tables->string_ends, tables->string_bytes.size)
		       ? ts_buffer_check(&tables->string_bytes)
		       : &ts_enomem;
}

static struct ts_error *add_quantity(struct table_reader *reader, const Ts__Pprof__Quantity *given)
{
	struct ts_pprof_tables *tables = reader->tables;
	if (tables->quantity_count == TS_PPROF_MAX_VALUES)
		return too_many("sample types", TS_PPROF_MAX_VALUES);
	tables->quantities[tables->quantity_count].name = refer(reader, given->name);
	tables->quantities[tables->quantity_count++].unit = refer(reader, given->unit);
	return NULL;
}

static struct ts_error *add_field(struct table_reader *reader, struct ts_text bytes)
{
	struct ts_pprof_tables *tables = reader->tables;
	ts_cleanup(ts_pprof_freep) Ts__Pprof__Profile *field = ts_pprof_decode(bytes);
	if (!field)
		ts_tally_add(&reader->damaged, reader->offset);
	else if (field->n_locations)
		return add_location(reader, *field->locations);
	else if (field->n_functions)
		return add_function(reader, *field->functions);
	else if (field->n_strings)
		return add_string(tables, *field->strings);
	else if (field->n_mappings)
		return add_mapping(reader, *field->mappings);
	else if (field->n_quantities)
		return add_quantity(reader, *field->quantities);
	else if (field->main_quantity)
		tables->main_quantity = refer(reader, field->main_quantity);
	else if (field->drop_pattern)
		tables->drop_pattern = refer(reader, field->drop_pattern);
	else if (field->keep_pattern)
		tables->keep_pattern = refer(reader, field->keep_pattern);
	else if (field->period_quantity)
		tables->period_unit = refer(reader, field->period_quantity->unit);
	else if (field->period > 0)
		tables->period = field->period;
	else if (field->duration > 0)
		tables->duration = field->duration;
	return NULL;
}

/* Strings go by position, so one that is lost before the end would shift the names after it. */
static void check_strings(const struct table_reader *reader, struct ts_trace *trace)
{
	struct ts_pprof_tables *tables = reader->tables;
	bool is_cut = tables->end < trace->size && !reader->damaged.count;
	if (!reader->last_string || reader->last_string < tables->string_ends.size || is_cut)
		return;
	ts_warn(&trace->warnings,
		"offset %" PRIu64 ": this field needs a string that the profile lacks, so it is "
		"cut or damaged, and none of its names is used",
		reader->last_string_offset);
	tables->string_ends.size = 0;
	tables->is_damaged = true;
}

struct ts_error *ts_pprof_tables_read(struct ts_pprof_tables *tables, struct ts_trace *trace)
{
	ts_cleanup(ts_window_deinit) struct ts_window window = { .fd = trace->fd,
								 .end = trace->size };
	struct table_reader reader = { .tables = tables };
	struct ts_pprof_field field = { 0 };
	struct ts_error *err = NULL;
	while (!err && ts_pprof_next_field(&window, &field)) {
		reader.offset = field.offset;
		if (field.number != TS_PPROF_SAMPLE)
			err = add_field(&reader, field.bytes);
	}
	if (err || window.error)
		return err ? err : ts_steal(window.error);
	tables->end = field.offset;
	tables->is_damaged = tables->end < trace->size || reader.damaged.count;
	if (tables->end < trace->size)
		ts_warn(&trace->warnings,
			"offset %" PRIu64 ": the profile is cut or damaged here, or has a field of "
			"more than %d MiB; what comes before it is used",
			tables->end, TS_PPROF_MAX_FIELD_SIZE >> 20);
	ts_tally_warn(reader.damaged, "offset",
		      "a damaged field, or one of over 256 KiB, is left out", &trace->warnings);
	check_strings(&reader, trace);
	return NULL;
}
