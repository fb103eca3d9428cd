/** @file
 * Where a parameter or local variable lies in its function's frame, and how large it is. Damage
 * only leaves that unknown. */
#ifndef TS_INDEXER_DWARF_LOCALS_H
#define TS_INDEXER_DWARF_LOCALS_H

#include "common/dwarf/attributes.h"

/** The first place of @p variable that is a fixed distance from the frame base of @p function. */
bool ts_dwarf_frame_offset(struct ts_dwarf_reader *reader,
			   const struct ts_dwarf_attributes *function,
			   const struct ts_dwarf_attributes *variable, bool is_split, int64_t *ret);

/** The size of its type, unless that is decided at run time. */
bool ts_dwarf_variable_size(struct ts_dwarf_reader *reader,
			    const struct ts_dwarf_attributes *variable, uint64_t *ret);

/** Whether @p entry has the attribute as a plain number. */
bool ts_dwarf_has_constant(const struct ts_dwarf_attributes *entry, enum ts_attribute attribute);

#endif
