/** @file
 * Decides what holds at every address, from the code sections, the symbols and what DWARF told. */
#ifndef TS_INDEXER_RANGES_H
#define TS_INDEXER_RANGES_H

#include "daemon/index/frame.h"
#include "daemon/indexer/builder.h"
#include "daemon/indexer/twins.h"

/** How far a fragment is believed where several claim an address. Among equals, the first unit
 * wins, as it does when a linker picks one copy of an inline function. */
enum ts_trust {
	TS_TRUST_LINES,	    /* No function is known there. */
	TS_TRUST_AT_ZERO,   /* It may be discarded code, and there is no symbol to tell. */
	TS_TRUST_FUNCTION,  /* It lies in code. */
	TS_TRUST_SIZED,	    /* A symbol has its extent, but may be a twin's. */
	TS_TRUST_CONFIRMED, /* A symbol agrees. */
};

/** A stretch of code that one unit describes. */
struct ts_fragment {
	uint64_t start, end;
	struct ts_text function; /* As DWARF calls it, or its own of several symbols. */
	uint32_t body;
	uint32_t unit;
	enum ts_trust trust;
	uint16_t match_count; /* Of the functions at its start, those that DWARF's name matches. */
	uint8_t omission;     /* enum ts_omission */
	bool has_calls : 1, is_assembly : 1;
};

/** Of the fragments that claim an address, that of the highest rank gets it. */
static inline uint32_t ts_fragment_rank(enum ts_trust trust, uint32_t unit)
{
	const uint32_t last_unit = (1U << 29) - 1;
	return (uint32_t)trust << 29 | (~unit & last_unit);
}

TS_DEFINE_VECTOR(ts_fragment_vector, struct ts_fragment)

/** Write the tables of ranges and enter them in @p footer. The symbols' names must be written. */
ts_must_check struct ts_error *ts_ranges_write(struct ts_thread_writer *writer,
					       const struct ts_span_vector *code,
					       const struct ts_symbols *symbols,
					       const struct ts_fragment_vector *fragments,
					       struct ts_format_footer *footer);

#endif
