/** @file
 * The symbols that `nm -S` lists with a size and the letter t, T or W, by the addresses that they
 * cover. Names are borrowed from the index. A zeroed table is empty. */
#ifndef TS_COVERING_H
#define TS_COVERING_H

#include "daemon/index/index.h"
#include "daemon/report/extents.h"

struct ts_covering_symbol {
	uint64_t start, size;
	struct ts_text name;
};
TS_DEFINE_VECTOR(ts_covering_symbol_vector, struct ts_covering_symbol)

struct ts_covering {
	struct ts_covering_symbol_vector symbols; /* By address and then by name. */
	struct ts_extents extents;		  /* One for all symbols that share a start. */
};

void ts_covering_deinit(struct ts_covering *table);

/** Fill the empty @p table. Deinitialize it whatever the outcome. */
ts_must_check struct ts_error *ts_covering_load(struct ts_covering *table,
						const struct ts_index *index);

/** The innermost symbol that covers @p address and all that share its start. NULL if none does. */
const struct ts_covering_symbol *ts_covering_find(const struct ts_covering *table, uint64_t address,
						  size_t *count_ret);

#endif
