#include "daemon/indexer/spans.h"
#include "tests/unit/unit.h"

enum {
	SPACE = 200,
	MAX_SPANS = 80,
};

static const struct ts_span *winner(const struct ts_span *spans, size_t count, uint64_t address)
{
	const struct ts_span *best = NULL;
	for (size_t i = 0; i < count; i++)
		if (spans[i].start <= address && address < spans[i].end &&
		    (!best || spans[i].rank >= best->rank))
			best = &spans[i];
	return best;
}

TS_PROPERTY(each_address_goes_to_the_best_span_that_holds_it, 100)
{
	struct ts_span spans[MAX_SPANS] = { 0 }, copy[MAX_SPANS];
	size_t count = ts_random_below(MAX_SPANS + 1);
	for (size_t i = 0; i < count; i++) {
		uint64_t start = ts_random_below(SPACE);
		spans[i] = (struct ts_span){ start, start + ts_random_below(SPACE / 4), i,
					     ts_random_below(3) };
	}
	memcpy(copy, spans, sizeof(spans));
	ts_cleanup_spans struct ts_span_vector flat = { 0 };
	ck_assert(ts_spans_flatten(copy, count, &flat));

	size_t position = 0;
	for (uint64_t address = 0; address < 2 * SPACE; address++) {
		uint64_t limit = UINT64_MAX;
		const struct ts_span *expected = winner(spans, count, address);
		const struct ts_span *found = ts_spans_find(&flat, address);
		if (found != ts_spans_follow(&flat, &position, address, &limit) ||
		    (found ? !expected || found->item != expected->item || limit != found->end
			   : expected != NULL))
			ck_abort_msg("address %d has the wrong span", (int)address);
	}
}

TS_PROPERTY(sorting_keeps_the_order_of_equals, 50)
{
	struct ts_span spans[MAX_SPANS];
	for (size_t i = 0; i < MAX_SPANS; i++)
		spans[i] = (struct ts_span){ .start = ts_random_below(10), .item = i };
	ck_assert(ts_spans_sort(spans, MAX_SPANS));
	for (size_t i = 1; i < MAX_SPANS; i++)
		ck_assert_uint_lt(spans[i - 1].start * MAX_SPANS + spans[i - 1].item,
				  spans[i].start * MAX_SPANS + spans[i].item);
}
