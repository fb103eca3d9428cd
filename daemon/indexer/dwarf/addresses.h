/** @file
 * The addresses that an entry covers. libdw finds those of a split unit only if it opens the `.dwo`
 * file itself, and it takes a linker's tombstones for addresses. */
#ifndef TS_INDEXER_DWARF_ADDRESSES_H
#define TS_INDEXER_DWARF_ADDRESSES_H

#include "daemon/indexer/dwarf/entries.h"
#include "daemon/indexer/spans.h"

/** What the addresses and range lists of one unit are relative to. */
struct ts_dwarf_bases {
	struct ts_dwarf_encoding encoding;
	struct ts_cursor entries, addresses, lists;
	uint64_t address_table, list_table; /* For values that are indexes. */
	uint64_t list_bias;		    /* For values that are offsets. */
	uint64_t low_pc;
};

struct ts_dwarf_bases ts_dwarf_bases_of(const struct ts_dwarf_unit *unit,
					const struct ts_dwarf_entry *root);
/** Those of the @p split unit of @p skeleton, whose root is @p root. */
struct ts_dwarf_bases ts_dwarf_split_bases(const struct ts_dwarf_unit *skeleton,
					   const struct ts_dwarf_entry *root,
					   const struct ts_dwarf_unit *split);

/** Linkers write the two highest addresses for code that they discard. */
static inline bool ts_dwarf_is_tombstone(uint64_t address, uint8_t address_size)
{
	return address >= (address_size == 4 ? UINT32_MAX : UINT64_MAX) - 1;
}

static inline bool ts_entry_has_addresses(const struct ts_dwarf_entry *entry)
{
	return ts_entry_has(entry, TS_SLOT_HIGH_PC) || ts_entry_has(entry, TS_SLOT_RANGES);
}

/** The address of a variable, if its location is that and nothing more. */
bool ts_dwarf_variable_address(const struct ts_dwarf_bases *bases,
			       const struct ts_dwarf_entry *entry, uint64_t *ret);

enum ts_dwarf_status {
	TS_DWARF_SOUND,
	TS_DWARF_DAMAGED,
	TS_DWARF_NO_MEMORY,
};

/** Append a span for @p item for each of the entry's ranges that is neither empty nor a tombstone.
 * Unless they are sound, none is appended. */
enum ts_dwarf_status ts_dwarf_entry_spans(const struct ts_dwarf_bases *bases,
					  const struct ts_dwarf_entry *entry, uint32_t item,
					  struct ts_span_vector *spans);

#endif
