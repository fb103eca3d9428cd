/** @file
 * `tracesym-indexer demangle`, as daemon/index/protocol.h describes. */
#ifndef TS_INDEXER_NAME_LIST_H
#define TS_INDEXER_NAME_LIST_H

#include "common/buffer.h"

ts_must_check struct ts_error *ts_demangle_list(struct ts_text names, int output);

#endif
