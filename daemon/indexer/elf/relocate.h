/** @file
 * Does for the debug sections of an object file what the linker would do. */
#ifndef TS_INDEXER_ELF_RELOCATE_H
#define TS_INDEXER_ELF_RELOCATE_H

#include "daemon/indexer/elf/contents.h"

/** Apply the relocations of @p section to its @p contents; a linked file needs none. It uses the
 * file's `handle`. Those of an unknown machine are a TS_ERROR_BAD_BINARY. */
ts_must_check struct ts_error *ts_relocate(const struct ts_elf *elf,
					   const struct ts_elf_section *section,
					   struct ts_contents *contents);

#endif
