#include "daemon/indexer/dwarf/addresses.h"

struct range_reader {
	const struct ts_dwarf_bases *bases;
	struct ts_span_vector *spans;
	uint32_t item;
	enum ts_dwarf_status status;
};

/* Entry `index` of the table at `start`. */
static uint64_t table_entry(struct range_reader *reader, struct ts_cursor section, uint64_t start,
			    uint64_t index, uint8_t size)
{
	ts_cursor_seek(&section, start);
	ts_cursor_take(&section, index > UINT32_MAX ? UINT64_MAX : index * size);
	uint64_t value = ts_cursor_uint(&section, size);
	if (section.failed)
		reader->status = TS_DWARF_DAMAGED;
	return value;
}

static uint64_t indexed_address(struct range_reader *reader, uint64_t index)
{
	const struct ts_dwarf_bases *bases = reader->bases;
	return table_entry(reader, bases->addresses, bases->address_table, index,
			   bases->encoding.address_size);
}

static bool is_indexed(uint32_t form)
{
	return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
	       (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

/* A tombstone stays one. */
static uint64_t offset_address(const struct range_reader *reader, uint64_t address, uint32_t offset)
{
	return ts_dwarf_is_tombstone(address, reader->bases->encoding.address_size)
		       ? address
		       : address + offset;
}

/* An expression that is an address, to which LLVM may add a constant. */
static uint64_t computed_address(struct range_reader *reader, uint64_t position)
{
	struct ts_cursor code = reader->bases->entries;
	ts_cursor_seek(&code, position);
	size_t size = ts_cursor_u8(&code), end = code.position + size;
	uint8_t operation = ts_cursor_u8(&code);
	bool is_plain = operation == DW_OP_addr;
	uint64_t address = is_plain ? ts_cursor_uint(&code, reader->bases->encoding.address_size)
				    : indexed_address(reader, ts_cursor_uleb128(&code));
	bool is_sound = is_plain || operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index;
	operation = code.position < end ? ts_cursor_u8(&code) : DW_OP_nop;
	if (operation == DW_OP_plus_uconst) {
		address = offset_address(reader, address, ts_cursor_uleb128(&code));
	} else if (operation != DW_OP_nop) {
		address = offset_address(reader, address, ts_cursor_u32(&code));
		is_sound &= operation == DW_OP_const4u && ts_cursor_u8(&code) == DW_OP_plus;
	}
	if (!is_sound || code.failed || code.position != end)
		reader->status = TS_DWARF_DAMAGED;
	return address;
}

static uint64_t address_in(struct range_reader *reader, const struct ts_dwarf_entry *entry,
			   enum ts_slot slot)
{
	uint32_t form = entry->forms[slot];
	uint64_t value = entry->values[slot];
	if (form == TS_FORM_LLVM_ADDRX_OFFSET)
		return offset_address(reader, indexed_address(reader, value >> 32),
				      (uint32_t)value);
	if (form == DW_FORM_exprloc)
		return computed_address(reader, value);
	return is_indexed(form) ? indexed_address(reader, value) : value;
}

bool ts_dwarf_variable_address(const struct ts_dwarf_bases *bases,
			       const struct ts_dwarf_entry *entry, uint64_t *ret)
{
	struct range_reader reader = { .bases = bases };
	*ret = computed_address(&reader, entry->values[TS_SLOT_LOCATION]);
	return reader.status == TS_DWARF_SOUND;
}

static void add(struct range_reader *reader, uint64_t base, uint64_t start, uint64_t end)
{
	struct ts_span span = { .start = base + start, .end = base + end, .item = reader->item };
	if (span.start < span.end &&
	    !ts_dwarf_is_tombstone(base, reader->bases->encoding.address_size) &&
	    !ts_span_vector_append(reader->spans, span))
		reader->status = TS_DWARF_NO_MEMORY;
}

/* Before DWARF 5. */
static void read_pairs(struct range_reader *reader, struct ts_cursor *list)
{
	uint8_t size = reader->bases->encoding.address_size;
	for (uint64_t base = reader->bases->low_pc;;) {
		uint64_t start = ts_cursor_uint(list, size), end = ts_cursor_uint(list, size);
		if (!start && !end)
			return;
		if (start == (size == 4 ? UINT32_MAX : UINT64_MAX))
			base = end;
		else
			add(reader, base, start, end);
	}
}

static void read_operations(struct range_reader *reader, struct ts_cursor *list)
{
	uint8_t size = reader->bases->encoding.address_size;
	for (uint64_t base = reader->bases->low_pc, start;;) {
		switch (ts_cursor_u8(list)) {
		case DW_RLE_end_of_list:
			return;
		case DW_RLE_base_addressx:
			base = indexed_address(reader, ts_cursor_uleb128(list));
			break;
		case DW_RLE_base_address:
			base = ts_cursor_uint(list, size);
			break;
		case DW_RLE_offset_pair:
			start = ts_cursor_uleb128(list);
			add(reader, base, start, ts_cursor_uleb128(list));
			break;
		case DW_RLE_startx_endx:
			start = indexed_address(reader, ts_cursor_uleb128(list));
			add(reader, 0, start, indexed_address(reader, ts_cursor_uleb128(list)));
			break;
		case DW_RLE_start_end:
			start = ts_cursor_uint(list, size);
			add(reader, 0, start, ts_cursor_uint(list, size));
			break;
		case DW_RLE_startx_length:
			start = indexed_address(reader, ts_cursor_uleb128(list));
			add(reader, start, 0, ts_cursor_uleb128(list));
			break;
		case DW_RLE_start_length:
			start = ts_cursor_uint(list, size);
			add(reader, start, 0, ts_cursor_uleb128(list));
			break;
		default:
			ts_cursor_fail(list);
		}
	}
}

static void read_list(struct range_reader *reader, uint32_t form, uint64_t value)
{
	const struct ts_dwarf_bases *bases = reader->bases;
	struct ts_cursor list = bases->lists;
	if (form == DW_FORM_rnglistx)
		value = bases->list_table + table_entry(reader, list, bases->list_table, value,
							bases->encoding.offset_size);
	ts_cursor_seek(&list, value + bases->list_bias);
	if (bases->encoding.version < 5)
		read_pairs(reader, &list);
	else
		read_operations(reader, &list);
	if (list.failed)
		reader->status = TS_DWARF_DAMAGED;
}

enum ts_dwarf_status ts_dwarf_entry_spans(const struct ts_dwarf_bases *bases,
					  const struct ts_dwarf_entry *entry, uint32_t item,
					  struct ts_span_vector *spans)
{
	struct range_reader reader = { .bases = bases, .spans = spans, .item = item };
	size_t size = spans->size;
	if (ts_entry_has(entry, TS_SLOT_LOW_PC) && ts_entry_has(entry, TS_SLOT_HIGH_PC)) {
		uint32_t form = entry->forms[TS_SLOT_HIGH_PC];
		uint64_t low = address_in(&reader, entry, TS_SLOT_LOW_PC);
		uint64_t high = address_in(&reader, entry, TS_SLOT_HIGH_PC);
		if (form == DW_FORM_addr || is_indexed(form))
			add(&reader, 0, low, high);
		else
			add(&reader, low, 0, high);
	} else if (ts_entry_has(entry, TS_SLOT_RANGES)) {
		read_list(&reader, entry->forms[TS_SLOT_RANGES], entry->values[TS_SLOT_RANGES]);
	}
	if (reader.status != TS_DWARF_SOUND)
		spans->size = size;
	return reader.status;
}

struct ts_dwarf_bases ts_dwarf_bases_of(const struct ts_dwarf_unit *unit,
					const struct ts_dwarf_entry *root)
{
	const struct ts_cursor *sections = unit->sections->of;
	struct ts_dwarf_bases bases = {
		.encoding = unit->encoding,
		.entries = sections[TS_DEBUG_INFO],
		.addresses = sections[TS_DEBUG_ADDR],
		.lists = sections[unit->encoding.version < 5 ? TS_DEBUG_RANGES : TS_DEBUG_RNGLISTS],
		.address_table = ts_entry_value(root, TS_SLOT_ADDR_BASE),
		.list_table = ts_entry_value(root, TS_SLOT_RNGLISTS_BASE),
	};
	if (ts_entry_has(root, TS_SLOT_LOW_PC))
		bases.low_pc =
			address_in(&(struct range_reader){ .bases = &bases }, root, TS_SLOT_LOW_PC);
	return bases;
}

struct ts_dwarf_bases ts_dwarf_split_bases(const struct ts_dwarf_unit *skeleton,
					   const struct ts_dwarf_entry *root,
					   const struct ts_dwarf_unit *split)
{
	struct ts_dwarf_bases bases = ts_dwarf_bases_of(skeleton, root);
	bases.encoding = split->encoding;
	bases.entries = split->sections->of[TS_DEBUG_INFO];
	if (split->encoding.version < 5) {
		bases.list_bias = ts_entry_value(root, TS_SLOT_GNU_RANGES_BASE);
	} else {
		/* Its lists are its own, and their offsets follow the section's header. */
		bases.lists = split->sections->of[TS_DEBUG_RNGLISTS];
		bases.list_table = split->encoding.offset_size == 4 ? 12 : 20;
	}
	return bases;
}
