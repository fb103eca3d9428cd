#include "common/dwarf/unit.h"

#include <inttypes.h>

enum {
	SHORTEST_UNIT = 12 /* A header of version 4 and one byte. */
};

struct ts_error *ts_dwarf_damaged(uint64_t offset, const char *what)
{
	return ts_error_format(TS_ERROR_BAD_BINARY,
			       "the DWARF unit at offset 0x%" PRIx64
			       " has damaged %s, so some of its lines or names are missing; build "
			       "the file again",
			       offset, what);
}

bool ts_dwarf_unit_read(const struct ts_dwarf_sections *sections, uint64_t offset,
			struct ts_dwarf_unit *ret)
{
	struct ts_dwarf_unit unit = { sections, offset, .type = DW_UT_compile };
	struct ts_cursor cursor = sections->of[TS_DEBUG_INFO];
	struct ts_dwarf_encoding *encoding = &unit.encoding;
	ts_cursor_seek(&cursor, offset);
	encoding->offset_size = ts_dwarf_enter(&cursor);
	uint16_t version = ts_cursor_u16(&cursor);
	if (version < 2 || version > 5)
		return false;
	encoding->version = version;
	if (version == 5) {
		unit.type = ts_cursor_u8(&cursor);
		encoding->address_size = ts_cursor_u8(&cursor);
	}
	unit.abbreviations = ts_cursor_uint(&cursor, encoding->offset_size);
	if (version < 5)
		encoding->address_size = ts_cursor_u8(&cursor);
	if (unit.type != DW_UT_compile && unit.type != DW_UT_partial)
		unit.id = ts_cursor_u64(&cursor);
	if (ts_dwarf_unit_is_type(&unit))
		unit.type_entry = offset + ts_cursor_uint(&cursor, encoding->offset_size);
	unit.first_entry = cursor.position;
	unit.end = cursor.size;
	*ret = unit;
	return !cursor.failed && unit.type >= DW_UT_compile && unit.type <= DW_UT_split_type &&
	       (encoding->address_size == 4 || encoding->address_size == 8) &&
	       unit.abbreviations < sections->of[TS_DEBUG_ABBREV].size;
}

/* The next offset with a sound header that leads to another one, or to the end. */
static uint64_t find_next_unit(const struct ts_dwarf_sections *sections, uint64_t offset)
{
	size_t end = sections->of[TS_DEBUG_INFO].size;
	for (struct ts_dwarf_unit unit; offset < end; offset++)
		if (ts_dwarf_unit_read(sections, offset, &unit) &&
		    (unit.end == end || ts_dwarf_unit_read(sections, unit.end, &unit)))
			return offset;
	return end;
}

struct ts_error *ts_dwarf_list_units(const struct ts_dwarf_sections *sections,
				     struct ts_dwarf_unit_vector *units)
{
	const size_t end = sections->of[TS_DEBUG_INFO].size;
	uint64_t previous = 0;
	for (uint64_t offset = 0; offset < end;) {
		struct ts_dwarf_unit unit;
		if (ts_dwarf_unit_read(sections, offset, &unit)) {
			if (!ts_dwarf_unit_vector_append(units, unit))
				return &ts_enomem;
			previous = offset;
			offset = unit.end;
			continue;
		}
		/* The fault may be a wrong length of the unit before, so search from there. */
		uint64_t next = find_next_unit(sections, previous + SHORTEST_UNIT);
		if (next < offset + SHORTEST_UNIT && next < end)
			units->size -= units->size && ts_vector_last(units)->offset == previous;
		previous = offset = next;
	}
	return NULL;
}
