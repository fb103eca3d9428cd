/** @file
 * Whether a split unit is from the build of the program. The DWO id that LLVM computes covers
 * neither lines nor code, so the unit's declarations are compared with the program's line table: a
 * function's lines lie between its own declaration and that of the next. Some flags of the compiler
 * leave surer signs: the inlined calls in the skeleton, or the source's checksum in both files. */
#ifndef TS_INDEXER_SPLIT_CHECK_H
#define TS_INDEXER_SPLIT_CHECK_H

#include "daemon/indexer/dwarf/entries.h"
#include "daemon/indexer/dwarf/lines.h"
#include "daemon/indexer/dwarf/names.h"

/** A declaration, and the lines in the same file that the function's own code has. */
struct ts_declared_lines {
	uint32_t file, line;
	uint32_t lowest, highest; /* `highest` is 0 if it has none. */
};

TS_DEFINE_VECTOR(ts_declared_lines_vector, struct ts_declared_lines)

/** One thread reuses it from unit to unit. A zeroed one is inactive. */
struct ts_split_check {
	bool is_active, is_c, is_cxx;
	bool skips_rows;     /* Those in hand may be a folded twin's. */
	bool has_moved;	     /* The unit's lines are not to be believed. */
	bool has_other_code; /* Nor is anything else. */
	struct ts_declared_lines_vector functions;
	/* The lines and columns of the skeleton's calls, and the numbers of those that were met. */
	struct ts_pair_set skeleton_calls, met_calls;
};

void ts_split_check_deinit(struct ts_split_check *check);

/** Note the calls in the rest of the skeleton that @p walk is in, which -fsplit-dwarf-inlining puts
 * there. Here and below, false means that memory has run out. */
ts_must_check bool ts_split_check_read_skeleton(struct ts_split_check *check,
						struct ts_dwarf_walk *walk);

/** Then begin its split unit with that @p producer and DW_LANG_ value. */
void ts_split_check_begin(struct ts_split_check *check, struct ts_text producer, uint64_t language);

/** Compare the source's checksum in the program's @p lines with that of the split @p unit, which
 * has one under -fdebug-types-section. */
ts_must_check bool ts_split_check_source(struct ts_split_check *check,
					 const struct ts_line_table *lines,
					 const struct ts_dwarf_unit *unit);

/** Note an entry of the split unit. */
ts_must_check bool ts_split_check_entry(struct ts_split_check *check,
					const struct ts_dwarf_entry *entry);

/** Add a function that is declared in @p file. Returns its number; 0 if it is not to be compared,
 * and TS_NOT_FOUND if memory runs out. */
uint32_t ts_split_check_add(struct ts_split_check *check, const struct ts_dwarf_function *function,
			    uint32_t file);

/** Note a row in the own code of the function with that @p number, which is not 0. */
void ts_split_check_row(struct ts_split_check *check, uint32_t number, uint32_t file,
			uint32_t line);

/** Complete `has_moved`, and become inactive. */
void ts_split_check_end(struct ts_split_check *check);

#endif
