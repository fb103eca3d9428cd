/** @file
 * From names to symbols, as BOLT spells them: `\ ` for a space, and `NAME/N` or `NAME/FILE/N` for a
 * local symbol. Names are first all asked for and then found in one walk over the symbol table, so
 * memory grows with the question and not with the binary. For one thread. */
#ifndef TS_BOLT_NAMES_H
#define TS_BOLT_NAMES_H

#include "common/hash.h"
#include "daemon/index/index.h"

enum {
	TS_MAX_BOLT_NAMES = 4000000
};

struct ts_bolt_symbol {
	uint64_t value; /* As nm prints it. */
	bool is_defined;
	bool is_ambiguous;	  /* Symbols of this name have different values. */
	bool lacks_local_suffix;  /* A local function, which BOLT does not know by this name. */
	bool has_needless_suffix; /* `NAME/1` for a global, which BOLT does not know either. */
	uint32_t locals_seen;	  /* While `THIS/N` are counted out. */
};
TS_DEFINE_VECTOR(ts_bolt_symbol_vector, struct ts_bolt_symbol)

/** A zeroed one is empty. */
struct ts_bolt_names {
	bool first_wins; /* Among symbols of one name. Otherwise the last in the table does. */

	struct ts_string_set names;
	struct ts_bolt_symbol_vector symbols; /* Under the same numbers. */
	bool wants_locals;
	struct ts_buffer scratch;
};

void ts_bolt_names_deinit(struct ts_bolt_names *names);

ts_must_check struct ts_error *ts_bolt_names_ask(struct ts_bolt_names *names, struct ts_text name);
/** Find all that was asked for. PLT stubs count, as `NAME@plt`. */
ts_must_check struct ts_error *ts_bolt_names_find(struct ts_bolt_names *names,
						  const struct ts_index *index);
/** What was found for a name that was asked for. */
struct ts_bolt_symbol ts_bolt_names_get(struct ts_bolt_names *names, struct ts_text name);

/* The other way: from a function to the name that BOLT knows it by. */

struct ts_bolt_function {
	struct ts_text name;
	uint64_t address;
	size_t ordinal; /* Among the local symbols of its name, from 1. 0 for a global. */
};
TS_DEFINE_VECTOR(ts_bolt_function_vector, struct ts_bolt_function)

/** Set each function's `ordinal`. */
ts_must_check struct ts_error *ts_number_locals(struct ts_bolt_function_vector *functions,
						const struct ts_index *index);
void ts_write_bolt_name(struct ts_buffer *out, const struct ts_bolt_function *function);

#endif
