/** @file
 * Reads the addresses of a lookup without a JSON tree, for which jansson takes 0.3 s and 84 MB a
 * million: a quarter of the lookup's time, and ten times the memory of the numbers. */
#ifndef TS_ADDRESS_LISTS_H
#define TS_ADDRESS_LISTS_H

#include "daemon/job/request.h"

enum {
	TS_MAX_LOOKUP_ADDRESSES = 4000000
};

/** A zeroed one is empty. */
struct ts_address_lists {
	struct ts_u64_vector addresses;
	struct ts_u64_vector ends; /* Of each list in `addresses`. */
};

void ts_address_lists_deinit(struct ts_address_lists *lists);

/** One list, of the blank-separated hex addresses in @p text. */
ts_must_check struct ts_error *ts_address_lists_read_text(struct ts_address_lists *lists,
							  struct ts_text text);
/** One list for each array named `addresses`, in the order of the body. @p rest_ret is the body
 * with those arrays emptied. */
ts_must_check struct ts_error *ts_address_lists_read_json(struct ts_address_lists *lists,
							  struct ts_request *request,
							  json_t **rest_ret);

#endif
