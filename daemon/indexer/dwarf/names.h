/** @file
 * The names and declarations of functions and variables, which DWARF spreads over a chain of
 * entries. The texts are lent by the sections. */
#ifndef TS_INDEXER_DWARF_NAMES_H
#define TS_INDEXER_DWARF_NAMES_H

#include "common/buffer.h"
#include "common/dwarf/attributes.h"

/** A function or a variable. Zeros stand for unknown. */
struct ts_dwarf_function {
	struct ts_text name; /* The linker's, if DWARF has it. */
	struct ts_text short_name;
	uint32_t line, file;
	bool has_file;
	/** The unit by whose line table `file` is numbered, unless it is the entry's own. */
	const struct ts_dwarf_unit *file_unit;
	bool damaged;
};

/** What tells a function from the twins that were folded with it. Zeros stand for unknown. */
struct ts_dwarf_declaration {
	struct ts_text class_name; /* The plain name of the class whose method it is. */
	uint32_t file;		   /* A number in the unit's line table. */
	uint32_t line;
};

/** What is known of the function, inlined call or variable whose entry is at @p offset. */
struct ts_dwarf_function ts_dwarf_names_function(struct ts_dwarf_reader *reader, uint64_t offset);
/** The declaration of the same. It costs more, and damage only leaves it unknown. */
struct ts_dwarf_declaration ts_dwarf_names_declaration(struct ts_dwarf_reader *reader,
						       uint64_t offset);
/** The string in that @p attribute of a unit's root. Empty if there is none. */
struct ts_text ts_dwarf_names_of_unit(struct ts_dwarf_reader *reader,
				      const struct ts_dwarf_unit *unit,
				      enum ts_attribute attribute);

/** Append @p path to the one in @p out, or replace that if @p path is absolute. Returns where it
 * starts there. */
size_t ts_dwarf_join_path(struct ts_buffer *out, struct ts_text path);

#endif
