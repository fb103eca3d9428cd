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
	struct ts_twin_lines *twin_lines; /* One for each of `all`. */
};

/** Read the best table of @p program and @p debug, which may be the same file, and the PLT. */
ts_must_check struct ts_error *ts_symbols_load(struct ts_symbols *symbols,
					       const struct ts_elf *program,
					       const struct ts_elf *debug,
					       struct ts_damage *damage);
/** Work out `extents`, `names_code` and the aliases. */
ts_must_check struct ts_error *ts_symbols_place(struct ts_symbols *symbols);
void ts_symbols_deinit(struct ts_symbols *symbols);

/** Where code is, as flat spans: in its sections, and in functions that lie among data, as those do
 * that firmware copies to RAM. With @p whole_sections, all the data around those counts too. */
ts_must_check struct ts_error *ts_symbols_code_spans(const struct ts_symbols *symbols,
						     bool whole_sections,
						     struct ts_span_vector *ret);

/** The symbol that covers @p address, or NULL. */
const struct ts_binary_symbol *ts_symbols_find(const struct ts_symbols *symbols, uint64_t address);

#endif
