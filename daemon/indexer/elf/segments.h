/** @file
 * Stands in for a section table that was removed, as OpenWrt's sstrip does: the segments tell where
 * the code, the data and the notes are, and the dynamic linker's tables where the symbols are. */
#ifndef TS_INDEXER_ELF_SEGMENTS_H
#define TS_INDEXER_ELF_SEGMENTS_H

#include "daemon/indexer/elf/file.h"

/** Fill the empty `sections` of @p elf, whose segments are known to lie within the file. A damaged
 * table of the dynamic linker is left out. */
ts_must_check struct ts_error *ts_elf_sections_from_segments(struct ts_elf *elf);

#endif
