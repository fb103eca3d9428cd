/** @file
 * What units.c, which walks a unit, shares with functions.c, which makes fragments of its
 * functions. A function that returns false has run out of memory. */
#ifndef TS_INDEXER_UNIT_STATE_H
#define TS_INDEXER_UNIT_STATE_H

#include "daemon/indexer/dwarf/addresses.h"
#include "daemon/indexer/encoder.h"
#include "daemon/indexer/liveness.h"
#include "daemon/indexer/units.h"

/* A function or an inlined call whose children are being read. */
struct ts_scope {
	uint32_t depth;
	bool is_function;
	bool live;     /* The calls inside it are wanted. */
	uint32_t call; /* Its position among the encoder's calls, plus 1; 0 for a function. */
	/* A function's share of the vectors reaches from these to their ends. */
	size_t first_part, first_call, first_call_span;
	uint64_t entry;
	uint64_t shift; /* Of the overlay that the function is in, or 0. */
	struct ts_dwarf_function info;
	struct ts_code_start start;
};

TS_DEFINE_VECTOR(ts_scope_vector, struct ts_scope)

/* Of the unit's functions whose plain names fit one symbol, the best so far. */
struct ts_best_match {
	size_t fragment;
	uint64_t mismatch;
};

TS_DEFINE_VECTOR(ts_best_match_vector, struct ts_best_match)

struct ts_unit_indexer {
	const struct ts_unit_context *context;
	struct ts_dwarf_reader *names;
	struct ts_dwarf_walk walk;
	struct ts_line_table lines;
	struct ts_liveness liveness;
	struct ts_encoder encoder;
	struct ts_fragment_vector fragments;
	struct ts_variable_vector variables;
	struct ts_locals_writer locals;

	/* Of the unit in hand. */
	uint32_t number;
	struct ts_dwarf_bases bases;
	uint64_t plain_base; /* In an object, what unrelocated addresses count from; or 0. */
	bool is_assembly, has_functions;
	bool is_complete; /* It says where its code is, and all its entries are here. */
	bool lacks_split_unit;
	const char *damaged; /* What is, or NULL. */
	struct ts_scope_vector scopes;
	/* The live code of the open functions. A rank is a ts_trust. */
	struct ts_span_vector parts;
	/* The sizes and starts of parts that no symbol vouches for. */
	struct ts_pair_set unconfirmed;
	struct ts_pair_set matched_parts; /* The sizes and starts of the best matches' parts. */
	struct ts_best_match_vector best_matches;
	struct ts_span_vector call_spans;
	struct ts_span_vector claims; /* An item is an `enum ts_claim`. */
	struct ts_span_vector flat;
};

/* Lines are a fragment by themselves only where the unit has code and none of its functions has. */
enum ts_claim {
	TS_CLAIM_UNIT,
	TS_CLAIM_FUNCTION,
};

/** Append the entry's address ranges to @p spans, as @p item. */
bool ts_unit_read_spans(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry,
			uint32_t item, struct ts_span_vector *spans);

bool ts_unit_open_function(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry);
bool ts_unit_open_call(struct ts_unit_indexer *indexer, const struct ts_dwarf_entry *entry);
/** End the scopes from @p depth down, and add the fragments of the functions among them. */
bool ts_unit_close_scopes(struct ts_unit_indexer *indexer, uint32_t depth);

#endif
