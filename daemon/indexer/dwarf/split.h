/** @file
 * The units of a `.dwo` file, a `.dwp` package or an object made with `-gsplit-dwarf=single`, by
 * the ids that their skeletons know them by. */
#ifndef TS_INDEXER_DWARF_SPLIT_H
#define TS_INDEXER_DWARF_SPLIT_H

#include "daemon/indexer/dwarf/entries.h"
#include "daemon/indexer/dwarf/sections.h"

struct ts_split_unit {
	uint64_t id, offset;
	struct ts_dwarf_sections sections;
	bool is_in_program; /* Beside its skeleton, and so surely of the same build. */
	bool has_rival;	    /* Another unit has its id and other entries. */
};

TS_DEFINE_VECTOR(ts_split_unit_vector, struct ts_split_unit)

/** Borrows its ELF file. A zeroed one has no units. */
struct ts_split_file {
	struct ts_dwarf_file dwarf;
	struct ts_split_unit_vector units;
};

/** Whether @p elf has a section of split units. */
bool ts_split_file_is(const struct ts_elf *elf);

/** What a file is loaded for. Each takes in those before it. */
enum ts_split_use {
	TS_SPLIT_FOR_IDS,
	TS_SPLIT_FOR_CODE,
	TS_SPLIT_FOR_LOCALS,
};

/** Find the units, and load no more than their @p use takes. Threads may load different files
 * at once. After a TS_ERROR_BAD_BINARY, the units that were found are sound. */
ts_must_check struct ts_error *ts_split_file_load(struct ts_split_file *file,
						  const struct ts_elf *elf, enum ts_split_use use);
void ts_split_file_deinit(struct ts_split_file *file);

/** Whether two units have the same entries. */
bool ts_split_units_agree(const struct ts_split_unit *a, const struct ts_split_unit *b);

/** Whether @p unit is a skeleton or a split unit, and if so its id. */
bool ts_split_id(const struct ts_dwarf_unit *unit, const struct ts_dwarf_entry *root,
		 uint64_t *ret);

#endif
