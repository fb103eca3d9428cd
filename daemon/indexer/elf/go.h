/** @file
 * The table that Go's runtime keeps for its own tracebacks, and that stripping leaves:
 * `.gopclntab`, as Go writes it since 1.2. It uses the file's `handle`, so one thread at a time. */
#ifndef TS_INDEXER_ELF_GO_H
#define TS_INDEXER_ELF_GO_H

#include "daemon/indexer/elf/tables.h"

struct ts_go_table {
	size_t count;	     /* Of the functions. */
	uint64_t start, end; /* Of their code. */

	const struct ts_elf *elf;
	const struct ts_go_layout *layout;
	struct ts_dynamic_relocations relocations;
	uint8_t quantum; /* The size of the shortest instruction. */
	uint64_t address;
	struct ts_cursor whole, entries, records, names, units, files, values;
	uint64_t text;		/* What functions are counted from, or 0. */
	uint64_t function_data; /* The same for their inlined calls. */
};

/** A table that is absent, damaged or cannot be placed for certain has no entries. Deinitialize it
 * whatever the outcome. */
ts_must_check struct ts_error *ts_go_table_open(const struct ts_elf *elf, struct ts_go_table *ret);
void ts_go_table_deinit(struct ts_go_table *table);

/** What a function has for each of its addresses. */
enum ts_go_column {
	TS_GO_FILE,
	TS_GO_LINE,
	TS_GO_CALL, /* The innermost inlined call; negative if there is none. */
	TS_GO_COLUMN_COUNT
};

struct ts_go_function {
	struct ts_text name;
	uint64_t start;
	uint32_t size;	     /* With the padding after it. */
	uint32_t first_line; /* 0 before Go 1.20. */

	uint32_t columns[TS_GO_COLUMN_COUNT], unit;
	uint64_t calls;
};

/** False if the entry is damaged. */
bool ts_go_table_get(const struct ts_go_table *table, size_t number, struct ts_go_function *ret);

/** Replace @p ret with flat spans whose items are the values that are not negative. It is
 * TS_ERROR_BAD_BINARY if they are damaged. */
ts_must_check struct ts_error *ts_go_read_column(const struct ts_go_table *table,
						 const struct ts_go_function *function,
						 enum ts_go_column column,
						 struct ts_span_vector *ret);

/** The path of the function's file with that @p number. Empty if there is none. */
struct ts_text ts_go_file(const struct ts_go_table *table, const struct ts_go_function *function,
			  uint32_t number);

struct ts_go_call {
	struct ts_text name;
	uint64_t site; /* An address that has the file, the line and the caller of the call. */
};

/** False if the call is damaged, or from before Go 1.13. */
bool ts_go_call(const struct ts_go_table *table, const struct ts_go_function *function,
		uint32_t number, struct ts_go_call *ret);

#endif
