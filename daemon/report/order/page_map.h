/** @file
 * A picture of a binary's code: its pages in a bounded number of cells, and which of them hold the
 * functions that ran. */
#ifndef TS_ORDER_PAGE_MAP_H
#define TS_ORDER_PAGE_MAP_H

#include "common/json_writer.h"
#include "daemon/report/order/functions.h"

/** Add the members that describe the cells, then `before` for the binary as it is linked, and
 * `after` for one whose code starts with the functions of @p order, side by side. */
ts_must_check struct ts_error *ts_write_page_maps(const struct ts_functions *functions,
						  const struct ts_u32_vector *order,
						  uint32_t page_size, size_t max_cells,
						  struct ts_json *json);

#endif
