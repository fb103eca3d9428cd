/** @file
 * The table of functions that Go's runtime keeps, and that stripping leaves: `.gopclntab`, as Go
 * writes it since 1.18. Only names and extents are read. */
#ifndef TS_INDEXER_ELF_GO_H
#define TS_INDEXER_ELF_GO_H

#include "daemon/indexer/elf/tables.h"

struct ts_go_table {
	struct ts_cursor names, functions;
	uint64_t text; /* The address that functions are counted from. */
	size_t count;
};

/** A table that is absent, damaged or cannot be placed for certain has no entries. */
ts_must_check struct ts_error *ts_go_table_open(const struct ts_elf *elf, struct ts_go_table *ret);
/** Without its `section`. It is undefined if the entry is damaged. */
struct ts_elf_symbol ts_go_table_get(const struct ts_go_table *table, size_t number);

#endif
