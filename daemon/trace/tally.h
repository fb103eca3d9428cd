/** @file
 * Faults of one sort in a trace, which deserve one warning together. A zeroed tally has none. */
#ifndef TS_TALLY_H
#define TS_TALLY_H

#include <inttypes.h>

#include "common/warnings.h"

struct ts_tally {
	uint64_t count, first;
};

static inline void ts_tally_add(struct ts_tally *tally, uint64_t position)
{
	if (!tally->count++)
		tally->first = position;
}

/** @p unit is what the positions are: "line" or "offset". */
static inline void ts_tally_warn(struct ts_tally tally, const char *unit, const char *what,
				 struct ts_warnings *warnings)
{
	if (tally.count == 1)
		ts_warn(warnings, "%s %" PRIu64 ": %s", unit, tally.first, what);
	else if (tally.count)
		ts_warn(warnings, "%s %" PRIu64 " and %" PRIu64 " more: %s", unit, tally.first,
			tally.count - 1, what);
}

#endif
