/** @file
 * Which of a unit's functions and line sequences describe code that is really there. A linker
 * leaves the DWARF of discarded code in place, at address 0 or, under gold, at its offset in the
 * discarded section, and it points the DWARF of folded functions at one copy. */
#ifndef TS_INDEXER_LIVENESS_H
#define TS_INDEXER_LIVENESS_H

#include "daemon/indexer/dwarf/lines.h"
#include "daemon/indexer/dwarf/names.h"
#include "daemon/indexer/ranges.h"

/** One thread reuses it from unit to unit. One with only its three pointers set is ready. */
struct ts_liveness {
	const struct ts_span_vector *code;
	const struct ts_symbols *symbols;
	const struct ts_line_table *lines;

	/* In both, an item is the position of a sequence. */
	struct ts_span_vector sequences; /* Those in code, by start. */
	struct ts_span_vector coverage;	 /* The same, flat. */
	struct ts_span_vector scratch;
	struct ts_u32_vector best; /* Set by ts_liveness_find_own(). */
	uint64_t shadow;	   /* The end of the longest sequence at 0. */
};

void ts_liveness_deinit(struct ts_liveness *liveness);
/** Begin the unit whose table is now in `lines`. False if memory runs out. */
ts_must_check bool ts_liveness_begin(struct ts_liveness *liveness);

/** Whether all of @p span lies in code. */
bool ts_liveness_in_code(const struct ts_liveness *liveness, struct ts_span span);

/** Whether the function called @p name is at @p span, which lies in code, and how sure that is.
 * TS_TRUST_SIZED leaves it to the caller to compare the names. */
bool ts_liveness_verify(const struct ts_liveness *liveness, struct ts_span span,
			struct ts_text name, enum ts_trust *ret);

/** Where several sequences begin at one address and hold @p span, set `best` to the positions of
 * those that best suit the function whose entry is at @p function. That starts in the inlined call
 * at @p call, unless this is 0. `best` is empty if `coverage` leaves no doubt. */
void ts_liveness_find_own(struct ts_liveness *liveness, struct ts_span span,
			  struct ts_dwarf_reader *names, uint64_t function, uint64_t call);

/** How closely after the declaration of the function or call at @p entry the lines of @p span come,
 * in the sequence at that @p position. At most INT32_MAX. */
uint32_t ts_liveness_distance(const struct ts_liveness *liveness, uint32_t position,
			      struct ts_span span, struct ts_dwarf_reader *names, uint64_t entry);

/** The row with which the function at @p address opens, or NULL if its first row may be that of an
 * inlined call or of the function before. */
const struct ts_line_row *ts_liveness_opening(const struct ts_liveness *liveness, uint64_t address);

/** Whether the sequence at that @p position is believed where no function vouches for it. */
bool ts_liveness_stands_alone(const struct ts_liveness *liveness, uint32_t position,
			      bool unit_has_functions);

#endif
