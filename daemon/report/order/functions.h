/** @file
 * The functions of one binary as a linker sees them: stretches of code, each with the names of its
 * symbols. Texts are borrowed from the index. A zeroed table is empty. */
#ifndef TS_ORDER_FUNCTIONS_H
#define TS_ORDER_FUNCTIONS_H

#include "daemon/index/index.h"
#include "daemon/report/extents.h"

/** What a symbol's name says about the function in the source that it was made from. */
struct ts_function_key {
	struct ts_text stem; /* Without the suffixes of clones, such as `.isra.0`. */
	bool is_cold;	     /* The rarely run part that the compiler split off. */
	/** Tells static functions of one name apart: a unique suffix, else the file. */
	struct ts_text unit;
};

/** @p file is that of a local symbol, and otherwise empty. */
struct ts_function_key ts_function_key_of(struct ts_text name, struct ts_text file);

struct ts_function_name {
	struct ts_name name;
	struct ts_function_key key;
	bool is_fixed; /* It is in a section that no order reaches, such as .init or .plt. */
	uint32_t function;
	uint32_t next; /* The function's next name, or TS_NOT_FOUND. */
};
TS_DEFINE_VECTOR(ts_function_name_vector, struct ts_function_name)

struct ts_functions {
	/** By address. Unlike a function's number, that of its first name does not depend on the
	 * layout. */
	struct ts_extents all;
	struct ts_function_name_vector names; /* By key, then by name. */
};

/** Fill the empty @p functions. Deinitialize it whatever the outcome. */
ts_must_check struct ts_error *ts_functions_load(struct ts_functions *functions,
						 const struct ts_index *index);
void ts_functions_deinit(struct ts_functions *functions);

/** A stretch of `names`. */
struct ts_name_range {
	uint32_t first, end;
};

/** The names with the stem and the coldness of @p key, in any unit. */
struct ts_name_range ts_functions_with_stem(const struct ts_functions *functions,
					    const struct ts_function_key *key);
/** Those in its unit only. */
struct ts_name_range ts_functions_with_key(const struct ts_functions *functions,
					   const struct ts_function_key *key);

/** The names whose stem starts with @p prefix. */
struct ts_name_range ts_functions_with_prefix(const struct ts_functions *functions,
					      struct ts_text prefix);

/** How the names start of the functions that a compiler makes to construct and destroy global
 * variables. NULL ends the list. */
extern const char *const ts_initializer_prefixes[];

static inline bool ts_name_range_is_empty(struct ts_name_range range)
{
	return range.first == range.end;
}

static inline const struct ts_function_name *ts_first_name(const struct ts_functions *functions,
							   uint32_t function)
{
	return &functions->names.data[functions->all.data[function].name];
}

/** NULL after a function's last name. */
static inline const struct ts_function_name *ts_next_name(const struct ts_functions *functions,
							  const struct ts_function_name *name)
{
	return name->next == TS_NOT_FOUND ? NULL : &functions->names.data[name->next];
}

#define ts_for_each_name(name, functions, function)                                                \
	for (const struct ts_function_name *(name) = ts_first_name(functions, function); (name);   \
	     (name) = ts_next_name(functions, name))

/** The function's size with the padding that aligns the next one. */
uint64_t ts_function_footprint(const struct ts_functions *functions, uint32_t function);

#endif
