/** @file
 * How well a linked binary's layout serves a set of its functions. Each set is given as function
 * numbers in rising order, which is that of their addresses. */
#ifndef TS_ORDER_PAGES_H
#define TS_ORDER_PAGES_H

#include "daemon/report/order/functions.h"

struct ts_page_use {
	uint64_t functions;
	uint64_t bytes; /* With the padding that alignment asks for. */
	uint64_t pages; /* That hold any of the functions' bytes. */
	uint64_t least_pages;
};

struct ts_page_use ts_page_use_of(const struct ts_functions *functions,
				  const struct ts_u32_vector *set, uint32_t page_size);

/** Append to @p outliers the functions of @p set that lie outside the stretch of @p page_count
 * pages that holds the most of it. False: out of memory. */
ts_must_check bool ts_find_outliers(const struct ts_functions *functions,
				    const struct ts_u32_vector *set, uint32_t page_size,
				    uint64_t page_count, struct ts_u32_vector *outliers);

#endif
