/** @file
 * Loads the few debug sections of a file that an index is made from. */
#ifndef TS_INDEXER_DWARF_SECTIONS_H
#define TS_INDEXER_DWARF_SECTIONS_H

#include "common/dwarf/sections.h"
#include "daemon/indexer/elf/contents.h"

/** Borrows its ELF file. A zeroed one has no sections. */
struct ts_dwarf_file {
	const struct ts_elf *elf;
	const struct ts_elf_section *sources[TS_DEBUG_COUNT];
	struct ts_contents contents[TS_DEBUG_COUNT];
	struct ts_dwarf_sections sections; /* Set by ts_dwarf_file_finish(). */
};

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

#endif
