#include "common/dwarf/sections.h"

#include <elf.h>

enum {
	/* Deflate cannot do better than this, and zstd does only on small or senseless input. */
	MAX_RATIO = 1032,
	ALWAYS_PLAUSIBLE_SIZE = 16 << 20,
	MAX_PACKAGE_COLUMNS = 16,
};

const char *ts_dwarf_section_name(enum ts_dwarf_section id)
{
	static const char *const names[TS_DEBUG_COUNT] = {
		[TS_DEBUG_INFO] = ".debug_info",
		[TS_DEBUG_STR] = ".debug_str",
		[TS_DEBUG_LOC] = ".debug_loc",
		[TS_DEBUG_LOCLISTS] = ".debug_loclists",
		[TS_DEBUG_LINE] = ".debug_line",
		[TS_DEBUG_RANGES] = ".debug_ranges",
		[TS_DEBUG_RNGLISTS] = ".debug_rnglists",
		[TS_DEBUG_ABBREV] = ".debug_abbrev",
		[TS_DEBUG_STR_OFFSETS] = ".debug_str_offsets",
		[TS_DEBUG_ADDR] = ".debug_addr",
		[TS_DEBUG_LINE_STR] = ".debug_line_str",
		[TS_DEBUG_CU_INDEX] = ".debug_cu_index",
	};
	return names[id];
}

bool ts_dwarf_section_has_name(enum ts_dwarf_section id, bool split, const char *name)
{
	const char *wanted = ts_dwarf_section_name(id) + 1;
	if (*name++ != '.')
		return false;
	name += *name == 'z';
	return strncmp(name, wanted, strlen(wanted)) == 0 &&
	       strcmp(name + strlen(wanted), split && id != TS_DEBUG_CU_INDEX ? ".dwo" : "") == 0;
}

struct ts_section_packing ts_read_packing(struct ts_cursor section, const char *name,
					  uint64_t flags, size_t word_size)
{
	struct ts_section_packing packing = { TS_PACKING_NONE, section.size, section };
	struct ts_cursor *cursor = &packing.payload;
	if (section.size && (flags & SHF_COMPRESSED)) {
		uint32_t type = ts_cursor_u32(cursor);
		packing.method = type && type < TS_PACKING_UNKNOWN ? type : TS_PACKING_UNKNOWN;
		ts_cursor_seek(cursor, word_size);
		packing.size = ts_cursor_uint(cursor, word_size);
		ts_cursor_take(cursor, word_size);
	} else if (ts_text_starts_with(ts_text_of(name), TS_TEXT(".zdebug")) && section.size > 4 &&
		   memcmp(section.data, "ZLIB", 4) == 0) {
		packing.method = TS_PACKING_ZLIB;
		cursor->big_endian = true;
		ts_cursor_seek(cursor, 4);
		packing.size = ts_cursor_u64(cursor);
	}
	return packing;
}

bool ts_packing_is_plausible(const struct ts_section_packing *packing)
{
	return packing->size <= ALWAYS_PLAUSIBLE_SIZE ||
	       packing->size / MAX_RATIO <= ts_cursor_left(&packing->payload);
}

struct ts_text ts_read_debuglink(struct ts_cursor section, uint32_t *crc32_ret)
{
	struct ts_text name = ts_cursor_string(&section);
	ts_cursor_take(&section, -section.position % 4);
	*crc32_ret = ts_cursor_u32(&section);
	return section.failed ? (struct ts_text){ 0 } : name;
}

static struct ts_text take_text(struct ts_cursor *cursor, uint64_t size)
{
	const unsigned char *bytes = ts_cursor_take(cursor, size);
	return (struct ts_text){ (const char *)bytes, bytes ? size : 0 };
}

struct ts_dwz_link ts_read_debugaltlink(struct ts_cursor section)
{
	struct ts_dwz_link link = { .name = ts_cursor_string(&section) };
	link.id = take_text(&section, ts_cursor_left(&section));
	return link;
}

struct ts_dwz_link ts_read_debug_sup(struct ts_cursor section)
{
	ts_cursor_u16(&section); /* The version. */
	struct ts_dwz_link link = { .is_this_file = ts_cursor_u8(&section) };
	link.name = ts_cursor_string(&section);
	link.id = take_text(&section, ts_cursor_uleb128(&section));
	return link;
}

static struct ts_cursor take_table(struct ts_cursor *index, uint64_t size)
{
	struct ts_cursor table = *index;
	ts_cursor_take(index, size);
	return table;
}

bool ts_read_dwp_index(struct ts_cursor section, struct ts_dwp_index *ret)
{
	ret->version = ts_cursor_u16(&section);
	ts_cursor_u16(&section); /* Both versions have the same shape. */
	ret->column_count = ts_cursor_u32(&section);
	ret->unit_count = ts_cursor_u32(&section);
	ret->slot_count = ts_cursor_u32(&section);
	uint64_t row_size = ret->column_count * sizeof(uint32_t);
	ret->ids = take_table(&section, ret->slot_count * sizeof(uint64_t));
	ret->rows = take_table(&section, ret->slot_count * sizeof(uint32_t));
	ret->columns = take_table(&section, row_size);
	ret->offsets = take_table(&section, ret->unit_count * row_size);
	ret->sizes = take_table(&section, ret->unit_count * row_size);
	return !section.failed && ret->column_count <= MAX_PACKAGE_COLUMNS;
}
