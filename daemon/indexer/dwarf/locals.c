#include "daemon/indexer/dwarf/locals.h"

enum {
	MAX_TYPE_REFERENCES = 64 /* In a row. */
};

bool ts_dwarf_has_constant(const struct ts_dwarf_attributes *entry, enum ts_attribute attribute)
{
	uint32_t form = entry->forms[attribute];
	return form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4 ||
	       form == DW_FORM_data8 || form == DW_FORM_udata || form == DW_FORM_sdata ||
	       form == DW_FORM_implicit_const;
}

static struct ts_cursor take_block(struct ts_cursor *cursor, uint64_t size)
{
	const unsigned char *bytes = ts_cursor_take(cursor, size);
	return (struct ts_cursor){ .data = bytes, .size = bytes ? size : 0 };
}

/* It has no data unless the attribute is a single expression. */
static struct ts_cursor expression_of(const struct ts_dwarf_attributes *entry,
				      enum ts_attribute attribute)
{
	struct ts_cursor cursor = entry->unit->sections->of[TS_DEBUG_INFO];
	ts_cursor_seek(&cursor, ts_dwarf_number(entry, attribute));
	switch (entry->forms[attribute]) {
	case DW_FORM_exprloc:
	case DW_FORM_block:
		return take_block(&cursor, ts_cursor_uleb128(&cursor));
	case DW_FORM_block1:
		return take_block(&cursor, ts_cursor_u8(&cursor));
	default:
		return (struct ts_cursor){ 0 };
	}
}

/* A Fortran array is given by the place of its pointer. */
static bool read_offset(struct ts_cursor code, uint8_t frame_base, int64_t *ret)
{
	uint8_t operation = ts_cursor_u8(&code);
	bool is_from_base = operation == DW_OP_fbreg ||
			    (frame_base >= DW_OP_reg0 && frame_base <= DW_OP_reg31 &&
			     operation == frame_base - DW_OP_reg0 + DW_OP_breg0);
	*ret = ts_cursor_sleb128(&code);
	return is_from_base && (!ts_cursor_left(&code) || ts_cursor_u8(&code) == DW_OP_deref) &&
	       !ts_cursor_left(&code) && !code.failed;
}

/* Each of these three steps over an entry of a list of locations, to its expression if it has one.
 * They fail the cursor at the end of the list. */

static struct ts_cursor read_pair(struct ts_cursor *list, uint8_t address_size)
{
	uint64_t start = ts_cursor_uint(list, address_size),
		 end = ts_cursor_uint(list, address_size);
	if (!start && !end)
		ts_cursor_fail(list);
	bool is_base = start == (address_size == 4 ? UINT32_MAX : UINT64_MAX);
	return take_block(list, is_base ? 0 : ts_cursor_u16(list));
}

/* GNU's split units of DWARF 4 number their kinds as DWARF 5 does. */
static struct ts_cursor read_split_entry(struct ts_cursor *list)
{
	uint8_t kind = ts_cursor_u8(list);
	ts_cursor_uleb128(list);
	if (kind == DW_LLE_startx_endx)
		ts_cursor_uleb128(list);
	else if (kind == DW_LLE_startx_length)
		ts_cursor_u32(list);
	else if (kind != DW_LLE_base_addressx)
		ts_cursor_fail(list);
	return take_block(list, kind == DW_LLE_base_addressx ? 0 : ts_cursor_u16(list));
}

static struct ts_cursor read_entry(struct ts_cursor *list, uint8_t address_size)
{
	static const struct {
		uint8_t addresses, numbers;
		bool has_expression;
	} kinds[] = {
		[DW_LLE_base_addressx] = { 0, 1, false },   [DW_LLE_startx_endx] = { 0, 2, true },
		[DW_LLE_startx_length] = { 0, 2, true },    [DW_LLE_offset_pair] = { 0, 2, true },
		[DW_LLE_default_location] = { 0, 0, true }, [DW_LLE_base_address] = { 1, 0, false },
		[DW_LLE_start_end] = { 2, 0, true },	    [DW_LLE_start_length] = { 1, 1, true },
	};
	uint8_t kind = ts_cursor_u8(list);
	if (kind == DW_LLE_end_of_list || kind >= TS_ARRAY_SIZE(kinds)) {
		ts_cursor_fail(list);
		return (struct ts_cursor){ 0 };
	}
	ts_cursor_take(list, (uint64_t)kinds[kind].addresses * address_size);
	for (size_t i = 0; i < kinds[kind].numbers; i++)
		ts_cursor_uleb128(list);
	return take_block(list, kinds[kind].has_expression ? ts_cursor_uleb128(list) : 0);
}

static struct ts_cursor find_list(struct ts_dwarf_reader *reader,
				  const struct ts_dwarf_attributes *variable, bool is_split)
{
	const struct ts_dwarf_unit *unit = variable->unit;
	const uint8_t offset_size = unit->encoding.offset_size;
	struct ts_cursor list =
		unit->sections->of[unit->encoding.version < 5 ? TS_DEBUG_LOC : TS_DEBUG_LOCLISTS];
	uint64_t offset = variable->values[TS_AT_LOCATION];
	struct ts_dwarf_attributes root;
	if (variable->forms[TS_AT_LOCATION] == DW_FORM_loclistx) {
		/* The offsets of a split unit follow the section's header. */
		uint64_t base = offset_size == 4 ? 12 : 20;
		if (!is_split && ts_dwarf_read_root(reader, unit, &root))
			base = ts_dwarf_number(&root, TS_AT_LOCATIONS_BASE);
		ts_cursor_seek(&list, base + (offset * offset_size));
		offset = base + ts_cursor_uint(&list, offset_size);
	}
	ts_cursor_seek(&list, offset);
	return list;
}

bool ts_dwarf_frame_offset(struct ts_dwarf_reader *reader,
			   const struct ts_dwarf_attributes *function,
			   const struct ts_dwarf_attributes *variable, bool is_split, int64_t *ret)
{
	if (!variable->forms[TS_AT_LOCATION])
		return false;
	struct ts_cursor base = expression_of(function, TS_AT_FRAME_BASE);
	struct ts_cursor code = expression_of(variable, TS_AT_LOCATION);
	const uint8_t frame_base = ts_cursor_u8(&base);
	if (code.data)
		return read_offset(code, frame_base, ret);
	const struct ts_dwarf_encoding encoding = variable->unit->encoding;
	for (struct ts_cursor list = find_list(reader, variable, is_split); !list.failed;) {
		code = encoding.version >= 5 ? read_entry(&list, encoding.address_size)
		       : is_split	     ? read_split_entry(&list)
					     : read_pair(&list, encoding.address_size);
		if (read_offset(code, frame_base, ret))
			return true;
	}
	return false;
}

static uint64_t first_index(struct ts_dwarf_reader *reader, const struct ts_dwarf_unit *unit)
{
	struct ts_dwarf_attributes root;
	uint64_t language = ts_dwarf_read_root(reader, unit, &root)
				    ? ts_dwarf_number(&root, TS_AT_LANGUAGE)
				    : 0;
	return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
	       language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
	       language == DW_LANG_Fortran08;
}

/* Multiply @p count by each dimension of @p array. */
static bool count_elements(struct ts_dwarf_reader *reader, struct ts_dwarf_attributes array,
			   uint64_t *count)
{
	for (uint32_t depth = 0; ts_dwarf_descend(reader, &array, &depth);) {
		if (array.tag != DW_TAG_subrange_type)
			continue;
		bool has_first = array.forms[TS_AT_LOWER_BOUND];
		if (ts_dwarf_has_constant(&array, TS_AT_ELEMENT_COUNT))
			*count *= array.values[TS_AT_ELEMENT_COUNT];
		else if (ts_dwarf_has_constant(&array, TS_AT_UPPER_BOUND) &&
			 has_first == ts_dwarf_has_constant(&array, TS_AT_LOWER_BOUND))
			*count *= array.values[TS_AT_UPPER_BOUND] + 1 -
				  (has_first ? array.values[TS_AT_LOWER_BOUND]
					     : first_index(reader, array.unit));
		else
			return false;
	}
	return true;
}

/* 0 if @p type is no pointer. One to a method comes with a number that moves `this`. */
static uint64_t size_of_pointer(struct ts_dwarf_reader *reader, struct ts_dwarf_attributes type)
{
	const uint64_t word = type.unit->encoding.address_size;
	if (type.tag == DW_TAG_pointer_type || type.tag == DW_TAG_reference_type ||
	    type.tag == DW_TAG_rvalue_reference_type)
		return word;
	if (type.tag != DW_TAG_ptr_to_member_type)
		return 0;
	bool is_method = ts_dwarf_follow(reader, &type, TS_AT_TYPE, &type) &&
			 type.tag == DW_TAG_subroutine_type;
	return is_method ? 2 * word : word;
}

bool ts_dwarf_variable_size(struct ts_dwarf_reader *reader,
			    const struct ts_dwarf_attributes *variable, uint64_t *ret)
{
	struct ts_dwarf_attributes entry = *variable;
	uint64_t count = 1;
	for (size_t i = 0; i < MAX_TYPE_REFERENCES; i++) {
		if (!ts_dwarf_follow(reader, &entry,
				     entry.forms[TS_AT_TYPE] ? TS_AT_TYPE : TS_AT_ORIGIN, &entry))
			return false;
		bool has_size = ts_dwarf_has_constant(&entry, TS_AT_BYTE_SIZE);
		uint64_t size =
			has_size ? entry.values[TS_AT_BYTE_SIZE] : size_of_pointer(reader, entry);
		*ret = count * size;
		if (has_size || size)
			return true;
		if (entry.tag == DW_TAG_array_type && !count_elements(reader, entry, &count))
			return false;
	}
	return false;
}
