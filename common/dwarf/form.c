#include "common/dwarf/form.h"

int ts_form_size(uint32_t form, struct ts_dwarf_encoding encoding)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return encoding.address_size;
	case DW_FORM_ref_addr:
		return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return encoding.offset_size;
	default:
		return TS_FORM_VARIABLE;
	}
}

static uint64_t read_fixed(struct ts_cursor *cursor, int size)
{
	if (size == 3) {
		uint64_t first = ts_cursor_u8(cursor), rest = ts_cursor_u16(cursor);
		return cursor->big_endian ? first << 16 | rest : rest << 8 | first;
	}
	if (size && size <= 8)
		return ts_cursor_uint(cursor, size);
	ts_cursor_take(cursor, size);
	return 1;
}

uint64_t ts_form_read(struct ts_cursor *cursor, uint32_t *form, struct ts_dwarf_encoding encoding)
{
	if (*form == DW_FORM_indirect)
		*form = ts_cursor_uleb128(cursor);
	uint64_t position = cursor->position;
	switch (*form) {
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		return ts_cursor_uleb128(cursor);
	case TS_FORM_LLVM_ADDRX_OFFSET: {
		uint64_t index = ts_cursor_uleb128(cursor);
		if (index > UINT32_MAX)
			ts_cursor_fail(cursor);
		return index << 32 | ts_cursor_u32(cursor);
	}
	case DW_FORM_sdata:
		return ts_cursor_sleb128(cursor);
	case DW_FORM_string:
		ts_cursor_string(cursor);
		return position;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		ts_cursor_take(cursor, ts_cursor_uleb128(cursor));
		return position;
	case DW_FORM_block1:
		ts_cursor_take(cursor, ts_cursor_u8(cursor));
		return position;
	case DW_FORM_block2:
		ts_cursor_take(cursor, ts_cursor_u16(cursor));
		return position;
	case DW_FORM_block4:
		ts_cursor_take(cursor, ts_cursor_u32(cursor));
		return position;
	default:
		break;
	}
	int size = ts_form_size(*form, encoding);
	if (size != TS_FORM_VARIABLE)
		return read_fixed(cursor, size);
	ts_cursor_fail(cursor);
	return 0;
}

uint8_t ts_dwarf_enter(struct ts_cursor *cursor)
{
	uint64_t length = ts_cursor_u32(cursor);
	bool wide = length == UINT32_MAX;
	if (wide)
		length = ts_cursor_u64(cursor);
	if (length > ts_cursor_left(cursor))
		ts_cursor_fail(cursor);
	else
		cursor->size = cursor->position + length;
	return wide ? 8 : 4;
}
