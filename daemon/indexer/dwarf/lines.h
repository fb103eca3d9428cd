/** @file
 * The line table of a unit, sequence by sequence. libdw sorts all rows into one list, where those
 * of discarded and of folded code can no longer be told from the live ones among them. */
#ifndef TS_INDEXER_DWARF_LINES_H
#define TS_INDEXER_DWARF_LINES_H

#include "common/buffer.h"
#include "common/dwarf/unit.h"

struct ts_line_row {
	uint64_t address;
	uint32_t file : 31, ends_prologue : 1;
	uint32_t line, column, discriminator;
};

/** Rows whose addresses do not descend. The first is at `start`. */
struct ts_line_sequence {
	uint64_t start, end;
	size_t first_row, row_count;
};

struct ts_line_path {
	struct ts_text name;
	uint64_t folder;
	uint64_t checksum; /* The start of a file's MD5, or 0. */
};

TS_DEFINE_VECTOR(ts_line_row_vector, struct ts_line_row)
TS_DEFINE_VECTOR(ts_line_sequence_vector, struct ts_line_sequence)
TS_DEFINE_VECTOR(ts_line_path_vector, struct ts_line_path)

/** One thread reuses it from unit to unit. A zeroed one is empty. Texts are lent by the sections.
 */
struct ts_line_table {
	struct ts_line_row_vector rows;
	struct ts_line_sequence_vector sequences;
	struct ts_line_path_vector folders, files; /* By the numbers that DWARF uses. */
	uint16_t version;
};

void ts_line_table_deinit(struct ts_line_table *table);
void ts_line_table_clear(struct ts_line_table *table);

/** Replace @p table with the one at @p offset. @p shared is the dwz file's sections, or NULL. After
 * a TS_ERROR_BAD_BINARY it holds the sequences that ended before the damage. */
ts_must_check struct ts_error *ts_line_table_read(struct ts_line_table *table,
						  const struct ts_dwarf_unit *unit,
						  const struct ts_dwarf_sections *shared,
						  uint64_t offset);

/** The same for its folders and files alone. After damage there are none. False if memory runs out.
 */
ts_must_check bool ts_line_table_read_paths(struct ts_line_table *table,
					    const struct ts_dwarf_unit *unit,
					    const struct ts_dwarf_sections *shared,
					    uint64_t offset);

/** Replace @p out with the path of that @p file, which is empty if there is no such file. Returns
 * how many of its bytes are the build folder's, with the slash. */
size_t ts_line_table_path(const struct ts_line_table *table, uint32_t file,
			  struct ts_text build_folder, struct ts_buffer *out);

/** Move the sequence at that @p position up by @p distance. */
void ts_line_table_shift(struct ts_line_table *table, size_t position, uint64_t distance);

/** Whether the sequences at two positions have the same rows. */
bool ts_line_table_same_rows(const struct ts_line_table *table, uint32_t a, uint32_t b);

/** The first row of @p sequence that is not below @p address, or the end of its rows. */
const struct ts_line_row *ts_line_table_search(const struct ts_line_table *table,
					       const struct ts_line_sequence *sequence,
					       uint64_t address);

#endif
