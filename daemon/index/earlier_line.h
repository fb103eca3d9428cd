/** @file
 * What stands in for line 0, which a compiler gives to code that belongs to no one line. */
#ifndef TS_INDEX_EARLIER_LINE_H
#define TS_INDEX_EARLIER_LINE_H

#include "daemon/index/index.h"

/** If @p address has line 0, the nearest address before it that has a line, within the
 * function that debug information describes. Otherwise, or if there is none, @p address itself. */
ts_must_check struct ts_error *ts_index_earlier_line(const struct ts_index *index, uint64_t address,
						     uint64_t *ret);

#endif
