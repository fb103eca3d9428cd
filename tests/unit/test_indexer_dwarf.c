/* Our readers of entries, names, ranges and lines against libdw's, on the DWARF of common/. */
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "common/file.h"
#include "daemon/indexer/damage.h"
#include "daemon/indexer/dwarf/addresses.h"
#include "daemon/indexer/dwarf/lines.h"
#include "daemon/indexer/dwarf/names.h"
#include "daemon/indexer/dwarf/sections.h"
#include "tests/unit/unit.h"

/* ck_assert() makes a system call even when it holds, which is too slow for every entry. */
#define expect(condition) ((condition) ? (void)0 : ck_abort_msg("%s", #condition))

struct program {
	int fd;
	Dwarf *oracle;
	struct ts_elf *elf;
	struct ts_dwarf_file file;
	struct ts_damage damage;
	struct ts_dwarf_unit_vector units;
	struct ts_dwarf_walk walk;
	struct ts_dwarf_reader *reader;
	struct ts_dwarf_bases bases;
	size_t compared;
};

static void program_deinit(struct program *program)
{
	ts_dwarf_walk_deinit(&program->walk);
	ts_dwarf_reader_destroy(program->reader);
	ts_dwarf_unit_vector_deinit(&program->units);
	ts_dwarf_file_deinit(&program->file);
	ts_elf_destroy(program->elf);
	dwarf_end(program->oracle);
	close(program->fd);
}

static void program_init(struct program *program)
{
	ts_cleanup_free char *path = NULL;
	ts_assert_ok(ts_find_installed(TS_LIBEXECDIR, "dwarf-sample.so", &path));
	*program = (struct program){ .fd = open(path, O_RDONLY | O_CLOEXEC) };
	ts_assert_ok(ts_elf_open(program->fd, &program->elf));
	program->oracle = dwarf_begin(program->fd, DWARF_C_READ);
	ck_assert_ptr_nonnull(program->oracle);
	ts_dwarf_file_init(&program->file, program->elf, false);
	for (size_t id = 0; id < TS_DEBUG_COUNT; id++)
		ts_assert_ok(ts_dwarf_file_load(&program->file, id));
	ts_assert_ok(ts_dwarf_file_finish(&program->file));
	ts_assert_ok(ts_dwarf_list_units(&program->file.sections, &program->units));
	ts_assert_ok(
		ts_damage_note_gaps(&program->damage, &program->file.sections, &program->units));
	ts_assert_ok(ts_dwarf_reader_create(&program->file.sections, NULL, &program->reader));
	ck_assert_uint_eq(program->damage.count, 0);
	ck_assert_uint_gt(program->units.size, 10);
}

static uint64_t number_of(Dwarf_Die *entry, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value = 0;
	dwarf_formudata(dwarf_attr(entry, name, &attribute), &value);
	return value;
}

static void compare_variable(struct program *program, const struct ts_dwarf_entry *entry)
{
	Dwarf_Die variable;
	Dwarf_Attribute location;
	Dwarf_Op *operations;
	size_t count;
	uint64_t address;
	if (!ts_dwarf_variable_address(&program->bases, entry, &address))
		return;
	expect(dwarf_offdie(program->oracle, entry->offset, &variable) &&
	       dwarf_attr(&variable, DW_AT_location, &location) &&
	       dwarf_getlocation(&location, &operations, &count) == 0 && count == 1 &&
	       (operations->atom != DW_OP_addr || operations->number == address));
}

/* The next function or call. Variables are compared on the way. */
static bool next_code(struct program *program, struct ts_dwarf_entry *ret)
{
	for (uint32_t closed; ts_dwarf_walk_next(&program->walk, ret, &closed);) {
		if (ret->tag != DW_TAG_variable)
			return true;
		compare_variable(program, ret);
	}
	return false;
}

static void compare_names(struct program *program, Dwarf_Die *expected)
{
	struct ts_dwarf_function function =
		ts_dwarf_names_function(program->reader, dwarf_dieoffset(expected));
	Dwarf_Attribute attribute;
	const char *linked =
		dwarf_formstring(dwarf_attr_integrate(expected, DW_AT_linkage_name, &attribute));
	int line = 0;
	dwarf_decl_line(expected, &line);
	expect(!function.damaged && function.line == (uint32_t)line);
	expect(ts_text_equal(function.short_name, ts_text_of(dwarf_diename(expected))));
	expect(ts_text_equal(function.name, linked ? ts_text_of(linked) : function.short_name));
}

static void compare_entry(struct program *program, Dwarf_Die *expected, uint32_t depth)
{
	struct ts_dwarf_entry entry;
	expect(next_code(program, &entry));
	expect(entry.offset == dwarf_dieoffset(expected) && entry.depth == depth);
	expect(ts_entry_value(&entry, TS_SLOT_CALL_FILE) == number_of(expected, DW_AT_call_file));
	expect(ts_entry_value(&entry, TS_SLOT_CALL_LINE) == number_of(expected, DW_AT_call_line));
	expect(ts_entry_value(&entry, TS_SLOT_CALL_COLUMN) ==
	       number_of(expected, DW_AT_call_column));
	compare_names(program, expected);

	ts_cleanup_spans struct ts_span_vector spans = { 0 };
	expect(ts_dwarf_entry_spans(&program->bases, &entry, 0, &spans) == TS_DWARF_SOUND);
	size_t count = 0;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(expected, at, &base, &start, &end)) > 0;) {
		if (start == end)
			continue;
		expect(count < spans.size && spans.data[count].start == start &&
		       spans.data[count].end == end);
		count++;
	}
	expect(count == spans.size);
	program->compared += count;
}

static void compare_children(struct program *program, Dwarf_Die *parent, uint32_t depth)
{
	Dwarf_Die child;
	for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_inlined_subroutine ||
		    (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration)))
			compare_entry(program, &child, depth);
		compare_children(program, &child, depth + 1);
	}
}

TS_TEST(functions_and_their_names_and_ranges_are_those_of_libdw)
{
	ts_cleanup(program_deinit) struct program program;
	program_init(&program);
	ts_vector_for_each (unit, &program.units) {
		struct ts_dwarf_entry entry;
		Dwarf_Die root;
		ts_assert_ok(ts_dwarf_walk_begin(&program.walk, unit, &entry));
		program.bases = ts_dwarf_bases_of(unit, &entry);
		ck_assert_ptr_nonnull(dwarf_offdie(program.oracle, unit->first_entry, &root));
		compare_children(&program, &root, 1);
		ck_assert(!next_code(&program, &entry));
		ck_assert(!program.walk.damaged);
	}
	ck_assert_uint_gt(program.compared, 500);
}

static void compare_row(const struct ts_line_table *table, const struct ts_line_row *row,
			Dwarf_Die *root)
{
	Dwarf_Line *expected = dwarf_getsrc_die(root, row->address);
	int line, column;
	unsigned discriminator;
	expect(!dwarf_lineno(expected, &line) && !dwarf_linecol(expected, &column) &&
	       !dwarf_linediscriminator(expected, &discriminator));
	expect(row->line == (uint32_t)line && row->column == (uint32_t)column &&
	       row->discriminator == discriminator);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 };
	ts_line_table_path(table, row->file, (struct ts_text){ 0 }, &path);
	expect(ts_text_equal(ts_buffer_view(&path),
			     ts_text_of(dwarf_linesrc(expected, NULL, NULL))));
}

TS_TEST(lines_are_those_of_libdw)
{
	ts_cleanup(program_deinit) struct program program;
	ts_cleanup(ts_line_table_deinit) struct ts_line_table table = { 0 };
	program_init(&program);
	ts_vector_for_each (unit, &program.units) {
		Dwarf_Die root;
		ck_assert_ptr_nonnull(dwarf_offdie(program.oracle, unit->first_entry, &root));
		ts_assert_ok(
			ts_line_table_read(&table, unit, NULL, number_of(&root, DW_AT_stmt_list)));
		ts_vector_for_each (sequence, &table.sequences) {
			for (uint64_t address = sequence->start; address && address < sequence->end;
			     address++, program.compared++)
				compare_row(&table,
					    ts_line_table_search(&table, sequence, address + 1) - 1,
					    &root);
		}
	}
	ck_assert_uint_gt(program.compared, 10000);
}

/* Offsets in a unit's header. */
static const size_t header_bytes[] = { 0, 1, 3, 4 };

TS_TEST_EACH(a_broken_header_costs_only_its_unit, header_bytes)
{
	ts_cleanup(program_deinit) struct program program;
	program_init(&program);
	struct ts_contents *info = &program.file.contents[TS_DEBUG_INFO];
	ts_assert_ok(ts_contents_make_writable(info));
	info->copy[program.units.data[3].offset + *row] ^= 0x55;
	ts_assert_ok(ts_dwarf_file_finish(&program.file));

	ts_cleanup(ts_dwarf_unit_vector_deinit) struct ts_dwarf_unit_vector left = { 0 };
	ts_assert_ok(ts_dwarf_list_units(&program.file.sections, &left));
	ts_assert_ok(ts_damage_note_gaps(&program.damage, &program.file.sections, &left));
	ck_assert_uint_eq(program.damage.count, 1);
	size_t others = 0;
	ts_vector_for_each (unit, &left) {
		if (unit->offset == program.units.data[3].offset)
			continue;
		expect(unit->offset == program.units.data[others + (others >= 3)].offset);
		others++;
	}
	ck_assert_uint_eq(others, program.units.size - 1);

	Dwarf_Die root;
	ts_cleanup(ts_dwarf_reader_destroyp) struct ts_dwarf_reader *names = NULL;
	ts_assert_ok(ts_dwarf_reader_create(&program.file.sections, NULL, &names));
	ts_assert_text(ts_dwarf_names_of_unit(names, &program.units.data[4], TS_AT_NAME),
		       dwarf_diename(dwarf_offdie(program.oracle, program.units.data[4].first_entry,
						  &root)));
}
