/** @file
 * Overlays: sections that a program loads at the same addresses, one at a time. The index
 * shifts each to addresses of its own. A symbol says which section it is in, but DWARF does not, so
 * what DWARF describes goes to the overlay whose symbols fit it. */
#ifndef TS_INDEXER_OVERLAYS_H
#define TS_INDEXER_OVERLAYS_H

#include "daemon/indexer/liveness.h"

/** Set the `overlays` of @p elf, which may be NULL, and shift those sections. A program and its
 * debug file get the same shifts. False if memory runs out. */
ts_must_check bool ts_overlays_separate(struct ts_elf *elf);

/** Replace @p ret with the places of @p span, a sequence of lines, in the overlays that fit it
 * best. False if memory runs out. */
ts_must_check bool ts_overlays_list_fitting(const struct ts_symbols *symbols, struct ts_span span,
					    struct ts_span_vector *ret);

/** The shift of the overlay in which the unit's function called @p name lies at @p span, or 0. */
uint64_t ts_overlays_find_function(const struct ts_liveness *liveness, struct ts_span span,
				   struct ts_text name);

#endif
