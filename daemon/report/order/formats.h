/** @file
 * Writes an order of functions for a linker. No line is repeated, and no name, however odd, is read
 * as anything but a name. */
#ifndef TS_ORDER_FORMATS_H
#define TS_ORDER_FORMATS_H

#include "common/warnings.h"
#include "daemon/report/order/functions.h"

enum ts_order_format {
	TS_ORDER_SYMBOLS,   /* lld's --symbol-ordering-file */
	TS_ORDER_SECTIONS,  /* gold's --section-ordering-file */
	TS_ORDER_LD_SCRIPT, /* -T of GNU ld and lld */
};

/** Append the file to @p out, and warn of what @p format cannot say. */
ts_must_check struct ts_error *ts_orderfile_write(enum ts_order_format format,
						  const struct ts_functions *functions,
						  const struct ts_u32_vector *order,
						  struct ts_buffer *out,
						  struct ts_warnings *warnings);

#endif
