#include "daemon/indexer/dwarf/lines.h"

#include "daemon/indexer/dwarf/addresses.h"
#include "daemon/indexer/dwarf/names.h"

struct line_program {
	struct ts_line_table *table;
	const struct ts_dwarf_sections *sections, *shared;
	struct ts_cursor cursor;
	struct ts_dwarf_encoding encoding;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	const unsigned char *operand_counts;
	bool no_memory;

	struct ts_line_row row;
	size_t first_row; /* Of the sequence in hand. */
	bool discarded;	  /* It was placed at a tombstone. */
};

void ts_line_table_deinit(struct ts_line_table *table)
{
	ts_line_row_vector_deinit(&table->rows);
	ts_line_sequence_vector_deinit(&table->sequences);
	ts_line_path_vector_deinit(&table->folders);
	ts_line_path_vector_deinit(&table->files);
}

void ts_line_table_clear(struct ts_line_table *table)
{
	table->rows.size = table->sequences.size = table->folders.size = table->files.size = 0;
}

static void add_path(struct line_program *program, struct ts_line_path_vector *paths,
		     struct ts_line_path path)
{
	program->no_memory |= !ts_line_path_vector_append(paths, path);
}

/* Before DWARF 5. False at the end of the list. */
static bool read_old_file(struct line_program *program, struct ts_cursor *cursor)
{
	struct ts_line_path file = { .name = ts_cursor_string(cursor) };
	if (!file.name.size)
		return false;
	file.folder = ts_cursor_uleb128(cursor);
	ts_cursor_uleb128(cursor); /* Its time. */
	ts_cursor_uleb128(cursor); /* Its size. */
	add_path(program, &program->table->files, file);
	return true;
}

static void read_old_paths(struct line_program *program)
{
	struct ts_line_path folder = { 0 };
	do
		add_path(program, &program->table->folders, folder);
	while ((folder.name = ts_cursor_string(&program->cursor)).size);
	add_path(program, &program->table->files, (struct ts_line_path){ 0 });
	while (read_old_file(program, &program->cursor))
		;
}

static struct ts_text path_text(const struct line_program *program, uint32_t form, uint64_t value)
{
	if (form == DW_FORM_string)
		return ts_dwarf_string_at(program->cursor, value);
	if (form == DW_FORM_line_strp)
		return ts_dwarf_string_at(program->sections->of[TS_DEBUG_LINE_STR], value);
	if (form == DW_FORM_strp)
		return ts_dwarf_string_at(program->sections->of[TS_DEBUG_STR], value);
	if ((form == DW_FORM_strp_sup || form == DW_FORM_GNU_strp_alt) && program->shared)
		return ts_dwarf_string_at(program->shared->of[TS_DEBUG_STR], value);
	return (struct ts_text){ 0 };
}

static void read_paths(struct line_program *program, struct ts_line_path_vector *paths)
{
	struct ts_cursor *cursor = &program->cursor;
	uint8_t field_count = ts_cursor_u8(cursor);
	const struct ts_cursor first_field = *cursor;
	for (size_t i = 0; i < 2 * (size_t)field_count; i++)
		ts_cursor_uleb128(cursor);
	uint64_t count = ts_cursor_uleb128(cursor);
	if (count > ts_cursor_left(cursor))
		ts_cursor_fail(cursor);
	for (; count && !cursor->failed; count--) {
		struct ts_line_path path = { 0 };
		struct ts_cursor fields = first_field;
		for (size_t i = 0; i < field_count; i++) {
			uint64_t content = ts_cursor_uleb128(&fields);
			uint32_t form = ts_cursor_uleb128(&fields);
			struct ts_cursor bytes = *cursor;
			uint64_t value = ts_form_read(cursor, &form, program->encoding);
			if (content == DW_LNCT_path)
				path.name = path_text(program, form, value);
			else if (content == DW_LNCT_directory_index)
				path.folder = value;
			else if (content == DW_LNCT_MD5)
				path.checksum = ts_cursor_u64(&bytes);
		}
		add_path(program, paths, path);
	}
}

static void read_header(struct line_program *program)
{
	struct ts_cursor *cursor = &program->cursor;
	program->encoding.offset_size = ts_dwarf_enter(cursor);
	uint16_t version = program->table->version = ts_cursor_u16(cursor);
	if (version >= 5)
		ts_cursor_take(cursor, 2); /* The sizes of an address and of a segment. */
	uint64_t size = ts_cursor_uint(cursor, program->encoding.offset_size);
	struct ts_cursor after = *cursor;
	ts_cursor_take(&after, size);
	program->instruction_size = ts_cursor_u8(cursor);
	ts_cursor_take(cursor, version >= 4 ? 2 : 1); /* Operations an instruction; is_stmt. */
	program->line_base = (int8_t)ts_cursor_u8(cursor);
	program->line_range = ts_cursor_u8(cursor);
	program->opcode_base = ts_cursor_u8(cursor);
	program->operand_counts = ts_cursor_take(cursor, program->opcode_base - UINT64_C(1));
	if (version < 2 || version > 5 || !program->line_range)
		ts_cursor_fail(cursor);
	if (version >= 5) {
		read_paths(program, &program->table->folders);
		read_paths(program, &program->table->files);
	} else {
		read_old_paths(program);
	}
	if (cursor->failed || cursor->position > after.position)
		ts_cursor_fail(&after);
	*cursor = after;
}

static void end_sequence(struct line_program *program, uint64_t end)
{
	struct ts_line_row_vector *rows = &program->table->rows;
	struct ts_line_sequence sequence = { .end = end,
					     .first_row = program->first_row,
					     .row_count = rows->size - program->first_row };
	sequence.start = sequence.row_count ? rows->data[sequence.first_row].address : end;
	if (sequence.start < end && !program->discarded)
		program->no_memory |=
			!ts_line_sequence_vector_append(&program->table->sequences, sequence);
	else
		rows->size = program->first_row;
	program->first_row = rows->size;
}

static inline void add_row(struct line_program *program)
{
	struct ts_line_row_vector *rows = &program->table->rows;
	/* Addresses must not go back within a sequence. Where they do, another one begins. */
	if (rows->size > program->first_row && program->row.address < ts_vector_last(rows)->address)
		end_sequence(program, ts_vector_last(rows)->address);
	program->no_memory |= !ts_line_row_vector_append(rows, program->row);
	program->row.discriminator = program->row.ends_prologue = 0;
}

static void reset(struct line_program *program)
{
	program->row = (struct ts_line_row){ .file = 1, .line = 1 };
	program->discarded = false;
}

static void run_extended(struct line_program *program)
{
	uint64_t size = ts_cursor_uleb128(&program->cursor);
	struct ts_cursor operands = program->cursor;
	if (!size || !ts_cursor_take(&program->cursor, size))
		return;
	operands.size = program->cursor.position;
	switch (ts_cursor_u8(&operands)) {
	case DW_LNE_end_sequence:
		end_sequence(program, program->row.address);
		reset(program);
		break;
	case DW_LNE_set_address:
		program->row.address = ts_cursor_uint(&operands, size - 1);
		program->discarded |= ts_dwarf_is_tombstone(program->row.address, size - 1);
		break;
	case DW_LNE_define_file:
		read_old_file(program, &operands);
		break;
	case DW_LNE_set_discriminator:
		program->row.discriminator = ts_cursor_uleb128(&operands);
		break;
	default:
		break;
	}
	if (operands.failed)
		ts_cursor_fail(&program->cursor);
}

static inline void advance(struct line_program *program, uint64_t instructions)
{
	program->row.address += instructions * program->instruction_size;
}

static inline void run_standard(struct line_program *program, uint8_t opcode)
{
	struct ts_cursor *cursor = &program->cursor;
	switch (opcode) {
	case 0:
		run_extended(program);
		break;
	case DW_LNS_copy:
		add_row(program);
		break;
	case DW_LNS_advance_pc:
		advance(program, ts_cursor_uleb128(cursor));
		break;
	case DW_LNS_advance_line:
		program->row.line += (uint32_t)ts_cursor_sleb128(cursor);
		break;
	case DW_LNS_set_file:
		program->row.file = ts_cursor_uleb128(cursor);
		break;
	case DW_LNS_set_column:
		program->row.column = ts_cursor_uleb128(cursor);
		break;
	case DW_LNS_set_prologue_end:
		program->row.ends_prologue = true;
		break;
	case DW_LNS_const_add_pc:
		advance(program, (255U - program->opcode_base) / program->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		program->row.address += ts_cursor_u16(cursor);
		break;
	default:
		for (size_t i = 0; i < program->operand_counts[opcode - 1]; i++)
			ts_cursor_uleb128(cursor);
	}
}

static struct line_program begin_program(struct ts_line_table *table,
					 const struct ts_dwarf_unit *unit,
					 const struct ts_dwarf_sections *shared, uint64_t offset)
{
	struct line_program program = { table, unit->sections, shared,
					unit->sections->of[TS_DEBUG_LINE],
					.encoding = unit->encoding };
	ts_line_table_clear(table);
	ts_cursor_seek(&program.cursor, offset);
	read_header(&program);
	if (program.cursor.failed)
		ts_line_table_clear(table);
	return program;
}

struct ts_error *ts_line_table_read(struct ts_line_table *table, const struct ts_dwarf_unit *unit,
				    const struct ts_dwarf_sections *shared, uint64_t offset)
{
	struct line_program program = begin_program(table, unit, shared, offset);
	reset(&program);
	while (ts_cursor_left(&program.cursor)) {
		uint8_t opcode = ts_cursor_u8(&program.cursor);
		if (opcode < program.opcode_base) {
			run_standard(&program, opcode);
			continue;
		}
		unsigned special = opcode - program.opcode_base;
		advance(&program, special / program.line_range);
		program.row.line += program.line_base + special % program.line_range;
		add_row(&program);
	}
	if (program.no_memory)
		return &ts_enomem;
	if (program.cursor.failed || table->rows.size > program.first_row)
		return ts_dwarf_damaged(unit->offset, "line numbers");
	return NULL;
}

bool ts_line_table_read_paths(struct ts_line_table *table, const struct ts_dwarf_unit *unit,
			      const struct ts_dwarf_sections *shared, uint64_t offset)
{
	return !begin_program(table, unit, shared, offset).no_memory;
}

size_t ts_line_table_path(const struct ts_line_table *table, uint32_t file,
			  struct ts_text build_folder, struct ts_buffer *out)
{
	out->size = 0;
	if (file >= table->files.size || !table->files.data[file].name.size)
		return 0;
	const struct ts_line_path *path = &table->files.data[file];
	struct ts_text folder = { 0 };
	if (path->folder < table->folders.size)
		folder = table->folders.data[path->folder].name;
	/* From DWARF 5, the first folder is the build folder. */
	if (table->version >= 5 && !path->folder) {
		build_folder = folder;
		folder.size = 0;
	}
	ts_dwarf_join_path(out, build_folder);
	size_t start = ts_dwarf_join_path(out, folder);
	size_t name_start = ts_dwarf_join_path(out, path->name);
	return folder.size && name_start ? start : name_start;
}

void ts_line_table_shift(struct ts_line_table *table, size_t position, uint64_t distance)
{
	struct ts_line_sequence *sequence = &table->sequences.data[position];
	sequence->start += distance;
	sequence->end += distance;
	for (size_t i = 0; i < sequence->row_count; i++)
		table->rows.data[sequence->first_row + i].address += distance;
}

bool ts_line_table_same_rows(const struct ts_line_table *table, uint32_t a, uint32_t b)
{
	const struct ts_line_sequence *all = table->sequences.data;
	const struct ts_line_row *rows = table->rows.data;
	return all[a].row_count == all[b].row_count &&
	       memcmp(&rows[all[a].first_row], &rows[all[b].first_row],
		      all[a].row_count * sizeof(*rows)) == 0;
}

const struct ts_line_row *ts_line_table_search(const struct ts_line_table *table,
					       const struct ts_line_sequence *sequence,
					       uint64_t address)
{
	const struct ts_line_row *rows = &table->rows.data[sequence->first_row];
	return rows + ts_partition_point(i, sequence->row_count, rows[i].address < address);
}
