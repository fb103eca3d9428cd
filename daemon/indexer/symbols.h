/** @file
 * The symbols of a binary, and which of them covers each address. One thread loads and places them;
 * after that any may call the functions that take a const pointer. */
#ifndef TS_INDEXER_SYMBOLS_H
#define TS_INDEXER_SYMBOLS_H

#include <stdatomic.h>

#include "common/hash.h"
#include "daemon/indexer/damage.h"
#include "daemon/indexer/elf/tables.h"

/** Symbols refer to one another by position plus 1. */
struct ts_binary_symbol {
	struct ts_elf_symbol elf;
	uint32_t file;	     /* The STT_FILE symbol that a local one follows. */
	uint32_t next_alias; /* A ring of those at one address; 0 if there is no other. */
	uint32_t name;	     /* In the index, once written. */
};

TS_DEFINE_VECTOR(ts_binary_symbol_vector, struct ts_binary_symbol)

struct ts_symbols {
	const struct ts_elf *elf; /* The file whose sections they are numbered by. */
	struct ts_binary_symbol_vector all;
	size_t listed_count; /* The rest are PLT stubs. */
	bool is_stripped;
	bool names_code;	       /* Some listed symbol lies in code. */
	struct ts_span_vector extents; /* Flat. An item is a position in `all`. */

	struct ts_elf *mini_debug_info;
	struct ts_buffer stub_names;
	/* The unmangled functions that share an address, and whether DWARF defines each. */
	struct ts_string_set shared_names;
	atomic_bool *defined;
};

/** Read the best table of @p program and @p debug, which may be the same file, and the PLT. */
ts_must_check struct ts_error *ts_symbols_load(struct ts_symbols *symbols,
					       const struct ts_elf *program,
					       const struct ts_elf *debug,
					       struct ts_damage *damage);
/** Work out `extents`, `names_code` and the aliases. */
ts_must_check struct ts_error *ts_symbols_place(struct ts_symbols *symbols);
void ts_symbols_deinit(struct ts_symbols *symbols);

/** The symbol that covers @p address, or NULL. */
const struct ts_binary_symbol *ts_symbols_find(const struct ts_symbols *symbols, uint64_t address);

/** Of @p symbol and its aliases, the one for the function that DWARF calls @p name, or NULL. A
 * plain name may fit several, such as overloads. Then it is the first in the table, since compilers
 * and linkers keep the first twin. */
const struct ts_binary_symbol *ts_symbols_match(const struct ts_symbols *symbols,
						const struct ts_binary_symbol *symbol,
						struct ts_text name);
/** The same for a method that DWARF knows only by its plain name and that of its class. */
const struct ts_binary_symbol *ts_symbols_match_method(const struct ts_symbols *symbols,
						       const struct ts_binary_symbol *first,
						       struct ts_text class_name,
						       struct ts_text name);
/** Note that DWARF defines a function of that name, so it is no mere alias of another. */
void ts_symbols_note_definition(const struct ts_symbols *symbols, struct ts_text name);
/** The symbol to show with the lines of the function that DWARF calls @p name. That is @p symbol,
 * unless it is another function, folded into the same code. Lines with no @p name are those of
 * the first twin that was linked, which is most often the first in the table. */
const struct ts_binary_symbol *ts_symbols_choose_twin(const struct ts_symbols *symbols,
						      const struct ts_binary_symbol *symbol,
						      struct ts_text name);

#endif
