/** @file
 * The encodings of DWARF's values. */
#ifndef TS_INDEXER_DWARF_FORM_H
#define TS_INDEXER_DWARF_FORM_H

#include <dwarf.h>

#include "common/cursor.h"

/** What the size of a value depends on, beside its form. */
struct ts_dwarf_encoding {
	uint8_t version, address_size, offset_size;
};

enum {
	TS_FORM_VARIABLE = -1
};

/** The size of every value of @p form, or TS_FORM_VARIABLE. */
int ts_form_size(uint32_t form, struct ts_dwarf_encoding encoding);

/** Step over a value and return its number; for a string in place or a block, its position. An
 * indirect
 * @p form is replaced by the real one. An unknown form fails the cursor. */
uint64_t ts_form_read(struct ts_cursor *cursor, uint32_t *form, struct ts_dwarf_encoding encoding);

/** Read the length that opens a unit or a table, and end the cursor there. Returns the size of the
 * offsets within. */
uint8_t ts_dwarf_enter(struct ts_cursor *cursor);

#endif
