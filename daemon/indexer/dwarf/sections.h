/** @file
 * The few debug sections of a file that an index is made from. */
#ifndef TS_INDEXER_DWARF_SECTIONS_H
#define TS_INDEXER_DWARF_SECTIONS_H

#include "daemon/indexer/elf/contents.h"

/** In the usual order of size, so that the slowest to inflate is started first. */
enum ts_dwarf_section {
	TS_DEBUG_INFO,
	TS_DEBUG_STR,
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

/** What a 32-bit offset reaches. In a `.dwp` package, those into larger sections wrap. */
#define TS_DWARF_32_BIT_SIZE (UINT64_C(1) << 32)

/** Borrowed bytes: those of a file, or one unit's share of a package. */
struct ts_dwarf_sections {
	struct ts_cursor of[TS_DEBUG_COUNT];
};

/** Borrows its ELF file. A zeroed one has no sections. */
struct ts_dwarf_file {
	const struct ts_elf *elf;
	const struct ts_elf_section *sources[TS_DEBUG_COUNT];
	struct ts_contents contents[TS_DEBUG_COUNT];
	struct ts_dwarf_sections sections; /* Set by ts_dwarf_file_finish(). */
};

/** As in `.debug_info`. */
const char *ts_dwarf_section_name(enum ts_dwarf_section id);
/** Whether @p section is that one, compressed or not, with the suffix `.dwo` if @p split. */
bool ts_dwarf_section_is(const struct ts_elf_section *section, enum ts_dwarf_section id,
			 bool split);

/** Find the sections. It reads none. */
void ts_dwarf_file_init(struct ts_dwarf_file *file, const struct ts_elf *elf, bool split);
void ts_dwarf_file_deinit(struct ts_dwarf_file *file);

/** The size of a section once it is loaded. */
uint64_t ts_dwarf_file_size(const struct ts_dwarf_file *file, enum ts_dwarf_section id);
/** Threads may load different sections at once. Loading one again does nothing. */
ts_must_check struct ts_error *ts_dwarf_file_load(struct ts_dwarf_file *file,
						  enum ts_dwarf_section id);
/** Relocate what was loaded and set `sections`. It uses the ELF file's `handle`. */
ts_must_check struct ts_error *ts_dwarf_file_finish(struct ts_dwarf_file *file);

/** The string at @p offset of a section. Empty if there is none. */
static inline struct ts_text ts_dwarf_string_at(struct ts_cursor section, uint64_t offset)
{
	ts_cursor_seek(&section, offset);
	return ts_cursor_string(&section);
}

#endif
