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
