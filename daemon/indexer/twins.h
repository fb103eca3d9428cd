/** @file
 * Which of the symbols at one address is the function that DWARF describes. They may be aliases of
 * one function, or twins: functions that the compiler or linker folded into the same code. */
#ifndef TS_INDEXER_TWINS_H
#define TS_INDEXER_TWINS_H

#include "daemon/indexer/symbols.h"

/** The last step of ts_symbols_place(). After it, any thread may call the others. */
ts_must_check struct ts_error *ts_twins_prepare(struct ts_symbols *symbols);

struct ts_twin_match {
	const struct ts_binary_symbol *symbol; /* Of several, the first in the table. Or NULL. */
	uint32_t count;			       /* Of the functions that match equally well. */
};

/** Of @p symbol and its aliases, the one for the function that DWARF calls @p name. If that is a
 * plain name, several may match, such as overloads. @p class_name, which may be empty, then tells
 * methods apart. */
struct ts_twin_match ts_twins_match(const struct ts_symbols *symbols,
				    const struct ts_binary_symbol *symbol,
				    struct ts_text class_name, struct ts_text name);

/** Note a line sequence that starts at @p symbol, as ts_symbols_find() gives it. */
void ts_twins_note_lines(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			 uint64_t hash);
/** Whether the lines at @p symbol may be wrong for the name that is shown, when DWARF's name for
 * them matches @p match_count functions. All sequences must have been noted. */
bool ts_twins_are_in_doubt(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			   uint32_t match_count, bool has_calls);
/** Whether further lines could change that answer. */
bool ts_twins_await_lines(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			  uint32_t match_count, bool has_calls);

/** Note that DWARF defines a function of that name, so it is no mere alias of another. */
void ts_twins_note_definition(const struct ts_symbols *symbols, struct ts_text name);
/** Of the aliases as large as @p start, the first in the table. */
const struct ts_binary_symbol *ts_twins_first_alias(const struct ts_symbols *symbols,
						    const struct ts_binary_symbol *start);

/** The symbol to show with the lines of the function that DWARF calls @p name: its own. For an
 * internal name, and in assembly, where no alias is more the function than another, it is @p symbol
 * unless that is a twin. With no @p name, it is the first twin in the table. */
const struct ts_binary_symbol *ts_twins_choose(const struct ts_symbols *symbols,
					       const struct ts_binary_symbol *symbol,
					       struct ts_text name, bool is_assembly);
/** Whether a further definition would change that choice. */
bool ts_twins_await_definition(const struct ts_symbols *symbols,
			       const struct ts_binary_symbol *symbol, struct ts_text name,
			       bool is_assembly);

/** Follow a symbol that moves to another position. */
void ts_twins_move(struct ts_symbols *symbols, size_t from, size_t to);

#endif
