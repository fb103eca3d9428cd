#include "daemon/resolve/location.h"

struct ts_error *ts_translate(const struct ts_index *index, const struct ts_addressing *addressing,
			      uint64_t location, uint64_t *address_ret, enum ts_reason *reason_ret)
{
	/* A load bias may be negative, so this wraps on purpose. */
	*address_ret = location - addressing->base;
	*reason_ret = TS_REASON_NONE;
	if (addressing->kind == TS_ADDRESS_VIRTUAL)
		return NULL;
	uint64_t offset;
	if (location < addressing->base ||
	    __builtin_add_overflow(*address_ret, addressing->offset, &offset)) {
		*reason_ret = TS_REASON_OUTSIDE_SEGMENTS;
		return NULL;
	}
	return ts_index_file_offset(index, offset, address_ret, reason_ret);
}

struct ts_error *ts_find_start_of_text(const struct ts_index *index, uint64_t *ret)
{
	const struct ts_text name = TS_TEXT("linker_script_start_of_text");
	/* It is global, and those end the table. */
	for (size_t i = ts_index_info(index)->symbol_count; i--;) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		if (ts_text_equal(symbol.name.linkage, name)) {
			*ret = symbol.address;
			return NULL;
		}
	}
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the binary has no symbol %s, from which a Chromium dump counts its "
			       "offsets; give the unstripped build that was traced",
			       name.data);
}
