/** @file
 * An address as kernels and debuggers print it: `parse+0x19`, `parse+0x19/0x40` or `<parse+25>`. */
#ifndef TS_SYMBOL_OFFSET_H
#define TS_SYMBOL_OFFSET_H

#include "common/text.h"

struct ts_symbol_offset {
	struct ts_text name; /* Borrowed. It may hold blanks, and a plus of its own. */
	uint64_t offset;
	uint64_t size; /* Of the symbol; 0 if it is not given. */
};

/** The numbers are decimal, or hex after `0x`. */
bool ts_parse_symbol_offset(struct ts_text text, struct ts_symbol_offset *ret);

#endif
