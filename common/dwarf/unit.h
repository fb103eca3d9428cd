/** @file
 * The units of `.debug_info`, found from their headers. */
#ifndef TS_DWARF_UNIT_H
#define TS_DWARF_UNIT_H

#include "common/dwarf/form.h"
#include "common/dwarf/sections.h"
#include "common/error.h"
#include "common/vector.h"

struct ts_dwarf_unit {
	const struct ts_dwarf_sections *sections;
	uint64_t offset, first_entry, end;
	uint64_t abbreviations;
	uint64_t id; /* Pairs a skeleton with its split unit; or a type's signature. */
	uint64_t type_entry;
	struct ts_dwarf_encoding encoding;
	uint8_t type; /* DW_UT_* */
};

TS_DEFINE_VECTOR(ts_dwarf_unit_vector, struct ts_dwarf_unit)

/** False if no sound header is at @p offset. */
bool ts_dwarf_unit_read(const struct ts_dwarf_sections *sections, uint64_t offset,
			struct ts_dwarf_unit *ret);

static inline bool ts_dwarf_unit_is_type(const struct ts_dwarf_unit *unit)
{
	return unit->type == DW_UT_type || unit->type == DW_UT_split_type;
}

/** Append the sound units, in order. A damaged one leaves a gap between them. */
ts_must_check struct ts_error *ts_dwarf_list_units(const struct ts_dwarf_sections *sections,
						   struct ts_dwarf_unit_vector *units);

/** The TS_ERROR_BAD_BINARY for the unit at @p offset, where @p what is damaged. */
ts_must_check struct ts_error *ts_dwarf_damaged(uint64_t offset, const char *what);

#endif
