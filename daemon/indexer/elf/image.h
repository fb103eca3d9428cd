/** @file
 * Makes an ELF file in memory, to stand in for input of another kind. */
#ifndef TS_INDEXER_ELF_IMAGE_H
#define TS_INDEXER_ELF_IMAGE_H

#include "common/buffer.h"
#include "daemon/indexer/elf/file.h"

struct ts_image_section {
	const char *name;
	Elf64_Shdr
		header; /* Its name and offset are filled in, and unless it is NOBITS its size. */
	struct ts_text bytes;
};

/** A 64-bit file in the machine's byte order. The sections are numbered from 1, and copied. */
ts_must_check struct ts_error *ts_elf_make(uint16_t type, uint16_t machine,
					   const struct ts_image_section *sections, size_t count,
					   struct ts_elf **ret);

/** A symbol table and its names. A zeroed one is empty. */
struct ts_image_symbols {
	struct ts_buffer entries, names;
};

void ts_image_symbols_deinit(struct ts_image_symbols *symbols);
void ts_image_symbols_add(struct ts_image_symbols *symbols, Elf64_Sym symbol, struct ts_text name);
/** Make a file of the table. @p code, unless it is NULL, becomes the section numbered 3. */
ts_must_check struct ts_error *ts_elf_make_of_symbols(uint16_t type,
						      const struct ts_image_symbols *symbols,
						      const struct ts_image_section *code,
						      struct ts_elf **ret);

#endif
