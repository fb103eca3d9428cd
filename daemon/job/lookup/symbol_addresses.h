/** @file
 * Finds the symbols that the addresses of a lookup count from, in one pass over the table. */
#ifndef TS_SYMBOL_ADDRESSES_H
#define TS_SYMBOL_ADDRESSES_H

#include "daemon/index/index.h"
#include "daemon/job/lookup/address_lists.h"

/** Of the addresses from position @p first to @p end, make each that counts from a symbol a
 * link-time address of @p index, or give it the reason why it has none. */
ts_must_check struct ts_error *ts_add_symbol_addresses(struct ts_address_lists *lists, size_t first,
						       size_t end, const struct ts_index *index);

#endif
