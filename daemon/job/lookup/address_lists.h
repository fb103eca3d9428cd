/** @file
 * Reads the addresses of a lookup without a JSON tree, for which jansson takes 0.3 s and 84 MB a
 * million: a quarter of the lookup's time, and ten times the memory of the numbers. */
#ifndef TS_ADDRESS_LISTS_H
#define TS_ADDRESS_LISTS_H

#include "common/hash.h"
#include "common/reason.h"
#include "daemon/job/request.h"

enum {
	TS_MAX_LOOKUP_ADDRESSES = 4000000
};

/** An address that was given as an offset from a symbol. */
struct ts_named_address {
	size_t position; /* In `addresses`, where the offset is. */
	uint64_t size;	 /* Of the symbol; 0 for any. */
	uint32_t name;
	enum ts_reason reason; /* Why the symbol's address could not be added. */
};

TS_DEFINE_VECTOR(ts_named_address_vector, struct ts_named_address)

/** A zeroed one is empty. */
struct ts_address_lists {
	struct ts_u64_vector addresses;
	struct ts_u64_vector ends; /* Of each list in `addresses`. */
	struct ts_named_address_vector named;
	struct ts_string_set names;
};

void ts_address_lists_deinit(struct ts_address_lists *lists);

/** NULL if the address at that @p position is a plain number. */
const struct ts_named_address *ts_address_lists_named(const struct ts_address_lists *lists,
						      size_t position);

/** One list, of the blank-separated addresses in @p text. */
ts_must_check struct ts_error *ts_address_lists_read_text(struct ts_address_lists *lists,
							  struct ts_text text);
/** One list for each array named `addresses`, in the order of the body. @p rest_ret is the body
 * with those arrays emptied. */
ts_must_check struct ts_error *ts_address_lists_read_json(struct ts_address_lists *lists,
							  struct ts_request *request,
							  json_t **rest_ret);

#endif
