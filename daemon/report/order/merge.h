/** @file
 * Merges runs into one order under which each touches few pages.
 *
 * Functions that the same runs use form a group, in which they stand by their mean time of first
 * use; so a single run keeps its own order. The groups start out in Gray code order of their sets
 * of runs, with what all runs use in front. Then each in turn moves to where it saves most pages.
 * The result depends neither on the order of the runs nor on the target's present layout. */
#ifndef TS_ORDER_MERGE_H
#define TS_ORDER_MERGE_H

#include "daemon/report/order/runs.h"

/** Append each function of @p runs to @p order once. */
ts_must_check struct ts_error *ts_runs_merge(const struct ts_runs *runs, uint32_t page_size,
					     struct ts_u32_vector *order);

#endif
