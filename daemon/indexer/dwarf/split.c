#include "daemon/indexer/dwarf/split.h"

void ts_split_file_deinit(struct ts_split_file *file)
{
	ts_dwarf_file_deinit(&file->dwarf);
	ts_split_unit_vector_deinit(&file->units);
}

bool ts_split_file_is(const struct ts_elf *elf)
{
	ts_vector_for_each (section, &elf->sections)
		if (ts_dwarf_section_is(section, TS_DEBUG_INFO, true))
			return true;
	return false;
}

bool ts_split_id(const struct ts_dwarf_unit *unit, const struct ts_dwarf_entry *root, uint64_t *ret)
{
	bool in_header = unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile;
	*ret = in_header ? unit->id : ts_entry_value(root, TS_SLOT_DWO_ID);
	return in_header || ts_entry_has(root, TS_SLOT_DWO_ID);
}

static struct ts_text entries_of(const struct ts_split_unit *split)
{
	struct ts_dwarf_unit unit;
	if (!ts_dwarf_unit_read(&split->sections, split->offset, &unit))
		return (struct ts_text){ 0 };
	return (struct ts_text){ (const char *)split->sections.of[TS_DEBUG_INFO].data +
					 unit.first_entry,
				 unit.end - unit.first_entry };
}

bool ts_split_units_agree(const struct ts_split_unit *a, const struct ts_split_unit *b)
{
	return ts_text_equal(entries_of(a), entries_of(b));
}

static bool has_code(const struct ts_elf *elf)
{
	ts_vector_for_each (section, &elf->sections)
		if (ts_elf_is_code(section))
			return true;
	return false;
}

static struct ts_error *list_loose_units(struct ts_split_file *file)
{
	const struct ts_dwarf_sections *sections = &file->dwarf.sections;
	ts_cleanup(ts_dwarf_walk_deinit) struct ts_dwarf_walk walk = { 0 };
	struct ts_dwarf_unit unit;
	for (uint64_t offset = 0; offset < sections->of[TS_DEBUG_INFO].size; offset = unit.end) {
		if (!ts_dwarf_unit_read(sections, offset, &unit))
			return ts_dwarf_damaged(offset, "headers");
		if (ts_dwarf_unit_is_type(&unit))
			continue;
		struct ts_dwarf_entry root;
		struct ts_error *err = ts_dwarf_walk_begin(&walk, &unit, &root);
		if (err)
			return err;
		struct ts_split_unit split = { .offset = offset, .sections = *sections };
		if (ts_split_id(&unit, &root, &split.id) &&
		    !ts_split_unit_vector_append(&file->units, split))
			return &ts_enomem;
		/* `ld -r` joins the units of objects, but leaves all pointing at the first one's
		 * abbreviations and strings. */
		if (file->units.size && has_code(file->dwarf.elf))
			break;
	}
	return NULL;
}

/* GCC gives each type unit a `.debug_info.dwo` of its own, so all of that name are tried. */
static struct ts_error *load_loose_file(struct ts_split_file *file)
{
	struct ts_dwarf_file *dwarf = &file->dwarf;
	ts_vector_for_each (section, &dwarf->elf->sections) {
		if (!ts_dwarf_section_is(section, TS_DEBUG_INFO, true))
			continue;
		ts_contents_deinit(&dwarf->contents[TS_DEBUG_INFO]);
		dwarf->sources[TS_DEBUG_INFO] = section;
		struct ts_error *err;
		if ((err = ts_dwarf_file_load(dwarf, TS_DEBUG_INFO)) ||
		    (err = ts_dwarf_file_finish(dwarf)) || (err = list_loose_units(file)) ||
		    file->units.size)
			return err;
	}
	return NULL;
}

/* DWARF 5, table 7.1. An older dwarf.h lacks these. */
enum {
	SECT_INFO = 1,
	SECT_ABBREV = 3,
	SECT_LINE = 4,
	SECT_LOCLISTS = 5,
	SECT_STR_OFFSETS = 6,
	SECT_RNGLISTS = 8
};

static enum ts_dwarf_section column_section(uint32_t column, uint16_t version)
{
	switch (column) {
	case SECT_INFO:
		return TS_DEBUG_INFO;
	case SECT_ABBREV:
		return TS_DEBUG_ABBREV;
	case SECT_LINE:
		return TS_DEBUG_LINE;
	case SECT_LOCLISTS:
		return version < 5 ? TS_DEBUG_LOC : TS_DEBUG_LOCLISTS;
	case SECT_STR_OFFSETS:
		return TS_DEBUG_STR_OFFSETS;
	case SECT_RNGLISTS: /* Before DWARF 5 it means macros, and there is no such section. */
		return TS_DEBUG_RNGLISTS;
	default:
		return TS_DEBUG_COUNT;
	}
}

/* Narrow each section to the share of the unit in that row. A share out of bounds is empty. */
static void take_shares(struct ts_dwp_index package, uint32_t row, uint64_t info_base,
			struct ts_dwarf_sections *sections)
{
	uint64_t skipped = (uint64_t)row * package.column_count * sizeof(uint32_t);
	ts_cursor_take(&package.offsets, skipped);
	ts_cursor_take(&package.sizes, skipped);
	for (size_t i = 0; i < package.column_count; i++) {
		enum ts_dwarf_section id =
			column_section(ts_cursor_u32(&package.columns), package.version);
		uint32_t offset = ts_cursor_u32(&package.offsets),
			 size = ts_cursor_u32(&package.sizes);
		if (id == TS_DEBUG_COUNT)
			continue;
		struct ts_cursor whole = sections->of[id];
		ts_cursor_seek(&whole, offset + (id == TS_DEBUG_INFO ? info_base : 0));
		sections->of[id].data = ts_cursor_take(&whole, size);
		sections->of[id].size = whole.failed ? 0 : size;
	}
}

static struct ts_error *has_its_id(const struct ts_split_unit *split, bool *ret)
{
	ts_cleanup(ts_dwarf_walk_deinit) struct ts_dwarf_walk walk = { 0 };
	struct ts_dwarf_unit unit;
	struct ts_dwarf_entry root = { 0 };
	struct ts_error *err = NULL;
	uint64_t id;
	*ret = ts_dwarf_unit_read(&split->sections, 0, &unit) &&
	       !(err = ts_dwarf_walk_begin(&walk, &unit, &root)) &&
	       ts_split_id(&unit, &root, &id) && id == split->id;
	return ts_error_unless(err, TS_ERROR_BAD_BINARY);
}

/* The table keeps only the low 32 bits of an offset. In a larger section, the unit's id tells which
 * place is meant. A unit that is at none of them is left empty. */
static struct ts_error *place_unit(const struct ts_dwp_index *package, uint32_t row,
				   const struct ts_dwarf_sections *whole,
				   struct ts_split_unit *unit)
{
	const uint64_t size = whole->of[TS_DEBUG_INFO].size;
	for (uint64_t base = 0;; base += TS_DWARF_32_BIT_SIZE) {
		unit->sections = *whole;
		take_shares(*package, row, base, &unit->sections);
		bool found = size <= TS_DWARF_32_BIT_SIZE || base >= size;
		struct ts_error *err = found ? NULL : has_its_id(unit, &found);
		if (err || found)
			return err;
	}
}

static struct ts_error *check_sizes(const struct ts_dwarf_sections *sections)
{
	for (size_t id = 0; id < TS_DEBUG_COUNT; id++)
		if (id != TS_DEBUG_INFO && id != TS_DEBUG_STR &&
		    sections->of[id].size > TS_DWARF_32_BIT_SIZE)
			return ts_error_format(
				TS_ERROR_BAD_BINARY,
				"%s.dwo is larger than the 4 GiB that a package can "
				"address; supply the .dwo files, or several packages",
				ts_dwarf_section_name(id));
	return NULL;
}

static struct ts_error *load_package(struct ts_split_file *file)
{
	struct ts_error *err = ts_dwarf_file_finish(&file->dwarf);
	if (err || (err = check_sizes(&file->dwarf.sections)))
		return err;
	struct ts_dwp_index package;
	if (!ts_read_dwp_index(file->dwarf.sections.of[TS_DEBUG_CU_INDEX], &package))
		return ts_error_format(TS_ERROR_BAD_BINARY,
				       "the table of a .dwp package is damaged; make it again");
	for (size_t slot = 0; slot < package.slot_count; slot++) {
		struct ts_split_unit unit = { .id = ts_cursor_u64(&package.ids) };
		uint32_t row = ts_cursor_u32(&package.rows);
		if (!row || row > package.unit_count)
			continue;
		if ((err = place_unit(&package, row - 1, &file->dwarf.sections, &unit)))
			return err;
		if (!ts_split_unit_vector_append(&file->units, unit))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_error *ts_split_file_load(struct ts_split_file *file, const struct ts_elf *elf,
				    enum ts_split_use use)
{
	ts_dwarf_file_init(&file->dwarf, elf, true);
	bool is_package = file->dwarf.sources[TS_DEBUG_CU_INDEX];
	for (size_t id = 0; id < TS_DEBUG_COUNT; id++) {
		bool needed = is_package || id != TS_DEBUG_INFO;
		if (use == TS_SPLIT_FOR_IDS)
			needed = id == (is_package ? TS_DEBUG_CU_INDEX : TS_DEBUG_ABBREV);
		else if (ts_dwarf_is_for_locals(id))
			needed = use == TS_SPLIT_FOR_LOCALS;
		struct ts_error *err = needed ? ts_dwarf_file_load(&file->dwarf, id) : NULL;
		if (err)
			return err;
	}
	return is_package ? load_package(file) : load_loose_file(file);
}
