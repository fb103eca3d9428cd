/** @file
 * Walks the entries of a unit. Most describe types and variables, which libdw steps over one
 * attribute at a time. Here each abbreviation is compiled into a few steps, which skip what is not
 * wanted and keep the numbers that place a function. */
#ifndef TS_INDEXER_DWARF_ENTRIES_H
#define TS_INDEXER_DWARF_ENTRIES_H

#include "common/dwarf/unit.h"
#include "common/hash.h"

/** The attributes that are kept. */
enum ts_slot {
	TS_SLOT_LOW_PC,
	TS_SLOT_HIGH_PC,
	TS_SLOT_RANGES,
	TS_SLOT_ORIGIN,
	TS_SLOT_CALL_FILE,
	TS_SLOT_CALL_LINE,
	TS_SLOT_CALL_COLUMN,
	TS_SLOT_DISCRIMINATOR,
	TS_SLOT_NO_CODE, /* A declaration, or the abstract form of an inline function. */
	TS_SLOT_LANGUAGE,
	TS_SLOT_LINES,
	TS_SLOT_ADDR_BASE,
	TS_SLOT_RNGLISTS_BASE,
	TS_SLOT_GNU_RANGES_BASE,
	TS_SLOT_DWO_ID,
	TS_SLOT_LOCATION, /* Of a variable: where its expression is, with the size first. */
	TS_SLOT_COUNT
};

/** A unit's root, a function, an inlined call or a variable at a fixed address. */
struct ts_dwarf_entry {
	uint64_t offset;
	uint32_t tag;
	uint32_t depth; /* The root's is 0. */
	uint32_t slots; /* One bit for each that is present. */
	uint32_t forms[TS_SLOT_COUNT];
	uint64_t values[TS_SLOT_COUNT];
};

static inline bool ts_entry_has(const struct ts_dwarf_entry *entry, enum ts_slot slot)
{
	return entry->slots >> slot & 1;
}

/** 0 if it is absent. */
static inline uint64_t ts_entry_value(const struct ts_dwarf_entry *entry, enum ts_slot slot)
{
	return ts_entry_has(entry, slot) ? entry->values[slot] : 0;
}

struct ts_abbreviation {
	uint64_t code;
	uint32_t tag;
	uint32_t first_step, step_count;
	uint32_t attributes; /* Where they are listed, from the start of the table. */
	uint32_t tail;	     /* Bytes to skip after the steps. */
	bool has_children, wanted, has_location;
};

/** Skip some bytes, then read one value. */
struct ts_abbreviation_step {
	uint32_t skip, form;
	uint32_t slot; /* TS_SLOT_COUNT: the value is not kept. */
	uint32_t size; /* Of a plain number; 0 for any other form. */
	int64_t constant;
};

TS_DEFINE_VECTOR(ts_abbreviation_vector, struct ts_abbreviation)
TS_DEFINE_VECTOR(ts_abbreviation_step_vector, struct ts_abbreviation_step)

/** One thread reuses it from unit to unit. A zeroed one is ready. */
struct ts_dwarf_walk {
	struct ts_cursor cursor;
	struct ts_dwarf_encoding encoding;
	uint32_t depth;
	bool damaged; /* The walk ended where the unit does not. */

	const unsigned char *table; /* What the abbreviations were compiled from. */
	struct ts_cursor table_bytes;
	struct ts_abbreviation_vector abbreviations;
	struct ts_abbreviation_step_vector steps;
	struct ts_pair_set codes; /* Empty if they count from 1, as is usual. */
};

void ts_dwarf_walk_deinit(struct ts_dwarf_walk *walk);

/** Begin at @p unit and read its root. Damage is a TS_ERROR_BAD_BINARY. */
ts_must_check struct ts_error *ts_dwarf_walk_begin(struct ts_dwarf_walk *walk,
						   const struct ts_dwarf_unit *unit,
						   struct ts_dwarf_entry *root_ret);
/** Read the next function, inlined call or such variable. @p closed_ret gets the least depth that
 * the walk came back to on the way: every earlier entry of that depth or more has ended. False at
 * the end. */
bool ts_dwarf_walk_next(struct ts_dwarf_walk *walk, struct ts_dwarf_entry *ret,
			uint32_t *closed_ret);

/** The file and line that the variable just read gives itself. False unless it has both. */
bool ts_dwarf_walk_declaration(const struct ts_dwarf_walk *walk, const struct ts_dwarf_entry *entry,
			       uint32_t *file_ret, uint32_t *line_ret);

/** What the abbreviations of a whole file show, which is quicker to learn than from its units. */
struct ts_dwarf_features {
	bool inlines, skeletons;
};

/** Stops early once it has seen all that is @p sought. */
struct ts_dwarf_features ts_dwarf_find_features(struct ts_cursor abbreviations,
						struct ts_dwarf_features sought);

#endif
