/** @file
 * Finds the values at given ranks in groups of numbers, exactly and without keeping the numbers.
 *
 * The caller shows the same numbers once a pass. Each rank has a window of values that holds its
 * answer. A pass counts the window's numbers in a histogram and narrows it to one bucket, or keeps
 * and sorts them once they are few. */
#ifndef TS_TIMED_RANKS_H
#define TS_TIMED_RANKS_H

#include "common/error.h"
#include "common/vector.h"

struct ts_rank {
	/* The caller sets these four. When no pass is left, `low` is the answer. */
	uint64_t low, high; /* The window, with both ends. */
	uint64_t count;	    /* Of the group's numbers in the window. */
	uint64_t index;	    /* Of the answer among those, sorted, from 0. */

	uint64_t *
		cells; /* Buckets or numbers. NULL if settled, or the rank before has the window. */
	uint32_t size, filled;
	uint8_t shift; /* A bucket spans 1 << shift values. */
	bool keeps_numbers;
};

/** Give the unsettled ones of @p ranks their part of @p cells, which takes at most 16 MiB, or 128
 * bytes a rank if that is more. @p cells ends up empty if all are settled. Each run of
 * @p per_group ranks is about one group. */
ts_must_check struct ts_error *ts_ranks_begin_pass(struct ts_rank *ranks, size_t count,
						   size_t per_group, struct ts_u64_vector *cells);

/** Show one number of the rank's group. */
static inline void ts_rank_add(struct ts_rank *rank, uint64_t value)
{
	if (!rank->cells || value < rank->low || value > rank->high)
		return;
	if (!rank->keeps_numbers)
		rank->cells[(value - rank->low) >> rank->shift]++;
	else if (rank->filled < rank->size)
		rank->cells[rank->filled++] = value;
}

void ts_ranks_end_pass(struct ts_rank *ranks, size_t count);

#endif
