#include "daemon/report/timed/ranks.h"

#include <string.h>

enum {
	CELL_BUDGET = 2 << 20,
	MIN_CELLS = 16,
	MAX_CELLS = 4096, /* More would save few passes, and miss the processor's cache. */
};

static bool is_settled(const struct ts_rank *rank)
{
	return rank->low == rank->high;
}

static bool needs_cells(const struct ts_rank *ranks, size_t i, size_t per_group)
{
	bool shares = i % per_group && ranks[i].low == ranks[i - 1].low &&
		      ranks[i].high == ranks[i - 1].high;
	return !is_settled(&ranks[i]) && !shares;
}

static void plan(struct ts_rank *rank, size_t share)
{
	uint64_t span = rank->high - rank->low;
	rank->keeps_numbers = rank->count <= share;
	rank->filled = 0;
	rank->shift = 0;
	while (span >> rank->shift >= share)
		rank->shift++;
	rank->size = rank->keeps_numbers ? rank->count : (span >> rank->shift) + 1;
}

struct ts_error *ts_ranks_begin_pass(struct ts_rank *ranks, size_t count, size_t per_group,
				     struct ts_u64_vector *cells)
{
	size_t windows = 0;
	for (size_t i = 0; i < count; i++)
		windows += needs_cells(ranks, i, per_group);
	cells->size = 0;
	if (!windows)
		return NULL;
	size_t share = CELL_BUDGET / windows;
	if (share < MIN_CELLS)
		share = MIN_CELLS;
	if (share > MAX_CELLS)
		share = MAX_CELLS;
	if (!ts_u64_vector_reserve(cells, windows * share))
		return &ts_enomem;
	for (size_t i = 0; i < count; i++) {
		ranks[i].cells = NULL;
		if (!needs_cells(ranks, i, per_group))
			continue;
		plan(&ranks[i], share);
		ranks[i].cells = cells->data + cells->size;
		cells->size += ranks[i].size;
	}
	memset(cells->data, 0, cells->size * sizeof(*cells->data));
	return NULL;
}

static int compare_numbers(const void *left, const void *right)
{
	return TS_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* @p owner has the cells of the rank's window. */
static void narrow(struct ts_rank *rank, const struct ts_rank *owner)
{
	if (owner->keeps_numbers) {
		rank->low = rank->high = owner->cells[rank->index];
		return;
	}
	uint64_t bucket = 0;
	while (bucket + 1 < owner->size && rank->index >= owner->cells[bucket])
		rank->index -= owner->cells[bucket++];
	rank->count = owner->cells[bucket];
	rank->low += bucket << owner->shift;
	if (bucket + 1 < owner->size)
		rank->high = rank->low + ((UINT64_C(1) << owner->shift) - 1);
}

void ts_ranks_end_pass(struct ts_rank *ranks, size_t count)
{
	const struct ts_rank *owner = NULL;
	for (struct ts_rank *rank = ranks; rank != ranks + count; rank++) {
		if (rank->cells) {
			owner = rank;
			if (rank->keeps_numbers)
				qsort(rank->cells, rank->size, sizeof(*rank->cells),
				      compare_numbers);
		}
		if (owner && !is_settled(rank))
			narrow(rank, owner);
	}
}
