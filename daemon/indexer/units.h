/** @file
 * Turns DWARF units into fragments of the index. Each thread has an indexer of its own, and
 * whichever takes a unit, the answers come out the same. */
#ifndef TS_INDEXER_UNITS_H
#define TS_INDEXER_UNITS_H

#include "daemon/indexer/dwarf/split.h"
#include "daemon/indexer/focus.h"
#include "daemon/indexer/locals.h"
#include "daemon/indexer/ranges.h"
#include "daemon/indexer/variables.h"

TS_DEFINE_VECTOR(ts_split_unit_pointers, struct ts_split_unit *)

/** What the threads share. Only `damage` and `owners` change. */
struct ts_unit_context {
	const struct ts_dwarf_sections *sections;
	const struct ts_dwarf_sections *shared; /* Those of the dwz file, or NULL. */
	struct ts_pair_set split_ids;
	struct ts_split_unit_pointers split_units; /* By the numbers of their ids. */
	const struct ts_span_vector *code;
	const struct ts_symbols *symbols;
	struct ts_damage *damage;
	bool wants_locals;
	const struct ts_focus *focus; /* NULL for a whole index. */
	/** For each symbol, the rank of the best function that is known to describe all of it. One
	 * that would lose to that is not encoded. */
	_Atomic uint32_t *owners;
};

struct ts_unit_indexer;

/** @p context and @p writer must outlive the indexer. */
ts_must_check struct ts_error *ts_unit_indexer_create(const struct ts_unit_context *context,
						      struct ts_thread_writer *writer,
						      struct ts_unit_indexer **ret);
/** Accepts NULL. */
void ts_unit_indexer_destroy(struct ts_unit_indexer *indexer);

/** Index the unit with that @p number. Damage is noted, and is no error. */
ts_must_check struct ts_error *ts_unit_indexer_run(struct ts_unit_indexer *indexer,
						   const struct ts_dwarf_unit *unit,
						   uint32_t number);
const struct ts_fragment_vector *ts_unit_indexer_fragments(const struct ts_unit_indexer *indexer);
/** Append what all its units gave. The names are lent by the sections. False if memory runs out. */
ts_must_check bool ts_unit_indexer_collect(const struct ts_unit_indexer *indexer,
					   struct ts_fragment_vector *fragments,
					   struct ts_variable_vector *variables,
					   struct ts_format_frame_vector *frames);

#endif
