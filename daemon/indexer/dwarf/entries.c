#include "daemon/indexer/dwarf/entries.h"

enum {
	ATTRIBUTE_GNU_DISCRIMINATOR = 0x2136 /* dwarf.h lacks it. */
};

void ts_dwarf_walk_deinit(struct ts_dwarf_walk *walk)
{
	ts_abbreviation_vector_deinit(&walk->abbreviations);
	ts_abbreviation_step_vector_deinit(&walk->steps);
	ts_pair_set_deinit(&walk->codes);
}

static enum ts_slot slot_of(uint64_t attribute)
{
	switch (attribute) {
	case DW_AT_low_pc:
		return TS_SLOT_LOW_PC;
	case DW_AT_high_pc:
		return TS_SLOT_HIGH_PC;
	case DW_AT_ranges:
		return TS_SLOT_RANGES;
	case DW_AT_abstract_origin:
		return TS_SLOT_ORIGIN;
	case DW_AT_call_file:
		return TS_SLOT_CALL_FILE;
	case DW_AT_call_line:
		return TS_SLOT_CALL_LINE;
	case DW_AT_call_column:
		return TS_SLOT_CALL_COLUMN;
	case ATTRIBUTE_GNU_DISCRIMINATOR:
		return TS_SLOT_DISCRIMINATOR;
	case DW_AT_declaration:
	case DW_AT_inline:
		return TS_SLOT_NO_CODE;
	case DW_AT_language:
		return TS_SLOT_LANGUAGE;
	case DW_AT_stmt_list:
		return TS_SLOT_LINES;
	case DW_AT_addr_base:
	case DW_AT_GNU_addr_base:
		return TS_SLOT_ADDR_BASE;
	case DW_AT_rnglists_base:
		return TS_SLOT_RNGLISTS_BASE;
	case DW_AT_GNU_ranges_base:
		return TS_SLOT_GNU_RANGES_BASE;
	case DW_AT_GNU_dwo_id:
		return TS_SLOT_DWO_ID;
	default:
		return TS_SLOT_COUNT;
	}
}

static bool is_wanted(uint32_t tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
	       tag == DW_TAG_compile_unit || tag == DW_TAG_partial_unit ||
	       tag == DW_TAG_skeleton_unit;
}

static bool compile_abbreviation(struct ts_dwarf_walk *walk, struct ts_cursor *table, uint64_t code)
{
	struct ts_abbreviation abbreviation = { .code = code, .first_step = walk->steps.size };
	abbreviation.tag = ts_cursor_uleb128(table);
	abbreviation.has_children = ts_cursor_u8(table);
	abbreviation.attributes = table->position - walk->table_bytes.position;
	abbreviation.wanted = is_wanted(abbreviation.tag);
	for (struct ts_attribute_spec next; ts_attribute_spec_read(table, &next);) {
		/* Most functions are only declared, and nothing is wanted of those. */
		if (next.attribute == DW_AT_declaration && next.form == DW_FORM_flag_present)
			abbreviation.wanted = false;
		enum ts_slot slot = abbreviation.wanted ? slot_of(next.attribute) : TS_SLOT_COUNT;
		if (abbreviation.tag == DW_TAG_variable && next.attribute == DW_AT_location &&
		    (next.form == DW_FORM_exprloc || next.form == DW_FORM_block1)) {
			abbreviation.has_location = true;
			slot = TS_SLOT_LOCATION;
		}
		int size = ts_form_size(next.form, walk->encoding);
		if (slot == TS_SLOT_COUNT && size != TS_FORM_VARIABLE) {
			abbreviation.tail += size;
			continue;
		}
		bool is_plain = size == 1 || size == 2 || size == 4 || size == 8;
		struct ts_abbreviation_step step = { abbreviation.tail, next.form, slot,
						     is_plain ? size : 0, next.constant };
		if (!ts_abbreviation_step_vector_append(&walk->steps, step))
			return false;
		abbreviation.step_count++;
		abbreviation.tail = 0;
	}
	return ts_abbreviation_vector_append(&walk->abbreviations, abbreviation);
}

static struct ts_error *compile_table(struct ts_dwarf_walk *walk, const struct ts_dwarf_unit *unit)
{
	struct ts_cursor table = unit->sections->of[TS_DEBUG_ABBREV];
	ts_cursor_seek(&table, unit->abbreviations);
	const unsigned char *start = table.data + table.position;
	if (start == walk->table &&
	    memcmp(&walk->encoding, &unit->encoding, sizeof(walk->encoding)) == 0)
		return NULL;
	walk->table = NULL;
	walk->table_bytes = table;
	walk->encoding = unit->encoding;
	walk->abbreviations.size = walk->steps.size = 0;
	ts_pair_set_deinit(&walk->codes);
	bool in_order = true;
	for (uint64_t code; (code = ts_cursor_uleb128(&table));) {
		if (!compile_abbreviation(walk, &table, code))
			return &ts_enomem;
		in_order &= code == walk->abbreviations.size;
	}
	for (size_t i = 0; !in_order && i < walk->abbreviations.size; i++) {
		uint32_t number =
			ts_pair_set_add(&walk->codes, 0, walk->abbreviations.data[i].code);
		if (number != i)
			return number == TS_NOT_FOUND
				       ? &ts_enomem
				       : ts_dwarf_damaged(unit->offset, "abbreviations");
	}
	walk->table = start;
	return NULL;
}

static void read_values(struct ts_dwarf_walk *walk, const struct ts_abbreviation *abbreviation,
			struct ts_dwarf_entry *entry)
{
	entry->slots = 0;
	for (uint32_t i = 0; i < abbreviation->step_count; i++) {
		const struct ts_abbreviation_step *step =
			&walk->steps.data[abbreviation->first_step + i];
		uint32_t form = step->form;
		ts_cursor_take(&walk->cursor, step->skip);
		uint64_t value = step->size ? ts_cursor_uint(&walk->cursor, step->size)
				 : form == DW_FORM_implicit_const
					 ? (uint64_t)step->constant
					 : ts_form_read(&walk->cursor, &form, walk->encoding);
		if (step->slot < TS_SLOT_COUNT) {
			entry->slots |= 1U << step->slot;
			entry->forms[step->slot] = form;
			entry->values[step->slot] = value;
		}
	}
	ts_cursor_take(&walk->cursor, abbreviation->tail);
}

static inline uint64_t abbreviation_number(const struct ts_dwarf_walk *walk, uint64_t code)
{
	return walk->codes.size ? ts_pair_set_find(&walk->codes, 0, code) : code - 1;
}

/* NULL at the end of a list of children, or after damage. */
__attribute__((always_inline)) static inline const struct ts_abbreviation *
read_entry(struct ts_dwarf_walk *walk, struct ts_dwarf_entry *entry)
{
	entry->offset = walk->cursor.position;
	uint64_t code = ts_cursor_uleb128(&walk->cursor);
	if (!code)
		return NULL;
	uint64_t number = abbreviation_number(walk, code);
	if (number >= walk->abbreviations.size) {
		ts_cursor_fail(&walk->cursor);
		return NULL;
	}
	const struct ts_abbreviation *abbreviation = &walk->abbreviations.data[number];
	entry->tag = abbreviation->tag;
	entry->depth = walk->depth;
	if (abbreviation->step_count || abbreviation->wanted)
		read_values(walk, abbreviation, entry);
	else
		ts_cursor_take(&walk->cursor, abbreviation->tail);
	walk->depth += abbreviation->has_children;
	return walk->cursor.failed ? NULL : abbreviation;
}

struct ts_error *ts_dwarf_walk_begin(struct ts_dwarf_walk *walk, const struct ts_dwarf_unit *unit,
				     struct ts_dwarf_entry *root_ret)
{
	struct ts_error *err = compile_table(walk, unit);
	if (err)
		return err;
	walk->cursor = unit->sections->of[TS_DEBUG_INFO];
	walk->cursor.position = unit->first_entry;
	walk->cursor.size = unit->end;
	walk->depth = 0;
	walk->damaged = false;
	*root_ret = (struct ts_dwarf_entry){ 0 };
	if (ts_cursor_left(&walk->cursor))
		read_entry(walk, root_ret);
	return walk->cursor.failed ? ts_dwarf_damaged(unit->offset, "entries") : NULL;
}

/* Most variables lie on the stack, which their expression's first operation shows. */
static bool is_at_an_address(const struct ts_dwarf_walk *walk, const struct ts_dwarf_entry *entry)
{
	const unsigned char *block = walk->cursor.data + entry->values[TS_SLOT_LOCATION];
	return block[0] && (block[1] == DW_OP_addr || block[1] == DW_OP_addrx ||
			    block[1] == DW_OP_GNU_addr_index);
}

bool ts_dwarf_walk_next(struct ts_dwarf_walk *walk, struct ts_dwarf_entry *ret,
			uint32_t *closed_ret)
{
	*closed_ret = walk->depth;
	while (walk->depth && ts_cursor_left(&walk->cursor)) {
		const struct ts_abbreviation *abbreviation = read_entry(walk, ret);
		if (abbreviation && (abbreviation->wanted ||
				     (abbreviation->has_location && is_at_an_address(walk, ret))))
			return true;
		if (!abbreviation && !walk->cursor.failed && --walk->depth < *closed_ret)
			*closed_ret = walk->depth;
	}
	/* Only padding may follow the root's last child. */
	walk->damaged = walk->cursor.failed;
	while (!walk->damaged && ts_cursor_left(&walk->cursor))
		walk->damaged = ts_cursor_u8(&walk->cursor);
	return false;
}

bool ts_dwarf_walk_declaration(const struct ts_dwarf_walk *walk, const struct ts_dwarf_entry *entry,
			       uint32_t *file_ret, uint32_t *line_ret)
{
	struct ts_cursor values = walk->cursor, table = walk->table_bytes;
	ts_cursor_seek(&values, entry->offset);
	uint64_t number = abbreviation_number(walk, ts_cursor_uleb128(&values));
	ts_cursor_take(&table, walk->abbreviations.data[number].attributes);
	bool has_file = false, has_line = false;
	for (struct ts_attribute_spec next;
	     !(has_file && has_line) && ts_attribute_spec_read(&table, &next);) {
		uint64_t value = ts_attribute_spec_value(&next, &values, walk->encoding);
		if (next.attribute == DW_AT_decl_file) {
			*file_ret = value;
			has_file = true;
		} else if (next.attribute == DW_AT_decl_line) {
			*line_ret = value;
			has_line = true;
		}
	}
	return has_file && has_line;
}

struct ts_dwarf_features ts_dwarf_find_features(struct ts_cursor abbreviations,
						struct ts_dwarf_features sought)
{
	struct ts_dwarf_features found = { 0 };
	while (ts_cursor_left(&abbreviations) &&
	       (found.inlines < sought.inlines || found.skeletons < sought.skeletons)) {
		if (!ts_cursor_uleb128(&abbreviations))
			continue;
		found.inlines |= ts_cursor_uleb128(&abbreviations) == DW_TAG_inlined_subroutine;
		ts_cursor_u8(&abbreviations);
		for (struct ts_attribute_spec next; ts_attribute_spec_read(&abbreviations, &next);)
			found.skeletons |= next.attribute == DW_AT_dwo_name ||
					   next.attribute == DW_AT_GNU_dwo_name;
	}
	return found;
}
