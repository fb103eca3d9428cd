/** @file
 * The bytes of a section as its reader wants them: inflated, and in an object file relocated.
 * A section that cannot be read is a TS_ERROR_BAD_BINARY. */
#ifndef TS_INDEXER_ELF_CONTENTS_H
#define TS_INDEXER_ELF_CONTENTS_H

#include "daemon/indexer/elf/file.h"

/** A zeroed one is empty. */
struct ts_contents {
	const unsigned char *data;
	size_t size;
	unsigned char *copy; /* The same as `data` if the bytes are ours, not the file's. */
};

void ts_contents_deinit(struct ts_contents *contents);

/** The size that ts_contents_load() will give, by the section's own word. 0 for NULL. */
uint64_t ts_contents_size(const struct ts_elf *elf, const struct ts_elf_section *section);
/** Threads may load sections of one file at once. */
ts_must_check struct ts_error *ts_contents_load(const struct ts_elf *elf,
						const struct ts_elf_section *section,
						struct ts_contents *ret);
/** Make sure of a `copy`. */
ts_must_check struct ts_error *ts_contents_make_writable(struct ts_contents *contents);

/** The ELF file inside `.gnu_debugdata`. @p ret is untouched if there is none. */
ts_must_check struct ts_error *ts_elf_open_mini_debug_info(const struct ts_elf *elf,
							   struct ts_elf **ret);

#endif
