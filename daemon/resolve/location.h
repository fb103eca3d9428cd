/** @file
 * Translates the numbers that callers and traces give into link-time addresses. */
#ifndef TS_LOCATION_H
#define TS_LOCATION_H

#include "daemon/index/index.h"

/** Zeroed, it stands for link-time addresses. */
struct ts_addressing {
	enum ts_address_kind {
		TS_ADDRESS_VIRTUAL,	/* Link-time address + `base`, the load bias. */
		TS_ADDRESS_FILE_OFFSET, /* In a mapping at `base` of the file from `offset` on. */
	} kind;
	uint64_t base, offset;
};

/** @p reason_ret says why there is no such address, or is TS_REASON_NONE. */
ts_must_check struct ts_error *ts_translate(const struct ts_index *index,
					    const struct ts_addressing *addressing,
					    uint64_t location, uint64_t *address_ret,
					    enum ts_reason *reason_ret);

/** Find where the offsets of Chromium's dumps count from. TS_ERROR_MISMATCH if the binary does not
 * have that symbol. */
ts_must_check struct ts_error *ts_find_start_of_text(const struct ts_index *index, uint64_t *ret);

#endif
