/** @file
 * Reads the entry at any offset, and follows references from unit to unit and into a dwz file. A
 * reader is one thread's, and the texts that it gives are lent by the sections. */
#ifndef TS_DWARF_ATTRIBUTES_H
#define TS_DWARF_ATTRIBUTES_H

#include "common/dwarf/unit.h"

/** The attributes that are kept. */
enum ts_attribute {
	TS_AT_NAME,
	TS_AT_LINKAGE_NAME,
	TS_AT_ORIGIN, /* The abstract origin, or the declaration that this entry completes. */
	TS_AT_FILE,
	TS_AT_LINE,
	TS_AT_OBJECT, /* The parameter `this`. */
	TS_AT_TYPE,
	TS_AT_LINES,
	TS_AT_BUILD_FOLDER,
	TS_AT_DWO_NAME,
	TS_AT_DWO_ID, /* Before DWARF 5, which has it in the header. */
	TS_AT_PRODUCER,
	TS_AT_STRINGS_BASE,
	TS_AT_LANGUAGE,
	TS_AT_LOCATION,
	TS_AT_LOCATIONS_BASE,
	TS_AT_FRAME_BASE,
	TS_AT_TAG_OFFSET,
	TS_AT_BYTE_SIZE,
	TS_AT_ELEMENT_COUNT,
	TS_AT_LOWER_BOUND,
	TS_AT_UPPER_BOUND,
	TS_AT_COUNT
};

struct ts_dwarf_attributes {
	const struct ts_dwarf_unit *unit; /* Lent by the reader. */
	uint64_t offset, end;
	uint32_t tag;
	bool has_children;
	uint32_t forms[TS_AT_COUNT]; /* 0 for those that the entry lacks. */
	uint64_t values[TS_AT_COUNT];
};

struct ts_dwarf_reader;

/** @p shared is the dwz file's sections, or NULL. Both must outlive the reader. */
ts_must_check struct ts_error *ts_dwarf_reader_create(const struct ts_dwarf_sections *sections,
						      const struct ts_dwarf_sections *shared,
						      struct ts_dwarf_reader **ret);
/** Accepts NULL. */
void ts_dwarf_reader_destroy(struct ts_dwarf_reader *reader);
TS_DEFINE_CLEANUP(struct ts_dwarf_reader *, ts_dwarf_reader_destroy)

/** The units of its own `.debug_info`. */
const struct ts_dwarf_unit_vector *ts_dwarf_reader_units(const struct ts_dwarf_reader *reader);

/** An error if a read has failed for lack of memory, and not for damage. */
ts_must_check struct ts_error *ts_dwarf_reader_check(const struct ts_dwarf_reader *reader);

/** Read the entry at @p offset of the reader's own `.debug_info`. False after damage. */
bool ts_dwarf_read_entry(struct ts_dwarf_reader *reader, uint64_t offset,
			 struct ts_dwarf_attributes *ret);
/** Read the root of a @p unit that the reader has lent. False after damage. */
bool ts_dwarf_read_root(struct ts_dwarf_reader *reader, const struct ts_dwarf_unit *unit,
			struct ts_dwarf_attributes *ret);

/** Step from @p entry to the next one below that at which @p depth was 0. False after the last. */
bool ts_dwarf_descend(struct ts_dwarf_reader *reader, struct ts_dwarf_attributes *entry,
		      uint32_t *depth);

/** Whether @p entry has the attribute, and not in a dwz file that is missing. */
bool ts_dwarf_can_read(const struct ts_dwarf_reader *reader,
		       const struct ts_dwarf_attributes *entry, enum ts_attribute attribute);
/** Read the entry that the attribute refers to, if there is one. @p ret may be @p entry. */
bool ts_dwarf_follow(struct ts_dwarf_reader *reader, const struct ts_dwarf_attributes *entry,
		     enum ts_attribute attribute, struct ts_dwarf_attributes *ret);
/** The attribute's string. Its `data` is NULL if there is none, or after damage. */
struct ts_text ts_dwarf_text(struct ts_dwarf_reader *reader,
			     const struct ts_dwarf_attributes *entry, enum ts_attribute attribute);

/** The attribute's number; 0 if it is absent. */
static inline uint64_t ts_dwarf_number(const struct ts_dwarf_attributes *entry,
				       enum ts_attribute attribute)
{
	return entry->forms[attribute] ? entry->values[attribute] : 0;
}

#endif
