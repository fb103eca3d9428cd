#include "daemon/index/declarations.h"

#include "daemon/index/steps.h"
#include "daemon/index/tags.h"

static uint32_t folder_size_of(struct ts_index_reader *reader, uint32_t number)
{
	if (!number)
		return 0;
	struct ts_format_file file;
	uint32_t size;
	ts_index_entry(reader, TS_TABLE_FILES, number - 1, &file, sizeof(file));
	ts_index_copy(reader, (uint64_t)file.offset + file.size, &size, sizeof(size));
	return size < file.size ? size : 0;
}

/* Begin a declaration for each frame, and list the calls from the innermost outwards. */
static bool list_frames(struct ts_index_reader *reader, const struct ts_format_range *range,
			uint64_t address, struct ts_u32_vector *calls,
			struct ts_declaration_vector *declarations)
{
	struct ts_run run = ts_find_run(reader, range->body, address);
	struct ts_row row = ts_replay(reader, run);
	if (row.call && range->omission == TS_OMISSION_DWO_MISSING)
		ts_leave_call(reader, &run.calls, &row);
	for (;; ts_leave_call(reader, &run.calls, &row)) {
		struct ts_declaration declaration = { .frame_folder_size =
							      folder_size_of(reader, row.file) };
		if (!ts_declaration_vector_append(declarations, declaration))
			return false;
		if (!row.call || reader->err)
			return true;
		if (!ts_u32_vector_append(calls, row.call))
			return false;
	}
}

static struct ts_cursor find_entries(struct ts_index_reader *reader, uint64_t body_end)
{
	uint32_t offset, size;
	ts_index_copy(reader, body_end - sizeof(offset), &offset, sizeof(offset));
	ts_index_copy(reader, offset, &size, sizeof(size));
	return ts_cursor_of(ts_index_text(reader, offset + sizeof(size), size));
}

struct declaration_entry {
	uint32_t short_name, step, file, line, start;
};

static struct declaration_entry read_entry(struct ts_cursor *entries)
{
	struct declaration_entry entry = { 0 };
	const unsigned char *bytes = ts_cursor_take(entries, sizeof(entry.short_name));
	if (bytes)
		memcpy(&entry.short_name, bytes, sizeof(entry.short_name));
	entry.step = read_number(entries);
	entry.file = read_number(entries);
	entry.line = read_number(entries);
	entry.start = read_number(entries);
	return entry;
}

static void fill(struct ts_index_reader *reader, struct declaration_entry entry,
		 uint64_t body_start, struct ts_declaration *declaration)
{
	uint32_t zigzag = entry.start - 1;
	declaration->short_name = ts_index_name(reader, entry.short_name, 0).linkage;
	declaration->file = ts_path_of(reader, entry.file);
	declaration->folder_size = folder_size_of(reader, entry.file);
	declaration->line = entry.line;
	declaration->has_start = entry.start;
	declaration->start =
		entry.start ? body_start + (int32_t)((zigzag >> 1) ^ -(zigzag & 1)) : 0;
}

struct ts_error *ts_index_declarations(const struct ts_index *index, uint64_t address,
				       struct ts_declaration_vector *declarations)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base;
	struct ts_format_range range = ts_range_at(&reader, address, &base);
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector calls = { 0 };
	declarations->size = 0;
	if (range.reason == TS_REASON_NONE &&
	    !list_frames(&reader, &range, address + base, &calls, declarations) && !reader.err)
		return &ts_enomem;
	if (reader.err || !declarations->size || !range.body)
		return reader.err;

	struct ts_format_body body;
	ts_index_copy(&reader, range.body, &body, sizeof(body));
	struct ts_cursor entries = find_entries(&reader, range.body + sizeof(body) + body.size);
	/* The entries come in the order of the calls, so the outermost of ours is met first. */
	struct declaration_entry entry;
	for (uint32_t call = 0; (entry = read_entry(&entries)).step;) {
		call += entry.step;
		if (calls.size && *ts_vector_last(&calls) == call)
			fill(&reader, entry, body.start - base, &declarations->data[--calls.size]);
	}
	fill(&reader, entry, body.start - base, ts_vector_last(declarations));
	if (entries.failed)
		ts_index_reader_fail(&reader);
	for (size_t i = 0; range.omission && i < declarations->size; i++) {
		declarations->data[i].file = (struct ts_text){ 0 };
		declarations->data[i].line = 0;
	}
	return reader.err;
}

/* One with no file if there is none at @p address. */
static struct ts_format_variable find_variable(struct ts_index_reader *reader, uint64_t address)
{
	size_t first = 0, end = reader->index->footer.tables[TS_TABLE_VARIABLES].count;
	while (first < end) {
		size_t middle = first + (end - first) / 2;
		struct ts_format_variable variable;
		ts_index_entry(reader, TS_TABLE_VARIABLES, middle, &variable, sizeof(variable));
		if (variable.address == address)
			return variable;
		if (variable.address < address)
			first = middle + 1;
		else
			end = middle;
	}
	return (struct ts_format_variable){ 0 };
}

struct ts_error *ts_index_variable(const struct ts_index *index, uint64_t address,
				   struct ts_variable_declaration *ret)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base;
	struct ts_format_range range = ts_range_at(&reader, address, &base);
	struct ts_format_variable variable = { 0 };
	struct ts_format_symbol symbol = { 0 };
	if (range.symbol) {
		ts_index_entry(&reader, TS_TABLE_SYMBOLS, range.symbol - 1, &symbol,
			       sizeof(symbol));
		variable = find_variable(&reader, symbol.address);
	}
	*ret = (struct ts_variable_declaration){
		.file = ts_path_of(&reader, variable.file ? variable.file : range.file),
		.line = variable.line,
		.tag = (symbol.value ^ symbol.address) & TS_TAG_MASK,
	};
	return reader.err;
}
