/** @file
 * The code around a few addresses, for an early index, which answers for those alone. It is made by
 * the same steps as a whole one, from only the units that claim that code. */
#ifndef TS_INDEXER_FOCUS_H
#define TS_INDEXER_FOCUS_H

#include "daemon/indexer/ranges.h"

enum ts_unit_fate {
	TS_UNIT_SKIPPED,
	TS_UNIT_READ,
	TS_UNIT_LACKS_SPLIT_UNIT,
};

struct ts_focus {
	struct ts_span_vector spans; /* Flat: each address, with all of its symbol. */
	uint8_t *fates;		     /* By unit. Each is written by the thread that has the unit. */
	bool seeks_twins;	     /* The second pass, over the units that were skipped. */
};

/** Whether what holds at an address of this binary follows from the units that claim it. */
bool ts_focus_is_possible(const struct ts_symbols *symbols, const struct ts_span_vector *code);

/** @p addresses are numbers of 64 bits in the machine's order. The symbols are placed. */
ts_must_check struct ts_error *ts_focus_init(struct ts_focus *focus, struct ts_text addresses,
					     const struct ts_symbols *symbols, size_t unit_count);
void ts_focus_deinit(struct ts_focus *focus);

/** A NULL @p focus meets all. */
static inline bool ts_focus_meets(const struct ts_focus *focus, struct ts_span span)
{
	if (!focus)
		return true;
	size_t i = ts_spans_search(&focus->spans, span.start);
	return i < focus->spans.size && focus->spans.data[i].start < span.end;
}

/** Whether the name or the lines of one of the @p fragments depend on units that were skipped. */
bool ts_focus_lacks_twins(const struct ts_focus *focus, const struct ts_symbols *symbols,
			  const struct ts_fragment_vector *fragments);
/** Drop all symbols but those in the focus, with their aliases and files. */
ts_must_check struct ts_error *ts_focus_prune(const struct ts_focus *focus,
					      struct ts_symbols *symbols);

#endif
