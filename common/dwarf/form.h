/** @file
 * The encodings of DWARF's values. */
#ifndef TS_DWARF_FORM_H
#define TS_DWARF_FORM_H

#include <dwarf.h>

#include "common/cursor.h"

/** What the size of a value depends on, beside its form. */
struct ts_dwarf_encoding {
	uint8_t version, address_size, offset_size;
};

enum {
	TS_FORM_VARIABLE = -1,
	/** An index of an address and an offset from that, read as the high and the low 32 bits. */
	TS_FORM_LLVM_ADDRX_OFFSET = 0x2001,
};

/** The size of every value of @p form, or TS_FORM_VARIABLE. */
int ts_form_size(uint32_t form, struct ts_dwarf_encoding encoding);

/** Step over a value and return its number; for a string in place or a block, its position. An
 * indirect
 * @p form is replaced by the real one. An unknown form fails the cursor. */
uint64_t ts_form_read(struct ts_cursor *cursor, uint32_t *form, struct ts_dwarf_encoding encoding);

/** One attribute of an abbreviation. */
struct ts_attribute_spec {
	uint64_t attribute;
	uint32_t form;
	int64_t constant;
};

/** False at the end of the abbreviation. */
static inline bool ts_attribute_spec_read(struct ts_cursor *table, struct ts_attribute_spec *ret)
{
	ret->attribute = ts_cursor_uleb128(table);
	ret->form = ts_cursor_uleb128(table);
	ret->constant = ret->form == DW_FORM_implicit_const ? ts_cursor_sleb128(table) : 0;
	return ret->attribute || ret->form;
}

/** As ts_form_read(), but also for a value that is in the abbreviation. */
static inline uint64_t ts_attribute_spec_value(struct ts_attribute_spec *spec,
					       struct ts_cursor *values,
					       struct ts_dwarf_encoding encoding)
{
	return spec->form == DW_FORM_implicit_const ? (uint64_t)spec->constant
						    : ts_form_read(values, &spec->form, encoding);
}

/** Read the length that opens a unit or a table, and end the cursor there. Returns the size of the
 * offsets within. */
uint8_t ts_dwarf_enter(struct ts_cursor *cursor);

#endif
