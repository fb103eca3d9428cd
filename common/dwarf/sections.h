/** @file
 * The debug sections that tracesym reads: their names, how they are compressed, and the small ones
 * that tie a file to its companions. The caller brings the bytes, which are not trusted. */
#ifndef TS_DWARF_SECTIONS_H
#define TS_DWARF_SECTIONS_H

#include "common/cursor.h"

/** In the usual order of size, so that the slowest to inflate is started first. */
enum ts_dwarf_section {
	TS_DEBUG_INFO,
	TS_DEBUG_STR,
	TS_DEBUG_LOC,
	TS_DEBUG_LOCLISTS,
	TS_DEBUG_LINE,
	TS_DEBUG_RANGES,
	TS_DEBUG_RNGLISTS,
	TS_DEBUG_ABBREV,
	TS_DEBUG_STR_OFFSETS,
	TS_DEBUG_ADDR,
	TS_DEBUG_LINE_STR,
	TS_DEBUG_CU_INDEX,
	TS_DEBUG_COUNT
};

/** These are large, and tell only where local variables are. */
static inline bool ts_dwarf_is_for_locals(enum ts_dwarf_section id)
{
	return id == TS_DEBUG_LOC || id == TS_DEBUG_LOCLISTS;
}

/** What a 32-bit offset reaches. In a `.dwp` package, those into larger sections wrap. */
#define TS_DWARF_32_BIT_SIZE (UINT64_C(1) << 32)

/** Borrowed bytes: those of a file, or one unit's share of a package. */
struct ts_dwarf_sections {
	struct ts_cursor of[TS_DEBUG_COUNT];
};

/** As in `.debug_info`. */
const char *ts_dwarf_section_name(enum ts_dwarf_section id);
/** Whether @p name is that section's, compressed or not, with the suffix `.dwo` if @p split. */
bool ts_dwarf_section_has_name(enum ts_dwarf_section id, bool split, const char *name);

/** The string at @p offset of a section. Empty if there is none. */
static inline struct ts_text ts_dwarf_string_at(struct ts_cursor section, uint64_t offset)
{
	ts_cursor_seek(&section, offset);
	return ts_cursor_string(&section);
}

/** How a section is stored. */
struct ts_section_packing {
	enum {
		TS_PACKING_NONE = 0,
		TS_PACKING_ZLIB = 1, /* These two are the values of ELFCOMPRESS_*. */
		TS_PACKING_ZSTD = 2,
		TS_PACKING_UNKNOWN = 3,
	} method;
	uint64_t size; /* Once inflated, by the section's own word. */
	struct ts_cursor payload;
};

/** @p flags are the section's SHF_*, and @p word_size is 8 in a 64-bit file and otherwise 4. */
struct ts_section_packing ts_read_packing(struct ts_cursor section, const char *name,
					  uint64_t flags, size_t word_size);
/** False if the payload is far too small for the size, which must then not be allocated. */
bool ts_packing_is_plausible(const struct ts_section_packing *packing);

/** The debug file's name in `.gnu_debuglink`, and its checksum. Empty if there is none. */
struct ts_text ts_read_debuglink(struct ts_cursor section, uint32_t *crc32_ret);

/** The file that dwz made of what several binaries share. */
struct ts_dwz_link {
	bool is_this_file;
	struct ts_text name, id;
};

struct ts_dwz_link ts_read_debugaltlink(struct ts_cursor section);
struct ts_dwz_link ts_read_debug_sup(struct ts_cursor section);

/** The tables of a `.dwp` package's `.debug_cu_index`. */
struct ts_dwp_index {
	uint16_t version; /* 5, or less for the form that GNU gave DWARF 4. */
	uint32_t column_count, unit_count, slot_count;
	struct ts_cursor ids, rows, columns, offsets, sizes;
};

/** False if it is damaged. */
bool ts_read_dwp_index(struct ts_cursor section, struct ts_dwp_index *ret);

#endif
